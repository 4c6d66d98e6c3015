"""Native jobs written by hand, and a worker that is spoken to as a C program does."""

import dataclasses
import hashlib
import socket
import subprocess
import sys

from toolchains import ROOT, run

from proteus_py.core.job import Fact, Job, Shape
from proteus_py.core.native import CType, Fold, NativeCode
from proteus_py.core.packing import pack, unpack
from proteus_py.worker.protocol import VERSION, Reply, Request, Storage
from proteus_py.worker.server import read_message, write_message

START = "import sys; from proteus_py.worker.server import main; main(sys.argv[1])"


class Worker:
    def __init__(self, target="cpu"):
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", START, target], stdin=theirs, stdout=theirs, cwd=ROOT
            )
        self._pipe = self._socket.makefile("rwb")

    def send(self, message):
        write_message(self._pipe, message)
        return unpack(read_message(self._pipe), Reply)

    def ask(self, job, version=VERSION, seconds=300, memory_bytes=1 << 32, **storage):
        storage = Storage(**{"key": hashlib.sha256(pack(job)).hexdigest()} | storage)
        return self.send(pack(Request(version, job, seconds, memory_bytes, storage=storage)))

    def compile(self, job):
        reply = self.ask(job)
        assert reply.error is None, reply.error
        return reply.compiled

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._pipe.close()
        self._socket.close()
        self.process.wait(60)


def bitcode(compiler, source, *flags):
    output = source.with_suffix(".bc")
    raw = ["-O2", "-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]
    run(compiler, *raw, *flags, source, "-o", output)
    return output.read_bytes()


def value(argument, number, offset=0, indirect=False):
    """A fold of a NumPy scalar or array."""
    type_ = CType("int", number.itemsize)
    return Fold("it", type_, argument, offset, indirect, count=number.size), number.tobytes()


def job_for(code, symbol, *values, target="cpu", block=None, grid=(None,) * 3, **fields):
    folds = tuple(fold for fold, _ in values)
    native = NativeCode(symbol, symbol, target != "cpu", code, (), CType("void", 0), (), folds)
    facts = tuple(Fact(data) for _, data in values)
    return Job(dataclasses.replace(native, **fields), facts, Shape(block, grid), target)

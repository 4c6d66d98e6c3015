"""Native jobs written by hand, and a worker that is spoken to as a C program does."""

import dataclasses
import hashlib
import socket
import subprocess
import sys

from toolchains import ROOT, run

from proteus_py.compiler.protocol import receive, send
from proteus_py.core.job import Fact, Job, Shape
from proteus_py.core.native import CType, Fold, NativeCode
from proteus_py.core.packing import pack

# Every program ever built holds this line.
START = (
    "import importlib.util as u,runpy;runpy.run_path(u.find_spec('proteus_py')"
    ".origin.rpartition('/')[0]+'/serve.py',run_name='__main__')"
)


class Worker:
    def __init__(self, target="cpu"):
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", START, target], stdin=theirs, stdout=theirs, cwd=ROOT
            )
        self._pipe = self._socket.makefile("rwb", 0)

    def ask(self, job, **more):
        key = hashlib.sha256(pack(job)).hexdigest()
        request = {"version": 2, "job": job, "key": key, "cache_dir": None, "cache_max_bytes": 0}
        send(self._pipe, request | more)
        return receive(self._pipe)

    def compile(self, job):
        reply = self.ask(job)
        assert reply["error"] is None, reply["error"]
        return reply["compiled"]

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

"""Builds the CUDA test programs, and lists the kernels that a program registers.

A GPU machine that has no clang skips clang's programs. `python tests/cuda_builds.py FOLDER` builds
them all elsewhere, and TEST_CUDA_PROGRAMS=FOLDER makes the tests use those.
"""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from toolchains import INCLUDE, PROTEUS_CC, require, run

from proteus_py.core.bundle import read_bundle
from proteus_py.core.native import NativeCode

FOLDER = Path(__file__).parent / "cuda_programs"
SOURCES = FOLDER / "sources"
PROGRAMS = (
    "features-clang",
    "features-nvcc",
    "linked-clang",
    "linked-oldclang",
    "linked-nvcc",
    "thrust-clang",
    "thrust-nvcc",
    "unmarked-nvcc",
    "wrappers-nvcc",
)
OPEN_PROGRAMS = ("power-clang", "power-nvcc")  # they link at run time, and so have no plain build
CHECKED_APART = ("attributes-nvcc", "closures-nvcc")  # by tests of their own
_FILES = {
    "attributes": ("attributes.cu",),
    "closures": ("closures.cu",),
    "features": ("features.cu", "twin.cu", "bystander.cu"),
    "linked": ("linked.cu", "library.cu", "callee.cu"),
    "power": ("power.cu",),
    "thrust": ("thrust.cu",),
    "unmarked": ("unmarked.cu",),
    "wrappers": ("wrappers.cu",),
}
_RECORDED = ("main", "proteus_register_kernels_v1", "__cudaRegisterFunction", "__cudaRegisterVar")


@dataclass(frozen=True)
class Built:
    path: Path
    messages: str


class Builder:
    def __init__(self, folder, architecture="90"):
        self.folder, self.architecture = Path(folder), architecture
        self.folder.mkdir(parents=True, exist_ok=True)
        self._nvcc = require("nvcc", "/usr/local/cuda/bin/nvcc", f"{sys.prefix}/cuda/bin/nvcc")
        steps = run(self._nvcc, "-dryrun", "-E", "-x", "cu", os.devnull).stderr
        self._home = os.path.realpath(steps.split("#$ TOP=")[1].splitlines()[0])
        (self.folder / "curand_mtgp32_kernel.h").touch()
        run("cc", "-c", FOLDER / "recorder.c", "-o", self.folder / "recorder.o")
        self._recorder = ["recorder.o", "-Xlinker", ",".join(f"--wrap={n}" for n in _RECORDED)]
        self._built = {}

    @property
    def nvcc(self):
        return [self._nvcc, "-O2", "--extended-lambda", f"-arch=sm_{self.architecture}"]

    @property
    def clang(self):
        paths = [f"--cuda-path={self._home}", "-I.", "-isystem", f"{self._home}/include/cccl"]
        target = f"--offload-arch=sm_{self.architecture}"
        return [require("clang++-22"), "-O2", "-Wno-unknown-cuda-version", target, *paths]

    def link_flags(self, compiler, recorded=True):
        if compiler[0] == self._nvcc:
            return self._recorder * recorded
        recorder = ["recorder.o", f"-Wl,{self._recorder[2]}"] * recorded
        return [*recorder, f"-L{self._home}/lib64", "-lcudart_static", "-ldl", "-lrt", "-lpthread"]

    def run(self, *words):
        return run(*words, cwd=self.folder).stderr

    def from_text(self, name, text, compiler, *flags):
        source = self.folder / f"{name}.cu"
        source.write_text(text)
        words = [*compiler, *flags, source.name, "-o", name, *self.link_flags(compiler)]
        return Built(self.folder / name, self.run(*PROTEUS_CC, *words))

    def _steps(self, name, output, recorded):
        program, toolchain = name.split("-")
        compiler = self.nvcc if toolchain == "nvcc" else self.clang
        sources = [SOURCES / file for file in _FILES[program]]
        ending = ["-o", output, *self.link_flags(compiler, recorded)]
        if program != "linked":
            return [[*compiler, *["--use_fast_math"] * (program == "unmarked"), *sources, *ending]]
        if toolchain == "clang":
            return [[*compiler, "-fgpu-rdc", "--offload-arch=sm_80", *sources, *ending]]
        # As a build system would: an object at a time, and then nvcc's device link.
        flags = ["-dc"] if toolchain == "nvcc" else ["-c", "-fgpu-rdc", "--no-offload-new-driver"]
        objects = [f"{output}-{source.stem}.o" for source in sources]
        steps = [[*compiler, *flags, s, "-o", o] for s, o in zip(sources, objects, strict=True)]
        steps.append([*self.nvcc, "-lib", *objects[1:], "-o", f"lib{output}.a"])
        linked = [objects[0], "-L.", f"-l{output}", *self.link_flags(self.nvcc, recorded)]
        return [*steps, [*self.nvcc, *linked, "-o", output]]

    def program(self, name):
        if name not in self._built:
            wrapper = [*PROTEUS_CC, *["--auto"] * name.startswith("unmarked")]
            said = [self.run(*wrapper, *step) for step in self._steps(name, name, True)]
            self._built[name] = Built(self.folder / name, "".join(said))
        return self._built[name]

    def plain(self, name):
        path = self.folder / f"{name}-plain"
        for step in () if path.exists() else self._steps(name, path.name, False):
            self.run(*step, f"-I{INCLUDE}")
        return path


@dataclass(frozen=True)
class Symbol:
    """As the program registered it with CUDA."""

    module: int
    name: str


@dataclass(frozen=True)
class Embedded:
    stub: Symbol
    code: NativeCode
    imports: tuple[Symbol, ...]


def embedded_kernels(program):
    """What the runtime is told of the program's kernels. No GPU is needed."""
    symbols, kernels = {}, []
    lines = [line.split() for line in run(program, TEST_LIST_KERNELS=1).stdout.splitlines()]
    for _, address, module, name in (line for line in lines if line[0] == "symbol"):
        symbols.setdefault(address, Symbol(int(module), name))
    for _, bundle, index, stub, *imports in (line for line in lines if line[0] == "kernel"):
        code = read_bundle(bytes.fromhex(bundle), "the program")[int(index)]
        kernels.append(Embedded(symbols[stub], code, tuple(symbols[i] for i in imports)))
    return kernels


if __name__ == "__main__":
    builder = Builder(Path(sys.argv[1]).absolute())
    for chosen in sys.argv[2:] or (*PROGRAMS, *OPEN_PROGRAMS, *CHECKED_APART):
        print(chosen, builder.program(chosen).messages, flush=True)
        if chosen not in OPEN_PROGRAMS:
            (builder.folder / f"{chosen}-plain").unlink(missing_ok=True)
            builder.plain(chosen)
    for leftover in (*builder.folder.glob("*.[oa]"), *builder.folder.glob("*.h")):
        leftover.unlink()

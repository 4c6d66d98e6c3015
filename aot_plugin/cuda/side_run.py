"""Runs clang on the device code of a file, once for each architecture."""

import os
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from proteus_py import ir
from proteus_py.ptx.assembler import Assembler

from ..extraction import CLANG_FLAGS
from ..installation import CLANG_CUDA_FLAGS
from ..sources.unit import Unit
from ..toolchain.command import flatten
from ..toolchain.options import split_words
from .tools import output_of

# These would write files beside the user's, or instrument the code for a library that is not there.
_SIDE_EFFECTS = re.compile(
    r"--?save-(temps|stats)|-ftime-trace|-fsave-optimization-record|-fstack-usage|-gsplit-dwarf"
    r"|--?serialize-diagnostics|--coverage|-ftest-coverage|-fprofile-|-fcoverage-|-fsanitize"
)

# HIP's headers before ROCm 7 need this macro, which clang 22 no longer defines.
_HIP_FLAGS = ("-nogpulib", "-D__AMDGCN_WAVEFRONT_SIZE=64")

_KEEP_ATTRIBUTES = ("-include", "proteus_attributes.h")


@dataclass(frozen=True)
class SideRun:
    architecture: str
    words: tuple[str, ...]  # a command that lacks only its output
    assembler: Assembler


def _device_ir_flags(unit: Unit) -> list[str]:
    """They follow the flags that say what the code means, and end with the source."""
    # Relocatable static symbols are tagged with this, which otherwise changes with every flag.
    tag = zlib.crc32(os.fsencode(os.path.abspath(unit.source.path)))
    flags = ["--cuda-device-only", "-S", "-emit-llvm", f"-cuid={tag}", "-w", "-Qunused-arguments"]
    if unit.source.language == "hip":  # the specializer links the device libraries, as for CUDA
        return [*flags, *_HIP_FLAGS, *CLANG_FLAGS, "-x", "hip", unit.source.path]
    return [*flags, *CLANG_CUDA_FLAGS, *CLANG_FLAGS, "-x", "cuda", unit.source.path]


def clang_side_runs(unit: Unit, standalone: bool = False) -> list[SideRun]:
    """The user's own command, so that macros and math modes are those of the generic kernels.
    `standalone` code has no generic kernel to agree with, and means what its source says."""
    options = [option for option in unit.command.options if not _SIDE_EFFECTS.match(option[0])]
    first = _KEEP_ATTRIBUTES if standalone and unit.source.language == "cuda" else ()
    words = [unit.command.compiler[-1], *first, *flatten(options), "-###", *_device_ir_flags(unit)]
    assembler = Assembler.given([option[-1] for option in options if "-ptxas" in option[0]])
    runs = []
    for line in output_of(words, "clang cannot plan the device code").stderr.splitlines():
        job = split_words(line)
        if "-fcuda-is-device" in job:
            position = job.index("-o")
            del job[position : position + 2]
            runs.append(SideRun(job[job.index("-target-cpu") + 1], tuple(job), assembler))
    return runs


def _join_statics(module: ir.Module) -> None:
    """In relocatable code clang tags a static variable once it sees that host code uses it. Device
    code that came earlier in the file is left with the name that has no tag and no definition."""
    for variable in module.variables:
        tagged = re.fullmatch(r"(\w+)__static__[0-9a-f]+", variable.name)
        if tagged and (untagged := module.variable(tagged[1])) and not untagged.is_defined:
            module.merge(untagged, variable.name)


def device_ir(run: SideRun, scratch: Path) -> ir.Module:
    path = scratch / f"device.{run.architecture}.ll"
    output_of(
        [*run.words, "-o", os.fspath(path)], f"clang cannot compile it for {run.architecture}"
    )
    _join_statics(module := ir.parse_module(path.read_text("latin-1")))
    return module

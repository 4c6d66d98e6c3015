"""Runs clang on the device code of a file, once for each architecture."""

import os
import re
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from proteus_py import ir

from ..extraction import CLANG_FLAGS
from ..installation import CLANG_CUDA_FLAGS
from ..sources.unit import Unit
from ..toolchain.command import flatten
from ..toolchain.options import split_words

# These would write files beside the user's, or instrument the code for a library that is not there.
_SIDE_EFFECTS = re.compile(
    r"--?save-(temps|stats)|-ftime-trace|-fsave-optimization-record|-fstack-usage|-gsplit-dwarf"
    r"|--?serialize-diagnostics|--coverage|-ftest-coverage|-fprofile-|-fcoverage-|-fsanitize"
)

# HIP's headers before ROCm 7 need this macro, which clang 22 no longer defines.
_HIP_FLAGS = ("-nogpulib", "-D__AMDGCN_WAVEFRONT_SIZE=64")

KEEP_ATTRIBUTES = ("-include", "proteus_attributes.h")
_CACHE_OPTION = re.compile(
    r"(?<!\S)(--?(?:[df][ls]cm|(?:def|force)-(?:load|store)-cache))[= ](\w+)"
)
_BOUNDS_OPTION = re.compile(r"(?<!\S)--?(?:maxntid|minnctapersm|override-directive-values)\b")


class NoDeviceCode(Exception):
    """The file's kernels stay generic, for the reason given."""


@dataclass(frozen=True)
class SideRun:
    architecture: str
    words: tuple[str, ...]  # a command that lacks only its output
    modes: dict[str, Any] = field(default_factory=dict)  # fields of NativeCode that IR cannot hold
    max_registers: int = 0


def register_limit(words: Sequence[str]) -> int:
    """The last -maxrregcount among flags that are for ptxas."""
    limits = re.findall(r"-maxrregcount[= ](\d+)", " ".join(words))
    return int(limits[-1]) if limits else 0


def cache_modes(words: Sequence[str]) -> dict[str, Any]:
    """From the same flags. These decide whether a plain load sees what another block has stored."""
    if bounds := _BOUNDS_OPTION.search(text := " ".join(words)):
        raise NoDeviceCode(f"ptxas is given {bounds[0]}; use __launch_bounds__ instead")
    options = tuple(map("=".join, _CACHE_OPTION.findall(text)))
    return {"cache_options": options} if options else {}


def output_of(words: Sequence[str], failure: str) -> subprocess.CompletedProcess[str]:
    """Raises NoDeviceCode with `failure` and the program's first error."""
    try:
        run = subprocess.run(
            words, capture_output=True, input="", encoding="utf-8", errors="surrogateescape"
        )
    except OSError as error:
        raise NoDeviceCode(f"{failure} ({words[0]}: {error.strerror})") from None
    if run.returncode:
        lines = re.sub(r"\x1b\[[0-9;]*m", "", run.stderr).splitlines() or ["no message"]
        first = next((line for line in lines if "error" in line), lines[-1])
        # An editor or a build tool must not take the quotation for an error of this build.
        raise NoDeviceCode(f"{failure} ({re.sub(r'(fatal )?error: ', '', first)})")
    return run


def remapped(path: str, edit: Callable[[bytes], bytes], folder: Path) -> list[str]:
    """Flags that make clang read an edited copy in place of a file."""
    original = Path(path).read_bytes()
    if (edited := edit(original)) == original:
        return []
    copy = Path(tempfile.mkdtemp(dir=folder), "edited")
    copy.write_bytes(edited)
    if ";" in path:  # which would end the path. clang knows a file by its inode.
        link = copy.with_name(os.path.basename(path).replace(";", ""))
        link.symlink_to(path)
        path = str(link)
    return ["-Xclang", "-remap-file", "-Xclang", f"{path};{copy}"]


def device_ir_flags(unit: Unit) -> list[str]:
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
    first = KEEP_ATTRIBUTES if standalone and unit.source.language == "cuda" else ()
    words = [unit.command.compiler[-1], *first, *flatten(options), "-###", *device_ir_flags(unit)]
    for_ptxas = [option[-1] for option in options if "-ptxas" in option[0]]
    limit, modes = register_limit(for_ptxas), cache_modes(for_ptxas)
    runs = []
    for line in output_of(words, "clang cannot plan the device code").stderr.splitlines():
        job = split_words(line)
        if "-fcuda-is-device" in job:
            position = job.index("-o")
            del job[position : position + 2]
            runs.append(SideRun(job[job.index("-target-cpu") + 1], tuple(job), modes, limit))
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

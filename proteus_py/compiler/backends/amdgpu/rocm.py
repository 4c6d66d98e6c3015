"""Finds lld and the ROCm device libraries, without loading either."""

import functools
import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from ....core.config import rocm_folders
from ....core.errors import CompileError

LIBRARIES = ("hip.bc", "ocml.bc", "ockl.bc")  # each may call those after it
_NEEDED = LIBRARIES[1:]  # only old headers call the first

# Below the top of an installation: as AMD, Linux distributions and conda-forge lay it out.
_LIBRARY_FOLDERS = (
    "",
    "amdgcn/bitcode",
    "lib/amdgcn/bitcode",
    "lib/llvm/amdgcn/bitcode",
    "lib/llvm/lib/clang/*/lib/amdgcn/bitcode",
    "lib/llvm-*/lib/clang/*/amdgcn/bitcode",
    "lib64/rocm/llvm/lib/clang/*/amdgcn/bitcode",
    "lib/*-linux-gnu/amdgcn/bitcode",
)
_LINKERS = ("llvm/bin/ld.lld", "lib/llvm/bin/ld.lld", "bin/ld.lld", "lib/llvm-*/bin/ld.lld")


def _newest_first(pattern: str) -> list[str]:
    return sorted(glob.glob(pattern), key=lambda p: [*map(int, re.findall(r"\d+", p))])[::-1]


def _installations() -> list[str]:
    wheels = (os.path.join(str(folder), "_rocm_sdk_core") for folder in sys.path)
    versions = _newest_first("/opt/rocm-*")
    return [*filter(os.path.isdir, wheels), sys.prefix, "/opt/rocm", *versions, "/usr"]


def _below(tops: Iterable[str], patterns: Iterable[str]) -> Iterator[str]:
    for top in tops:
        for pattern in patterns:
            yield from map(os.path.abspath, _newest_first(os.path.join(glob.escape(top), pattern)))


@functools.cache
def libraries_folder() -> str:
    named = rocm_folders()
    for folder in _below(named or _installations(), _LIBRARY_FOLDERS):
        if all(os.path.isfile(os.path.join(folder, name)) for name in _NEEDED):
            return folder
    where = f" in {' or '.join(named)}, which the environment names" if named else ""
    raise CompileError(
        f"compiling for an AMD GPU needs the ROCm device libraries, and there are none{where}; "
        "set ROCM_PATH to the folder of ROCm, or install rocm-device-libs with apt or conda"
    )


@functools.cache
def linker_for(libraries: str) -> str:
    """That of the same installation, if it has one. A worker finds the same as its program."""
    found = _below([*map(str, Path(libraries).parents[:-1]), "/opt/rocm", "/usr"], _LINKERS)
    if linker := next(filter(shutil.which, found), None) or shutil.which("ld.lld"):
        return os.path.abspath(linker)
    raise CompileError(
        "compiling for an AMD GPU needs LLVM's linker, ld.lld; set ROCM_PATH to the folder of "
        "ROCm, or install lld with apt or conda"
    )


def rocm_files() -> tuple[str, ...]:
    """The paths of ld.lld and of each library."""
    folder = libraries_folder()
    libraries = (os.path.join(folder, name) for name in LIBRARIES)
    return linker_for(folder), *filter(os.path.isfile, libraries)

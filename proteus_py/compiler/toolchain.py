"""Finds the tools that a compile uses, and names them for the key, without loading LLVM."""

import functools
import hashlib
import itertools
import os
import platform
from pathlib import Path

import llvmlite

from ..core import abi
from ..core.errors import CompileError
from ..core.version import __version__
from .jitlink import JitLink
from .targets import CPU

_CPU_LINES = {
    "vendor_id",
    "cpu family",
    "model",
    "flags",
    "CPU implementer",
    "CPU part",
    "Features",
}


@functools.cache
def cuda_tools() -> tuple[str, str]:
    """The paths of nvJitLink and libdevice."""
    from cuda import pathfinder

    try:
        return (
            pathfinder.load_nvidia_dynamic_lib("nvJitLink").abs_path,
            pathfinder.find_bitcode_lib("device"),
        )
    except (RuntimeError, OSError) as error:
        raise CompileError(
            "compiling for a GPU needs nvJitLink and libdevice: "
            f"pip install 'nvidia-nvjitlink>=13,<14' 'nvidia-nvvm>=13,<14' ({error})"
        ) from error


def _digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()


def _processor() -> str:
    with open("/proc/cpuinfo") as lines:
        first = itertools.takewhile(str.strip, lines)
        kept = [line for line in first if line.partition(":")[0].strip() in _CPU_LINES]
    return f"{platform.machine()} {_digest(''.join(kept).encode())}"


def _cuda() -> str:
    linker, libdevice = cuda_tools()
    # The version has no patch number, so the size stands in for it.
    return (
        f"nvJitLink {JitLink(linker).version()} {os.path.getsize(linker)}, "
        f"libdevice {_digest(Path(libdevice).read_bytes())}"
    )


@functools.cache
def toolchain(target: str) -> str:
    """The compiler's own source is part of it, since one version number covers many commits."""
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(abi.__file__)]
    return (
        f"proteus-py {__version__} {_digest(*(path.read_bytes() for path in sources))}, "
        f"llvmlite {llvmlite.__version__}, {_processor() if target == CPU else _cuda()}"
    )

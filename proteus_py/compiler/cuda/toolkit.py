"""Finds NVRTC and CUDA's headers, and names them for the key, without loading anything."""

import functools
import os
import re
from dataclasses import dataclass

from ...core.cuda_release import in_wheel
from ...core.errors import CompileError
from ..toolchain import digest_of_files, fingerprint

NEEDS_NVRTC = "compiling CUDA source needs NVRTC: pip install 'nvidia-cuda-nvrtc>=13,<14'"

# They hold the versions of the runtime's headers and of CCCL.
_VERSIONED = ("cuda_runtime_api.h", "cub/version.cuh")
_INCLUDE = re.compile(r"(.*/include(/cccl)?)/.*")


@dataclass(frozen=True)
class Toolkit:
    nvrtc: str
    headers: tuple[str, ...]  # folders; there may be none


def header_folders() -> tuple[str, ...]:
    """CUDA's, and then CCCL's."""
    if in_wheel("runtime"):
        found = filter(None, map(in_wheel, ("runtime", "crt", "cccl")))
        return tuple(dict.fromkeys(_INCLUDE.sub(r"\1", path) for path in found))
    try:
        from cuda import pathfinder

        top = pathfinder.find_nvidia_header_directory("cudart")
    except (ImportError, RuntimeError, OSError):
        return ()
    return tuple(filter(os.path.isdir, (top, os.path.join(top, "cccl")))) if top else ()


@functools.cache
def find_toolkit() -> Toolkit:
    """The wheels come first, as in `cuda_tools`."""
    nvrtc = in_wheel("nvrtc")
    if not nvrtc:
        try:
            from cuda import pathfinder

            nvrtc = str(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
        except (ImportError, RuntimeError, OSError) as error:
            raise CompileError(f"{NEEDS_NVRTC} ({error})") from None
    return Toolkit(nvrtc, header_folders())


@functools.cache
def toolkit_name() -> str:
    """For the key of whatever NVRTC compiles."""
    toolkit = find_toolkit()
    versioned = (os.path.join(folder, name) for folder in toolkit.headers for name in _VERSIONED)
    files = map(fingerprint, [toolkit.nvrtc, *filter(os.path.isfile, versioned)])
    return f"NVRTC {digest_of_files(files)}"

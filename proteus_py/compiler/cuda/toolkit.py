"""Finds NVRTC and CUDA's headers, and names them for the key, without loading anything."""

import functools
import os
from dataclasses import dataclass

from ...core.errors import CompileError
from ..toolchain import _digest, _fingerprint, _in_wheel

NEEDS_NVRTC = "compiling CUDA source needs NVRTC: pip install 'nvidia-cuda-nvrtc>=13,<14'"

# They hold the versions of the runtime's headers and of CCCL.
_VERSIONED = ("cuda_runtime_api.h", "cuda/std/__cccl/version.h")


@dataclass(frozen=True)
class Toolkit:
    nvrtc: str
    headers: tuple[str, ...]  # folders; there may be none


def header_folders() -> tuple[str, ...]:
    """CUDA's, and then CCCL's."""
    found = _in_wheel("include/cuda_fp16.h")
    if found:
        top = os.path.dirname(found)
    else:
        try:
            from cuda import pathfinder

            top = pathfinder.find_nvidia_header_directory("cudart")
        except (ImportError, RuntimeError, OSError):
            return ()
    return tuple(filter(os.path.isdir, (top, os.path.join(top, "cccl")))) if top else ()


@functools.cache
def find_toolkit() -> Toolkit:
    """The wheels come first, as in `cuda_tools`."""
    nvrtc = _in_wheel("lib/libnvrtc.so.13")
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
    files = map(_fingerprint, [toolkit.nvrtc, *filter(os.path.isfile, versioned)])
    return f"NVRTC {_digest(*(b'%d %s' % (size, head) for _, size, head in files))}"

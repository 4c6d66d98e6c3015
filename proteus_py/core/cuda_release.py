"""Which CUDA's tools compile, 13's or 12's, and where their wheels keep each file."""

import functools
import os
import sys

from .environment import chosen_cuda
from .errors import CompileError

OLDEST_DRIVERS = {13: 13000, 12: 12040}  # as in runtime/devices/cuda.c
NEEDS_CUDA_12 = "pip install 'proteus-py[cu12]'"

# Below `nvidia`, in CUDA 13's wheels and in CUDA 12's.
_FILES = {
    "nvJitLink": ("cu13/lib/libnvJitLink.so.13", "nvjitlink/lib/libnvJitLink.so.12"),
    "libdevice": (
        "cu13/nvvm/libdevice/libdevice.10.bc",
        "cuda_nvcc/nvvm/libdevice/libdevice.10.bc",
    ),
    "nvrtc": ("cu13/lib/libnvrtc.so.13", "cuda_nvrtc/lib/libnvrtc.so.12"),
    "runtime": ("cu13/include/cuda_runtime_api.h", "cuda_runtime/include/cuda_runtime_api.h"),
    "crt": ("cu13/include/crt/host_config.h", "cuda_nvcc/include/crt/host_config.h"),
    "cccl": ("cu13/include/cccl/cuda/std/version", "cuda_cccl/include/cuda/std/version"),
    "cub": ("cu13/include/cccl/cub/version.cuh", "cuda_cccl/include/cub/version.cuh"),
}


def _installed(name: str) -> str | None:
    """A worker's path ends with the wheels' folders in its program's order, and may have one of
    them earlier too. So the last mention of each counts, and both find the same file."""
    folders = reversed(dict.fromkeys(map(str, reversed(sys.path))))
    paths = (os.path.join(folder, "nvidia", name) for folder in folders)
    return next((os.path.abspath(path) for path in paths if os.path.isfile(path)), None)


def _driver_version() -> int:
    """0 if there is none. Asking does not initialize the driver, so a fork may follow."""
    import ctypes

    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except (OSError, AttributeError):
        return 0
    return version.value


_followed: int | None = None


def follow_linker(path: str) -> None:
    """A worker takes its program's choice, and so need not ask the driver."""
    global _followed
    _followed = 12 if path.endswith(_FILES["nvJitLink"][1]) else 13


def cuda_release() -> int:
    return _followed or _chosen()


@functools.cache
def _chosen() -> int:
    has_12 = all(_installed(_FILES[part][1]) for part in ("nvJitLink", "libdevice"))
    if (chosen := chosen_cuda()) not in ("", "12", "13"):
        raise CompileError(f"PROTEUS_CUDA must be 12 or 13, not {chosen!r}")
    if chosen == "12" and not has_12:
        raise CompileError(f"PROTEUS_CUDA asks for CUDA 12, which is missing: {NEEDS_CUDA_12}")
    return int(chosen or (12 if has_12 and 0 < _driver_version() < OLDEST_DRIVERS[13] else 13))


def in_wheel(part: str) -> str | None:
    return _installed(_FILES[part][cuda_release() == 12])

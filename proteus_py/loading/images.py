"""What of a precompiled kernel a GPU and its driver can load: the cubin, or the PTX."""

import zlib

from .. import _runtime
from ..compiler.targets import number_of, ptx_for_cuda_12
from ..core.cuda_release import NEEDS_CUDA_12, OLDEST_DRIVERS, cuda_release
from ..core.errors import CompileError
from ..core.precompiled import Precompiled
from ..devices.driver import is_available

_OLDEST_FOR_CUBINS = OLDEST_DRIVERS[13]  # a bundle does not say which CUDA built it


def check_driver() -> None:
    """Raises if it would refuse what nvJitLink makes."""
    if (version := _runtime.driver_version()) >= OLDEST_DRIVERS[13]:
        return
    if version < OLDEST_DRIVERS[release := cuda_release()]:
        is_too_old = version < OLDEST_DRIVERS[12]
        raise CompileError(
            f"the driver supports CUDA {version // 1000}.{version % 1000 // 10}, and compiling "
            f"for it needs {'CUDA 12.4' if release == 12 else 'CUDA 13'}; install NVIDIA's driver "
            f"580 or later, or {'driver 550 and ' * is_too_old}CUDA 12's tools: {NEEDS_CUDA_12}"
        )


def gpu_available() -> bool:
    """Whether this process can use a GPU, with the tools that are installed."""
    try:
        if is_there := is_available():
            check_driver()
    except CompileError:
        return False
    return is_there


def ptx_of(build: Precompiled) -> str:
    try:
        return zlib.decompress(build.ptx).decode()
    except (zlib.error, ValueError):
        raise CompileError(f"the PTX of {build.name} is damaged; build it again") from None


def image_for(build: Precompiled, target: str) -> bytes:
    """What the driver is to load. A cubin serves its own generation of GPUs."""
    version = _runtime.driver_version()
    if version >= _OLDEST_FOR_CUBINS and number_of(build.target) // 10 == number_of(target) // 10:
        return build.cubin
    ptx = ptx_of(build)
    if version < _OLDEST_FOR_CUBINS:
        ptx = ptx_for_cuda_12(ptx, version % 1000 // 10)
    return f"{ptx}\0".encode()

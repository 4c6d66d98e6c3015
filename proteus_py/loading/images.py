"""What of a precompiled kernel a GPU and its driver can load: the cubin, or the PTX."""

import re
import zlib

from .. import _runtime
from ..compiler.targets import number_of
from ..core.errors import CompileError
from ..core.precompiled import Precompiled

_OLDEST_FOR_CUBINS = 13000  # as in runtime/devices/cuda.c

# The newest PTX that the driver of each CUDA 12 compiles, from 12.0 on.
_PTX_OF_CUDA_12 = ("8.0", "8.1", "8.2", "8.3", "8.4", "8.5", "8.5", "8.6", "8.7", "8.8")


def check_driver() -> None:
    """Raises if it would refuse what nvJitLink makes."""
    if (version := _runtime.driver_version()) < _OLDEST_FOR_CUBINS:
        raise CompileError(
            f"the driver supports CUDA {version // 1000}.{version % 1000 // 10}, and compiling "
            "for it needs CUDA 13; install NVIDIA's driver 580 or later"
        )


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
        # The driver refuses a later version outright, though few kernels use anything of it.
        known = _PTX_OF_CUDA_12[min(version % 1000 // 10, len(_PTX_OF_CUDA_12) - 1)]
        ptx = re.sub(r"(?m)(?<=^\.version )\S+", lambda own: min(own[0], known), ptx, count=1)
    return f"{ptx}\0".encode()

"""Just-in-time specialization of GPU and CPU kernels on their run-time values.

Importing it neither initializes CUDA nor loads LLVM.
"""

import typing as _typing
from importlib import import_module as _import_module

import numpy as _np

try:
    from ._runtime import device_in, is_capturing, placeholders
except ModuleNotFoundError as error:
    if error.name != f"{__name__}._runtime":
        raise
    raise ImportError(
        f"{__path__[0]} has no extension module for this Python. In a checkout, the source hides "
        "the installed package: start Python in another folder, or install with `pip install -e .`"
    ) from None

from . import cache
from .api.decorators import Function, Kernel, function, kernel
from .api.settings import config, configure, wait
from .api.statistics import Stats, explain, listen, read_stats, reset_stats, stats
from .core.errors import (
    CacheError,
    CompileError,
    ConfigError,
    LaunchError,
    ProteusError,
    ProteusWarning,
)
from .core.version import __version__
from .devices.device_array import DeviceArray, device_array, synchronize, to_device
from .devices.driver import is_available as gpu_available
from .dispatch.autotuner import Choice
from .dispatch.events import Event
from .dispatch.specialization import Specialization
from .frontend.language import (
    atomic,
    bit_reverse,
    block_dim,
    block_idx,
    fma,
    grid,
    grid_dim,
    grid_size,
    leading_zeros,
    local_array,
    mul_hi,
    popcount,
    random,
    rsqrt,
    shared_array,
    substitute,
    sync_threads,
    sync_threads_and,
    sync_threads_count,
    sync_threads_or,
    thread_fence,
    thread_idx,
    trailing_zeros,
    warp,
)
from .frontend.language.marks import Placeholder, jit_variable
from .frontend.library.compiling import debugging, in_kernel, refuse
from .frontend.types import BF16 as _BF16

# Every program pays for the import, so what few of them need is imported on first use.
_DEFERRED = {
    "Source": ".api.linking",
    "extern": ".api.linking",
    "Bundle": ".api.loading",
    "load": ".api.loading",
    "share_compiles": ".api.sharing",
    "Diff": ".inspection.comparison",
}

if _typing.TYPE_CHECKING:
    from .api.linking import Source, extern
    from .api.loading import Bundle, load
    from .api.sharing import share_compiles
    from .inspection.comparison import Diff

    Array: _typing.Any  # no generic class could take the rank in `Array[f32, 2]`
    bf16: _typing.Any
else:
    from .frontend.annotations import Array

    # A type checker that saw this would take any misspelled name.
    def __getattr__(name):
        if name == "bf16":
            return _BF16.python_type
        if name in _DEFERRED:
            return getattr(_import_module(_DEFERRED[name], __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# One to a line, or they would not count as types in an annotation.
bool_ = _np.bool_
i8 = _np.int8
i16 = _np.int16
i32 = _np.int32
i64 = _np.int64
u8 = _np.uint8
u16 = _np.uint16
u32 = _np.uint32
u64 = _np.uint64
f16 = _np.float16
f32 = _np.float32
f64 = _np.float64
c64 = _np.complex64
c128 = _np.complex128


def __dir__() -> list[str]:
    return [*globals(), "bf16", *_DEFERRED]


__all__ = [
    "Array",
    "Bundle",
    "CacheError",
    "Choice",
    "CompileError",
    "ConfigError",
    "DeviceArray",
    "Diff",
    "Event",
    "Function",
    "Kernel",
    "LaunchError",
    "Placeholder",
    "ProteusError",
    "ProteusWarning",
    "Source",
    "Specialization",
    "Stats",
    "__version__",
    "atomic",
    "bf16",
    "bit_reverse",
    "block_dim",
    "block_idx",
    "bool_",
    "c64",
    "c128",
    "cache",
    "config",
    "configure",
    "debugging",
    "device_array",
    "device_in",
    "explain",
    "extern",
    "f16",
    "f32",
    "f64",
    "fma",
    "function",
    "gpu_available",
    "grid",
    "grid_dim",
    "grid_size",
    "i8",
    "i16",
    "i32",
    "i64",
    "in_kernel",
    "is_capturing",
    "jit_variable",
    "kernel",
    "leading_zeros",
    "listen",
    "load",
    "local_array",
    "mul_hi",
    "placeholders",
    "popcount",
    "random",
    "read_stats",
    "refuse",
    "reset_stats",
    "rsqrt",
    "share_compiles",
    "shared_array",
    "stats",
    "substitute",
    "sync_threads",
    "sync_threads_and",
    "sync_threads_count",
    "sync_threads_or",
    "synchronize",
    "thread_fence",
    "thread_idx",
    "to_device",
    "trailing_zeros",
    "u8",
    "u16",
    "u32",
    "u64",
    "wait",
    "warp",
]

"""The public names, which the package takes from here when a program first uses one."""

import typing
import warnings
from importlib import import_module
from importlib.util import resolve_name

import numpy as np

from .. import cache
from .._runtime import device_in, is_capturing, placeholders
from ..core.errors import (
    CacheError,
    CompileError,
    ConfigError,
    LaunchError,
    ProteusError,
    ProteusWarning,
)
from ..core.import_hooks import after_import
from ..core.version import __version__
from ..devices.device_array import DeviceArray, device_array, synchronize, to_device
from ..dispatch.specialization import Specialization
from ..frontend.language import (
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
)
from ..frontend.language.marks import Placeholder, jit_variable
from ..frontend.late_imports import late_import
from ..frontend.library.compiling import debugging, in_kernel, refuse, through_shared
from ..frontend.model.types import BF16
from ..inspection.choices import Choice
from ..inspection.events import Event
from .decorators import Function, Kernel, function, kernel
from .settings import config, configure, wait
from .statistics import explain, listen, read_stats, reset_stats, stats

# Every program pays for the import, so what few of them need is imported on first use.
_DEFERRED = {
    "Source": ".linking",
    "extern": ".linking",
    "Bundle": ".loading",
    "load": ".loading",
    "share_compiles": ".sharing",
    "gpu_available": "..loading.images",
    "Diff": "..inspection.comparison",
    "Stats": "..inspection.stats",
}

if typing.TYPE_CHECKING:
    from ..frontend.language import atomic, random, warp
    from ..inspection.comparison import Diff
    from ..inspection.stats import Stats
    from ..loading.images import gpu_available
    from .linking import Source, extern
    from .loading import Bundle, load
    from .sharing import share_compiles

    Array: typing.Any  # no generic class could take the rank in `Array[f32, 2]`
    bf16: typing.Any
else:
    from ..frontend.source.annotations import Array

    # A type checker that saw this would take any misspelled name.
    def __getattr__(name):
        if name == "bf16":
            return BF16.python_type
        if name in ("atomic", "random", "warp"):
            return late_import(f"proteus_py.frontend.language.{name}")
        if name in _DEFERRED:
            return getattr(late_import(resolve_name(_DEFERRED[name], __name__)), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _teach_dynamo() -> None:
    """It depends on PyTorch's internals, and a change in those must not stop torch.compile."""
    try:
        import_module("..torch.dynamo", __name__).install()
    except (AttributeError, ImportError, TypeError) as error:
        text = f"with this PyTorch, torch.compile cannot put a launch in its graph: {error}"
        warnings.warn(text, ProteusWarning, stacklevel=1)


after_import("torch._dynamo", _teach_dynamo)

# One to a line, or they would not count as types in an annotation.
bool_ = np.bool_
i8 = np.int8
i16 = np.int16
i32 = np.int32
i64 = np.int64
u8 = np.uint8
u16 = np.uint16
u32 = np.uint32
u64 = np.uint64
f16 = np.float16
f32 = np.float32
f64 = np.float64
c64 = np.complex64
c128 = np.complex128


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
    "through_shared",
    "to_device",
    "trailing_zeros",
    "u8",
    "u16",
    "u32",
    "u64",
    "wait",
    "warp",
]

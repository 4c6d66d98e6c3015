"""The calls of driver.py on an AMD GPU, through the entry points of runtime/devices/hip.c."""

import ctypes
import functools
from typing import Any

from .. import _runtime

# The calls whose first parameter points to their result.
_RESULTS = ("cuCtxPopCurrent", "cuEventCreate", "cuMemAlloc", "cuStreamCreate")


@functools.cache
def _function(name: str, count: int) -> Any:
    """Every parameter is an integer or an address, and so travels as a word."""
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * count)(
        _runtime.driver_function(name)
    )


def attempt(name: str, *arguments: int) -> tuple[int, int]:
    """The status and the result, for the arguments that cuda.bindings would take."""
    result = ctypes.c_size_t()
    if name in _RESULTS:
        arguments = (ctypes.addressof(result), *arguments)
    elif name == "cuStreamIsCapturing":
        arguments = (*arguments, ctypes.addressof(result))
    elif name == "cuThreadExchangeStreamCaptureMode":
        result.value, arguments = arguments[0], (ctypes.addressof(result),)
    return _function(name, len(arguments))(*arguments), result.value

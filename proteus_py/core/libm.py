"""What the result of a math function owes to this machine: its C library, and its processor."""

import ctypes
import functools
import os
from collections.abc import Callable


@functools.cache
def processor_has_fma() -> bool:
    if os.uname().machine != "x86_64":
        return True
    with open("/proc/cpuinfo") as lines:
        return "fma" in next(line for line in lines if line.startswith("flags")).split()


@functools.cache
def _function(symbol: str, bits: int, count: int) -> Callable[..., float]:
    real = ctypes.c_double if bits == 64 else ctypes.c_float
    return ctypes.CFUNCTYPE(real, *[real] * count)((symbol, ctypes.CDLL("libm.so.6")))


def call(symbol: str, bits: int, *numbers: float) -> float:
    return _function(symbol, bits, len(numbers))(*numbers)

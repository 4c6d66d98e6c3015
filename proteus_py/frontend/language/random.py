"""Random numbers that are the same on every target, and in plain Python.

A draw is a function of three integers of 64 bits: a seed, a stream and a counter. A `state` is a
tuple of the three, or a row of `states()`, whose counter goes up by one with each draw.
"""

import operator
from typing import Any

import numpy as np

from ...core.errors import ConfigError
from ..library import philox
from ..library.compiling import exactly, in_kernel

__all__ = ["bits", "integers", "normal", "states", "uniform"]


def states(count: int, seed: int, first_stream: int = 0) -> np.ndarray[Any, np.dtype[np.uint64]]:
    """A row of (seed, stream, 0) for each of `count` streams. Call it before the launch."""
    try:
        count, seed, first_stream = map(operator.index, (count, seed, first_stream))
    except TypeError as error:
        raise ConfigError(f"pj.random.states takes integers: {error}") from None
    if count < 0:
        raise ConfigError(f"pj.random.states cannot make {count} states; pass 0 or more")
    rows = np.zeros((count, 3), np.uint64)
    rows[:, 0] = seed % 2**64
    rows[:, 1] = np.arange(count, dtype=np.uint64) + np.uint64(first_stream % 2**64)
    return rows


def bits(state: Any) -> Any:
    """A tuple of four uint32: one block of Philox4x32-10."""
    return philox.draw(state)


def integers(state: Any, low: Any, high: Any = None) -> Any:
    """An int from `low` up to but not including `high`; or from 0 up to `low`."""
    start, stop = (0, low) if high is None else (low, high)
    philox.require_integers(start, stop)
    if not start < stop:
        raise ValueError("pj.random.integers needs low < high")
    offset = philox.below(philox.draw(state), int(stop) - int(start))
    if not in_kernel():
        return int(start) + int(offset)
    total: Any = int(start) + int(np.int64(offset))  # it is right modulo 2**64
    if stop >= 2**63:
        if start < 0:
            raise OverflowError("pj.random.integers cannot reach both below 0 and beyond 2**63 - 1")
        return int(total.astype(np.uint64))
    return total


def uniform(state: Any, dtype: Any = np.float64) -> Any:
    """A float32 or float64 from 0 up to but not including 1."""
    real = philox.float_class(dtype)
    return exactly(philox.uniform, philox.draw(state), real)


def normal(state: Any, dtype: Any = np.float64) -> Any:
    """A float32 or float64 from the normal distribution of mean 0 and variance 1."""
    real = philox.float_class(dtype)
    return exactly(philox.normal, philox.draw(state), real)

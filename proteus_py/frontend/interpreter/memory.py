"""Stores and atomic operations."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import numbers
from .numbers import Dtype
from .settling import items_of


def element(value: Any) -> Any:
    """A 0-d array stands for what it holds."""
    return value[()] if isinstance(value, np.ndarray) and not value.ndim else value


def _converted(value: Any, dtype: Dtype, may_wrap: bool = False) -> Any:
    """Between arrays integers wrap, as NumPy's own do on their way into an unsigned array."""
    may_wrap |= isinstance(value, np.ndarray | np.void)
    if dtype.names is not None and not isinstance(element(value), np.ndarray):
        value = element(value)
        items = items_of(value) or [value] * len(dtype.names)
        return tuple(_converted(item, dtype[at].base, may_wrap) for at, item in enumerate(items))
    if isinstance(value := element(value), tuple | list | np.ndarray):
        array = np.array([_converted(item, dtype, may_wrap) for item in value], dtype)
        return array.reshape(value.shape) if isinstance(value, np.ndarray) else array
    if not may_wrap:
        numbers.require_fit(value, dtype, any_integer=dtype.kind == "i")
        numbers.require_whole_fit(value, dtype, dtype)
    return numbers.cast(value, dtype)


def _check(array: Any, index: Any) -> None:
    """Says what debug=True does."""
    given = index if isinstance(index, tuple) else (index,)
    for axis, (at, extent) in enumerate(zip(given, array.shape, strict=False)):
        if at is None or at is ...:
            return
        if numbers.is_integer(at) and not -extent <= int(at) < extent:
            raise IndexError(f"index {at} is out of bounds for axis {axis} of shape {array.shape}")


def load(array: Any, index: Any) -> Any:
    _check(array, index)
    return array[index]


def store(array: Any, index: Any, value: Any) -> None:
    """To an array, or to a field of a record."""
    _check(array, index)
    is_field = isinstance(index, str) or isinstance(array, np.void)
    array[index] = _converted(value, array.dtype[index].base if is_field else array.dtype)


def uninitialized(shape: Any, dtype: Any) -> Any:
    """All ones, so that a read before a write shows as a NaN or as -1."""
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8).fill(0xFF)
    return array


def _reshape(array: Any, *shape: Any) -> Any:
    if not array.flags.c_contiguous:
        raise ValueError("reshape() in a kernel needs a contiguous array")
    if np.min(np.hstack([*shape, 0])) < -1:
        raise ValueError("reshape() takes no negative extent but -1")
    return array.reshape(*shape)


# The methods of arrays that would otherwise copy, or convert in another way.
METHODS: dict[str, Callable[..., Any]] = {
    "fill": lambda array, value: store(array, ..., value),
    "ravel": lambda array: _reshape(array, -1),
    "reshape": _reshape,
}


def _updating(operation: Callable[[Any, Any], Any], compares: bool = False) -> Callable[..., Any]:
    def update(array: Any, index: Any, value: Any) -> Any:
        numbers.require_fit(value, array.dtype, any_integer=compares)
        old = load(array, index)
        store(array, index, operation(old, _converted(value, array.dtype)))
        return old

    return update


def _compare_and_swap(array: Any, index: Any, expected: Any, value: Any) -> Any:
    old, value = load(array, index), _converted(value, array.dtype)
    if np.asarray(old).tobytes() == np.asarray(_converted(expected, array.dtype)).tobytes():
        store(array, index, value)
    return old


ATOMICS: dict[str, Callable[..., Any]] = {
    "atomic.add": _updating(operator.add),
    "atomic.sub": _updating(operator.sub),
    "atomic.min": _updating(lambda old, new: new if new < old or old != old else old, True),
    "atomic.max": _updating(lambda old, new: new if new > old or old != old else old, True),
    "atomic.and_": _updating(operator.and_),
    "atomic.or_": _updating(operator.or_),
    "atomic.xor": _updating(operator.xor),
    "atomic.exchange": _updating(lambda old, new: new),
    "atomic.inc": _updating(lambda old, most: 0 if old >= most else old + 1, True),
    "atomic.dec": _updating(lambda old, most: most if old == 0 or old > most else old - 1, True),
    "atomic.compare_and_swap": _compare_and_swap,
    "atomic.load": load,
    "atomic.store": store,
}

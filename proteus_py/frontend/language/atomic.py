"""Atomic operations on one element of an array. All but `store` return what it held before.

They order nothing else: use `thread_fence` for that.
"""

from typing import Any

from .stub import stub


@stub
def add(array: Any, index: Any, value: Any) -> Any:
    """Adds `value` to array[index]."""


@stub
def sub(array: Any, index: Any, value: Any) -> Any:
    """Subtracts `value` from array[index]."""


@stub
def min(array: Any, index: Any, value: Any) -> Any:
    """Keeps the lesser of array[index] and `value`, ignoring a NaN."""


@stub
def max(array: Any, index: Any, value: Any) -> Any:
    """Keeps the greater of array[index] and `value`, ignoring a NaN."""


@stub
def and_(array: Any, index: Any, value: Any) -> Any:
    """array[index] &= value."""


@stub
def or_(array: Any, index: Any, value: Any) -> Any:
    """array[index] |= value."""


@stub
def xor(array: Any, index: Any, value: Any) -> Any:
    """array[index] ^= value."""


@stub
def exchange(array: Any, index: Any, value: Any) -> Any:
    """array[index] = value."""


@stub
def inc(array: Any, index: Any, value: Any) -> Any:
    """Counts an unsigned element up, and from `value` or more back to 0."""


@stub
def dec(array: Any, index: Any, value: Any) -> Any:
    """Counts an unsigned element down, and from 0 or above `value` back to `value`."""


@stub
def compare_and_swap(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Stores `value` if array[index] has the bits of `expected`."""


@stub
def load(array: Any, index: Any) -> Any:
    """Reads array[index] afresh, as a loop that waits for another thread must."""


@stub
def store(array: Any, index: Any, value: Any) -> None:
    """Writes array[index] for another thread's `load`."""

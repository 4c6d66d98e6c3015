"""Ranges. They count in uint64, which holds the distance between any two of their items."""

import operator
from typing import Any

import numpy as np

from .compiling import multiply_add

_LARGE = 1 << 63


def _bits(number: Any) -> Any:
    return number.astype(np.uint64)


def _signed(bits: Any) -> Any:
    return int(np.int64(bits))


def _stride(numbers: Any) -> Any:
    return _bits(numbers.step) if numbers.step > 0 else -_bits(numbers.step)


def _steps(numbers: Any) -> Any:
    """From the first item to the last, of a range that has any."""
    start, stop = _bits(numbers.start), _bits(numbers.stop)
    return ((stop - start if numbers.step > 0 else start - stop) - 1) // _stride(numbers)


def _count(numbers: Any) -> Any:
    """Modulo 2**64."""
    return _signed(_steps(numbers)) + 1 if is_filled(numbers) else 0


def _is_large(numbers: Any) -> Any:
    """For bounds of signed types, the compiler knows that it is not."""
    if numbers.start >= _LARGE or numbers.stop >= _LARGE:
        if numbers.start < 0 or numbers.stop < -1:
            raise OverflowError("a range cannot reach both below 0 and beyond 2**63 - 1")
        return True
    return False


def is_filled(numbers: Any) -> Any:
    return numbers.start < numbers.stop if numbers.step > 0 else numbers.start > numbers.stop


def length(numbers: Any) -> Any:
    if not is_filled(numbers):
        return 0
    _is_large(numbers)
    if _steps(numbers) >= _LARGE - 1:
        raise OverflowError("the length of this range is beyond 2**63 - 1")
    return _count(numbers)


def last_bits(numbers: Any) -> Any:
    """Those of the last item, as an int."""
    if numbers.step == 1:
        return _signed(_bits(numbers.stop)) - 1
    return _signed(_bits(numbers.start) + _steps(numbers) * _bits(numbers.step))


def item_with(numbers: Any, bits: Any) -> Any:
    return int(_bits(bits)) if _is_large(numbers) else bits


def subscript(numbers: Any, index: Any) -> Any:
    start, step = numbers.start, numbers.step
    if isinstance(index, slice):
        first, stop, by = slice_indices(length(numbers), index.start, index.stop, index.step)
        ends = multiply_add(first, step, start), multiply_add(stop, step, start)
        return range(*ends, multiply_add(by, step, 0))
    at = _bits(operator.index(index)) + _bits(_count(numbers) if index < 0 else 0)
    return item_with(numbers, _signed(_bits(start) + _bits(step) * at))


def contains(numbers: Any, item: Any) -> Any:
    start, stop = numbers.start, numbers.stop
    if not (start <= item < stop if numbers.step > 0 else stop < item <= start):
        return False
    if not isinstance(item, (int, np.integer, np.bool_)) and item != np.floor(item):
        return False
    bits = _bits(int(item)) if item < 0 else _bits(item)
    _is_large(numbers)
    distance = bits - _bits(start) if numbers.step > 0 else _bits(start) - bits
    return bool(distance % _stride(numbers) == 0)


def _clamped(given: Any) -> Any:
    return _LARGE - 1 if given >= _LARGE else _signed(_bits(operator.index(given)))


def _bound(given: Any, extent: Any, least: Any) -> Any:
    at = _clamped(given)
    return max(at + extent, least) if at < 0 else min(at, extent + least)


def slice_indices(extent: Any, start: Any, stop: Any, step: Any) -> Any:
    """As slice.indices()."""
    step = 1 if step is None else _clamped(step)
    if step > 0:
        start = 0 if start is None else _bound(start, extent, 0)
        return start, extent if stop is None else _bound(stop, extent, 0), step
    start = extent - 1 if start is None else _bound(start, extent, -1)
    return start, -1 if stop is None else _bound(stop, extent, -1), step


def slice_axis(extent: Any, start: Any, stop: Any, step: Any) -> Any:
    """The first index, the count and the step that a slice selects."""
    start, stop, step = slice_indices(extent, start, stop, step)
    return start, max(stop - start, 0) if step == 1 else _count(range(start, stop, step)), step

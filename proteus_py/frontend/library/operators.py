"""The operators and subscripts that take more than a few instructions."""

import cmath
import math
from typing import Any

import numpy as np

from ..language import mul_hi
from . import checked


def remainder(a: Any, b: Any) -> Any:
    """Of two floats. It has the sign of `b`."""
    rest = type(a)(math.fmod(a, b))
    if rest == 0:
        return type(a)(math.copysign(rest, b))
    return rest + b if (b < 0) != (rest < 0) else rest


def floor_divide(a: Any, b: Any) -> Any:
    """Of two floats, in step with `remainder`, which floor(a / b) is not."""
    if b == 0:
        return a / b
    rest = type(a)(math.fmod(a, b))
    quotient = (a - rest) / b
    if rest != 0 and (b < 0) != (rest < 0):
        quotient -= 1
    if quotient == 0:
        return type(a)(math.copysign(quotient, a / b))
    whole = np.floor(quotient)
    return whole + 1 if quotient - whole > 0.5 else whole


def integer_power(base: Any, exponent: Any) -> Any:
    if exponent < 0:
        raise ValueError("an integer cannot be raised to a negative power; make the base a float")
    result = type(base)(1)
    while exponent:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result


@checked
def watch_power(base: Any, exponent: Any) -> None:
    """Under debug, it fails if the power overflows."""
    result = type(base)(1)
    for _ in range(min(exponent, 64)):
        result *= base


def kept_flags(value: Any, all_bits: Any, named_bits: Any) -> Any:
    """The value of the IntFlag that an int makes. A negative one is cut to the flags' width."""
    if value >= 0:
        return value
    is_within = value >= ~all_bits and not value & (all_bits ^ named_bits)
    return value + (all_bits + 1 if is_within else max(all_bits + 1, 1 << value.bit_length()))


def complex_divide(a: Any, b: Any) -> Any:
    """Smith's method, which scales so that nothing overflows early."""
    if abs(b.real) >= abs(b.imag):
        if b.real == 0:
            return type(a)(a.real / abs(b.real), a.imag / abs(b.imag))
        ratio = b.imag / b.real
        scale = 1 / (b.real + b.imag * ratio)
        return type(a)((a.real + a.imag * ratio) * scale, (a.imag - a.real * ratio) * scale)
    ratio = b.real / b.imag
    scale = 1 / (b.imag + b.real * ratio)
    return type(a)((a.real * ratio + a.imag) * scale, (a.imag * ratio - a.real) * scale)


def complex_power(a: Any, b: Any) -> Any:
    if b == 0:
        return type(a)(1)
    if a == 0:
        return type(a)(0) if b.real > 0 else type(a)(math.nan, math.nan)
    if b.imag == 0 and abs(b.real) < 100 and b.real == int(b.real):
        result, count = type(a)(1), abs(int(b.real))
        while count:
            if count & 1:
                result *= a
            a *= a
            count >>= 1
        return result if b.real > 0 else 1 / result
    return type(a)(cmath.exp(b * cmath.log(a)))


def contains(array: Any, item: Any) -> Any:
    for element in array:
        if (element == item) if array.ndim == 1 else contains(element, item):
            return True
    return False


@checked
def fill(array: Any, value: Any) -> None:
    if array.ndim == 0:
        array[()] = value
    else:
        for at in range(len(array)):
            array[at] = value


def ravel(array: Any) -> Any:
    return array.reshape(-1)


def _depth(items: Any) -> Any:
    if not isinstance(items, tuple):
        return 0
    return 1 + _depth(items[0]) if len(items) else 1


@checked
def assign_items(array: Any, items: Any) -> None:
    """Broadcasts a tuple, or nested ones, along the last axes."""
    if array.ndim > 1 and array.ndim > _depth(items):
        fill(array, items)
    elif len(items) == 1:
        fill(array, items[0])
    else:
        if len(array) != len(items):
            raise ValueError("the tuple and the array differ in length")
        for at, item in enumerate(items):
            array[at] = item


def copy(to: Any, source: Any) -> None:
    """Broadcasts `source`, which does not overlap `to`."""
    if to.ndim == source.ndim and len(source) != len(to) and len(source) != 1:
        raise ValueError("the arrays of an assignment differ in shape")
    for at in range(len(to)):
        item = source if to.ndim > source.ndim else source[at if len(source) > 1 else 0]
        if to.ndim > 1:
            copy(to[at], item)
        else:
            to[at] = item


def _reach(array: Any) -> Any:
    """The bytes that an array spans, counted from its first element."""
    low, high = 0, array.itemsize
    for extent, stride in zip(array.shape, array.strides, strict=True):
        low, high = low + min((extent - 1) * stride, 0), high + max((extent - 1) * stride, 0)
    return low, high


def _is_ordered(array: Any) -> Any:
    """Whether its elements lie at rising addresses, or all at falling ones."""
    if array.ndim == 1:
        return True
    low, high = _reach(array[0])
    stride = array.strides[0]
    follows = abs(stride) >= high - low and (stride > 0) == (array.strides[1] > 0)
    return follows and _is_ordered(array[0])


def _copy_in_order(to: Any, source: Any, backward: Any) -> None:
    for count in range(len(to)):
        at = len(to) - 1 - count if backward else count
        if to.ndim > 1:
            _copy_in_order(to[at], source[at], backward)
        else:
            to[at] = source[at]


def move(to: Any, source: Any, gap: Any) -> None:
    """As `copy`, for a `to` that starts `gap` bytes after `source`. Where they overlap NumPy makes
    a temporary array. A kernel cannot, but it can shift by reading ahead of its writes."""
    (low, high), (source_low, source_high) = _reach(to), _reach(source)
    if to.size == 0 or source.size == 0 or gap + high <= source_low or source_high <= gap + low:
        copy(to, source)
    elif (
        to.ndim == source.ndim
        and (to.itemsize, to.shape, to.strides) == (source.itemsize, source.shape, source.strides)
        and _is_ordered(to)
    ):
        _copy_in_order(to, source, (gap > 0) == (to.strides[0] > 0))
    else:
        raise ValueError("the arrays of an assignment overlap; go through a local array")


def resolved_shape(size: Any, shape: Any) -> Any:
    """With the extent that -1 stands for."""
    product, missing, is_huge = 1, 0, False
    for extent in shape:
        if extent < -1:
            raise ValueError("reshape() takes no negative extent but -1")
        missing += extent == -1
        if product != 1 and extent != -1:
            is_huge |= mul_hi(product, extent) != 0 or product * extent < 0
        product *= abs(extent)
    if missing > 1:
        raise ValueError("reshape() takes -1 only once")
    rest = size // product if missing else 1
    if is_huge or product * rest != size or (missing and not product):
        raise ValueError("reshape() must keep the size")
    resolved: Any = ()
    for extent in shape:
        resolved += (rest if extent == -1 else extent,)
    return resolved


def is_dense(array: Any) -> Any:
    """Whether it is contiguous in C order."""
    expected = array.itemsize
    for extent, stride in zip(array.shape[::-1], array.strides[::-1], strict=False):
        if extent > 1 and stride != expected:
            return array.size == 0
        expected *= extent
    return True


def cannot_view(extent: Any, stride: Any, old_size: Any, new_size: Any) -> Any:
    return (extent > 1 and stride != old_size) or extent * old_size % new_size != 0

"""Functions of real numbers. The floats of one call have one type: float32 or float64."""

import math
from typing import Any

import numpy as np

from . import checked, replaces
from .compiling import refuse


def bits_of(x: Any) -> Any:
    """A float of any type as the signed integer of its size."""
    width = np.finfo(x).bits
    return x.view(np.int64 if width == 64 else np.int32 if width == 32 else np.int16)


def _power_of_two(like: Any, exponent: Any) -> Any:
    """For the exponents of normal numbers."""
    info = np.finfo(like)
    return (type(bits_of(like))(exponent + info.maxexp - 1) << info.nmant).view(type(like))


def frexp(x: Any) -> Any:
    if x == 0 or not math.isfinite(x):
        return x, 0
    info, boost = np.finfo(x), 0
    if abs(x) < info.smallest_normal:
        x, boost = x * (1 << info.nmant), info.nmant
    exponent = (bits_of(x) >> info.nmant & 2 * info.maxexp - 1) - (info.maxexp - 2)
    return (bits_of(x) - (exponent << info.nmant)).view(type(x)), int(exponent) - boost


def ldexp(x: Any, exponent: Any) -> Any:
    """Scales in two steps, of which the first is exact."""
    fraction, own = frexp(x)
    limit = np.finfo(x).maxexp + np.finfo(x).nmant + 2
    wanted = int(min(max(exponent, -2 * limit), 2 * limit))
    total = min(max(own + wanted, -limit), limit)
    return fraction * _power_of_two(x, total >> 1) * _power_of_two(x, total - (total >> 1))


def modf(x: Any) -> Any:
    whole = np.trunc(x)
    return np.copysign(0 if math.isinf(x) else x - whole, x), whole


def signbit(x: Any) -> Any:
    return bits_of(x) < 0


def nextafter(x: Any, toward: Any) -> Any:
    """Also for floats of 16 bits."""
    if x != x or toward != toward:
        return x + toward
    if x == toward:
        return toward
    if x == 0:
        return np.copysign(np.finfo(x).smallest_subnormal, toward)
    return (bits_of(x) + (1 if (x < toward) == (x > 0) else -1)).view(type(x))


def spacing(x: Any) -> Any:
    """Also for floats of 16 bits. NumPy's float16 steps up, and the others away from zero."""
    if math.isinf(x):
        return x - x
    return nextafter(x, type(x)(-math.inf if x < 0 and type(x) is not np.float16 else math.inf)) - x


def ulp(x: Any) -> Any:
    size = abs(x)
    if size == np.finfo(x).max:
        return size - nextafter(size, type(x)(0))
    return size if math.isinf(x) else spacing(size)


def fma_of_halves(a: Any, b: Any, c: Any) -> Any:
    """The product is exact in float32, unless it leaves the range. The sum is rounded to odd, so
    that rounding it again to 16 bits gives what rounding once would."""
    product, addend = np.float32(a) * np.float32(b), np.float32(c)
    total = product + addend
    share = total - product
    lost = (product - (total - share)) + (addend - share)
    if abs(lost) > 0:
        total = (bits_of(total) - int((lost < 0) != (total < 0)) | 1).view(np.float32)
    return type(a)(total)


def degrees(x: Any) -> Any:
    return x * (180 / math.pi)


def radians(x: Any) -> Any:
    return x * (math.pi / 180)


def heaviside(x: Any, at_zero: Any) -> Any:
    return at_zero if x == 0 else 1 if x > 0 else 0 if x < 0 else x


def logaddexp(a: Any, b: Any) -> Any:
    if a == b:  # as two infinities may be, whose difference is NaN
        return a + 0.6931471805599453
    return max(a, b) + np.log1p(np.exp(-abs(a - b)))


def logaddexp2(a: Any, b: Any) -> Any:
    if a == b:
        return a + 1
    return max(a, b) + np.log1p(np.exp2(-abs(a - b))) * 1.4426950408889634


def norm(*coordinates: Any) -> Any:
    """Scales by a power of two, so that no square overflows."""
    largest = type(coordinates[0])(0)
    for coordinate in coordinates:
        largest = max(largest, abs(coordinate))
    if math.isinf(largest):
        return largest
    bound = np.finfo(largest).maxexp - 2
    exponent = min(max(frexp(largest)[1], -bound), bound)
    total = type(largest)(0)
    for coordinate in coordinates:
        total += (coordinate * _power_of_two(largest, -exponent)) ** 2
    return np.sqrt(total) * _power_of_two(largest, exponent)


@replaces(math.dist)
def dist(p: Any, q: Any, /) -> Any:
    if isinstance(p, tuple) and isinstance(q, tuple):
        if len(p) != len(q):
            refuse("the two points differ in length", "give them the same number of coordinates")
        differences: Any = ()
        for a, b in zip(p, q, strict=False):
            differences = (*differences, (a + 0.0) - (b + 0.0))
        return math.hypot(*differences)
    assert len(p) == len(q), "the two points differ in length"
    length = 0.0
    for a, b in zip(p, q, strict=False):
        length = math.hypot(length, (a + 0.0) - (b + 0.0))
    return length


@checked
def sumprod(p: Any, q: Any, /) -> Any:
    assert len(p) == len(q), "the two sequences differ in length"
    total = 0
    for a, b in zip(p, q, strict=False):
        total += a * b
    return total


if hasattr(math, "sumprod"):  # since Python 3.12
    replaces(math.sumprod)(sumprod)

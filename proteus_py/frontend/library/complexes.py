"""Functions of a complex number x + iy, given and returned as two floats of one type.

Infinities, NaNs and the sign of a zero on a branch cut are treated as in Annex G of C99, which
NumPy and cmath follow. The inverse functions use Kahan's formulas, which rest on square roots.
"""

import math
from typing import Any

import numpy as np

_LN2 = math.log(2)


def _is_huge(x: Any, y: Any) -> Any:
    """Whether sums or products with small factors might overflow."""
    limit = np.finfo(x).max / 8
    return abs(x) > limit or abs(y) > limit


def _is_tiny(x: Any, y: Any) -> Any:
    limit = np.finfo(x).smallest_normal * 8
    return abs(x) < limit and abs(y) < limit


def _exp_overflows(x: Any) -> Any:
    return x > (np.finfo(x).maxexp - 1) * _LN2


def _times_exp(factor: Any, x: Any, share: Any = 1) -> Any:
    """For an x so large that exp(x) might overflow when the product does not."""
    quarter = np.exp(x / 4)
    return factor * quarter * share * quarter * quarter * quarter


def sqrt(x: Any, y: Any) -> Any:
    if math.isinf(y):
        return abs(y), y
    if x == 0 and y == 0:
        return abs(x), y
    if _is_huge(x, y):
        larger = 2 * np.sqrt(abs(x) / 8 + np.hypot(x / 8, y / 8))
    elif _is_tiny(x, y):
        up = 2.0**30
        larger = np.sqrt((abs(x) * up**2 + np.hypot(x * up**2, y * up**2)) / 2) / up
    else:
        larger = np.sqrt((abs(x) + np.hypot(x, y)) / 2)
    smaller = abs(y) / (2 * larger)
    return (smaller, np.copysign(larger, y)) if x < 0 else (larger, np.copysign(smaller, y))


def exp(x: Any, y: Any) -> Any:
    size = np.exp(x)
    if y == 0:
        return size, y
    if math.isinf(x) and not math.isfinite(y):
        return size, 0.0 if x < 0 else math.nan
    cosine, sine = np.cos(y), np.sin(y)
    if _exp_overflows(x):
        return _times_exp(cosine, x), _times_exp(sine, x)
    return size * cosine, size * sine


def exp2(x: Any, y: Any) -> Any:
    return exp(x * _LN2, y * _LN2)


def expm1(x: Any, y: Any) -> Any:
    return np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2, np.exp(x) * np.sin(y)


def _log_size(x: Any, y: Any) -> Any:
    scale, shift = type(x)(1), type(x)(0)
    if _is_huge(x, y):
        scale, shift = type(x)(0.5), type(x)(_LN2)
    elif _is_tiny(x, y):
        scale, shift = type(x)(2.0**60), type(x)(-60 * _LN2)
    size = np.hypot(x * scale, y * scale)
    if 0.7 < size < 1.5 and scale == 1:
        larger, smaller = max(abs(x), abs(y)), min(abs(x), abs(y))
        return np.log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2
    return np.log(size) + shift


def log(x: Any, y: Any) -> Any:
    return _log_size(x, y), np.arctan2(y, x)


def log2(x: Any, y: Any) -> Any:
    size, angle = log(x, y)
    return size / _LN2, angle / _LN2


def log10(x: Any, y: Any) -> Any:
    size, angle = log(x, y)
    return size / 2.302585092994046, angle / 2.302585092994046


def log1p(x: Any, y: Any) -> Any:
    return log(x + 1, y)


def _hyperbolic(x: Any, y: Any) -> Any:
    """sinh x cos y, cosh x sin y, cosh x cos y and sinh x sin y."""
    cosine, sine = np.cos(y), np.sin(y)
    if _exp_overflows(abs(x)):
        sign = np.copysign(1, x)
        first = abs(x) if math.isinf(x) and cosine != cosine else _times_exp(cosine, abs(x), 0.5)
        second = y if y == 0 else _times_exp(sine, abs(x), 0.5)
        return sign * first, second, first, sign * second
    odd, even = np.sinh(x), np.cosh(x)
    # A zero stays zero beside a NaN.
    return (
        x if x == 0 and cosine != cosine else odd * cosine,
        y if y == 0 else even * sine,
        even * cosine,
        0.0 if (x == 0 and sine != sine) or (y == 0 and x != x) else odd * sine,
    )


def sinh(x: Any, y: Any) -> Any:
    return _hyperbolic(x, y)[:2]


def cosh(x: Any, y: Any) -> Any:
    return _hyperbolic(x, y)[2:]


def tanh(x: Any, y: Any) -> Any:
    if y == 0:
        return np.tanh(x), y
    if not math.isfinite(y):
        return (np.copysign(1, x), 0.0) if math.isinf(x) else (x if x == 0 else math.nan, math.nan)
    if abs(x) > 22:  # where tanh x is 1 to the last bit
        decay = np.exp(-abs(x))
        return np.copysign(1, x), 4 * np.sin(y) * np.cos(y) * decay * decay
    odd, cosine = np.sinh(x), np.cos(y)
    scale = odd * odd + cosine * cosine
    return odd * np.cosh(x) / scale, np.sin(y) * cosine / scale


def sin(x: Any, y: Any) -> Any:
    a, b = sinh(-y, x)
    return b, -a


def cos(x: Any, y: Any) -> Any:
    return cosh(-y, x)


def tan(x: Any, y: Any) -> Any:
    a, b = tanh(-y, x)
    return b, -a


def asinh(x: Any, y: Any) -> Any:
    if y == 0 and x != x:
        return x, y
    if _is_huge(x, y):
        return np.copysign(_log_size(x, y) + _LN2, x), np.arctan2(y, abs(x))
    (a, b), (c, d) = sqrt(1 + y, -x), sqrt(1 - y, x)
    return np.arcsinh(a * d - c * b), np.arctan2(y, a * c - b * d)


def asin(x: Any, y: Any) -> Any:
    a, b = asinh(-y, x)
    return b, -a


def acos(x: Any, y: Any) -> Any:
    if x == 0 and y != y:
        return type(x)(math.pi / 2), y
    if _is_huge(x, y):
        return np.arctan2(abs(y), x), -np.copysign(_log_size(x, y) + _LN2, y)
    (a, b), (c, d) = sqrt(1 - x, -y), sqrt(1 + x, y)
    return 2 * np.arctan2(a, c), np.arcsinh(c * b - d * a)


def acosh(x: Any, y: Any) -> Any:
    angle, size = acos(x, y)
    return abs(size), np.copysign(angle, y)


def atanh(x: Any, y: Any) -> Any:
    """It is odd, so the work is done in the first quadrant."""
    a, b = abs(x), abs(y)
    if a == 0 and b != b:
        return x, y
    if a > 2.0**60 or b > 2.0**60:
        half = np.hypot(a / 2, b / 2)
        first = 0.0 if math.isinf(half) else a / 4 / half / half
        second = math.nan if math.isnan(a + b) and not math.isinf(b) else type(x)(math.pi / 2)
    elif a == 1 and b < 2.0**-60:  # where b * b might vanish
        first, second = (_LN2 - np.log(b)) / 2, b if b == 0 else type(x)(math.pi / 4)
    else:
        first = np.log1p(4 * a / ((1 - a) * (1 - a) + b * b)) / 4
        second = np.arctan2(2 * b, (1 - a) * (1 + a) - b * b) / 2
    return np.copysign(first, x), np.copysign(second, y)


def atan(x: Any, y: Any) -> Any:
    a, b = atanh(-y, x)
    return b, -a


def rint(x: Any, y: Any) -> Any:
    return np.rint(x), np.rint(y)


def conjugate(x: Any, y: Any) -> Any:
    return x, -y


def sign(x: Any, y: Any) -> Any:
    if math.isinf(x) != math.isinf(y):
        return (np.sign(x), 0.0) if math.isinf(x) else (0.0, np.sign(y))
    size = np.hypot(x, y)
    return (size, size) if size == 0 else (x / size, y / size)


def isnan(x: Any, y: Any) -> Any:
    return math.isnan(x) or math.isnan(y)


def isinf(x: Any, y: Any) -> Any:
    return math.isinf(x) or math.isinf(y)


def isfinite(x: Any, y: Any) -> Any:
    return math.isfinite(x) and math.isfinite(y)


def rect(size: Any, angle: Any) -> Any:
    if angle == 0:
        return size, np.copysign(1, size) * angle
    if not math.isfinite(angle) and (size == 0 or math.isinf(size)):
        return abs(size), 0.0 if size == 0 else math.nan
    return size * np.cos(angle), size * np.sin(angle)


UNARY = {
    function.__name__: function
    for function in (
        *(sqrt, exp, exp2, expm1, log, log2, log10, log1p, rint, conjugate, sign),
        *(sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh),
        *(isnan, isinf, isfinite),
    )
}

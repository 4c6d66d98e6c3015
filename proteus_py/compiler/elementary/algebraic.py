"""Roots and remainders. Each corrects a good guess by its exact residual."""

import math

from .exponential import times_power_of_two
from .logarithmic import split
from .terms import (
    DOUBLE,
    Term,
    copysign,
    fma,
    is_positive_normal,
    or_library,
    polynomial,
    product,
    rounded_product,
    select,
    sqrt,
)

_UP, _DOWN = 2 ** (1 / 3), 2 ** (-1 / 3)


def cbrt(x: Term) -> Term:
    k, f, _ = split(abs(x))
    third, n = rounded_product(k, 1 / 3)
    m = times_power_of_two(abs(x), 0 - (n + n + n))
    left = fma(third, -3, k)  # -1, 0 or 1
    factor = fma(fma(left, (_UP + _DOWN) / 2 - 1, (_DOWN - _UP) / 2), left, 1)
    inverse = polynomial("inverse cbrt", f) * factor
    if x.type == DOUBLE:
        error = fma(inverse * inverse, inverse * -m, 1)
        inverse = fma(inverse * error, fma(error, 2 / 9, 1 / 3), inverse)
    slope = inverse * inverse
    root = m * slope
    square, lost = product(root, root)
    root = fma(fma(-lost, root, fma(-square, root, m)), slope * (1 / 3), root)
    usual = select(x.equals(0), x, copysign(times_power_of_two(root, n), x))
    return or_library(~(is_positive_normal(abs(x)) | x.equals(0)), usual, "cbrt", x)


def hypot(x: Term, y: Term) -> Term:
    is_steep = abs(y) > abs(x)
    less, more = select(is_steep, x, y), select(is_steep, y, x)
    (large, large_lost), (small, small_lost) = product(more, more), product(less, less)
    root = sqrt(large + small)
    square, lost = product(root, root)
    residual = (large - square) + small + (large_lost + small_lost - lost)
    total = abs(x) + abs(y)
    limit = 2.0 ** (x.format.greatest_exponent // 2 - x.format.fraction_bits)
    usual = select(total.equals(0), 0, fma(residual / root, 0.5, root))
    is_usual = (total < limit) & (total > 1 / limit) | total.equals(0)
    return or_library(~is_usual, usual, "hypot", x, y)


def fmod(x: Term, y: Term) -> Term:
    """The quotient may have been rounded up to the next integer."""
    count = (abs(x) / abs(y)).apply("llvm.trunc")
    rest = fma(-count, abs(y), abs(x))
    usual = copysign(select(rest < 0, rest + abs(y), rest), x)
    is_long = (count > 2.0**x.format.fraction_bits) & (abs(y) > 0)
    return or_library(is_long | abs(y).equals(math.inf), usual, "fmod", x, y)

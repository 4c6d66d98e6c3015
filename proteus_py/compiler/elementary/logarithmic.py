"""Logarithms and inverse hyperbolic functions.

A number is 2ᵏ (1 + f), with 1 + f from √½ to √2. Then log(1 + f) is 2 atanh(s), where
s = f / (2 + f), whose series is short.
"""

import math
from typing import NamedTuple

from .exponential import times_power_of_two
from .terms import (
    Term,
    copysign,
    fma,
    is_positive_normal,
    or_library,
    ordered_sum,
    parts_of,
    plus_multiple,
    polynomial,
    product,
    rarely,
    select,
    sqrt,
)


class Split(NamedTuple):
    k: Term
    f: Term
    exponent: Term  # k as an integer


def split(x: Term) -> Split:
    """Of a positive, normal number."""
    exponent = x.view - x.like(math.sqrt(0.5)).view >> x.format.fraction_bits
    rounder = x.like(x.format.rounder)
    k = (exponent + rounder.view).view - rounder
    return Split(k, times_power_of_two(x, 0 - exponent) - 1, exponent)


def quotient(f: Term) -> tuple[Term, Term]:
    """s, and the remainder of that division."""
    s = f / (f + 2)
    return s, fma(-s, f, fma(s, -2, f))


def _series(s: Term, remainder: Term) -> tuple[Term, Term]:
    """log(1 + f), as a sum."""
    square = s * s
    return s + s, fma(s * square, polynomial("log", square), fma(-s, remainder, remainder))


def _on_whole_domain(usual: Term, positive: Term, name: str, x: Term) -> Term:
    """Zeros and negative numbers do without the C library, since a vector has them in the lanes
    that a test such as `if x > 0` leaves out."""
    outside = select(positive.equals(0), x.like(-math.inf), math.nan)
    is_unusual = ~is_positive_normal(positive)
    return rarely(is_unusual, or_library(is_unusual & (positive > 0), outside, name, x), usual)


def log(x: Term) -> Term:
    k, f, _ = split(x)
    high, low = plus_multiple(*_series(*quotient(f)), k, "short ln 2")
    return _on_whole_domain(high + low, x, "log", x)


def _to_base(x: Term, base: int) -> Term:
    k, f, _ = split(x)
    (high, low), (first, second) = _series(*quotient(f)), parts_of(f"log{base} e", x)
    scaled, lost = product(high, first)
    rest = fma(low, first, fma(high, second, lost))
    high, low = plus_multiple(scaled, rest, k, f"short log{base} 2")
    return _on_whole_domain(high + low, x, f"log{base}", x)


def log2(x: Term) -> Term:
    return _to_base(x, 2)


def log10(x: Term) -> Term:
    return _to_base(x, 10)


def log1p(x: Term) -> Term:
    total = x + 1
    k, rough, exponent = split(total)
    # The scale of the greatest numbers would not be normal, and they have lost nothing that counts.
    scale = select(k < 64, times_power_of_two(x.like(1), 0 - exponent), 0)
    f, lost = ordered_sum(rough, (x - (total - 1)) * scale)
    s, remainder = quotient(f)
    high, low = plus_multiple(*_series(s, remainder + lost), k, "short ln 2")
    return _on_whole_domain(copysign(high + low, x), total, "log1p", x)


def _greatest_to_square(x: Term) -> float:
    return 2.0 ** (x.format.greatest_exponent // 2)


def asinh(x: Term) -> Term:
    size = abs(x)
    usual = log1p(fma(size, size / (1 + sqrt(fma(x, x, 1))), size))
    return or_library(size > _greatest_to_square(x), copysign(usual, x), "asinh", x)


def acosh(x: Term) -> Term:
    above = x - 1
    usual = select(x < 1, math.nan, log1p(above + sqrt(fma(above, above, above + above))))
    return or_library(x > _greatest_to_square(x), usual, "acosh", x)


def atanh(x: Term) -> Term:
    size = abs(x)
    return copysign(0.5 * log1p((size + size) / (1 - size)), x)

"""Exponentials and hyperbolic functions. Each writes its power as 2ⁿ (1 + r + t)."""

import math
from typing import NamedTuple

from .terms import (
    Term,
    at_most,
    copysign,
    fma,
    or_library,
    ordered_sum,
    parts_of,
    polynomial,
    product,
    rarely,
    rounded_product,
    select,
)

_LN2 = math.log(2)


class _Power(NamedTuple):
    n: Term  # an integer, of which only the low bits count
    r: Term  # exact, and at most ln(2) / 2 in size
    t: Term


def _reduced(x: Term, tail: Term | None = None) -> tuple[Term, Term, Term]:
    """n, r and a tiny rest, for e to the x + tail."""
    high, low = parts_of("ln 2", x)
    n, bits = rounded_product(x, 1 / _LN2)
    return bits, fma(n, -high, x), fma(n, -low, tail) if tail else n * -low


def _with_series(n: Term, r: Term, rest: Term) -> _Power:
    whole = r + rest
    return _Power(n, r, fma(whole * whole, polynomial("exp", whole), rest))


def times_power_of_two(x: Term, n: Term) -> Term:
    """Both it and the result must be normal."""
    return (x.view + (n << x.format.fraction_bits)).view


def _normal_limit(x: Term, unit: float = _LN2) -> float:
    """Below this size, a power is a normal number."""
    return (x.format.greatest_exponent - 2) * unit


def _scaled(fraction: Term, n: Term, x: Term, unit: float = _LN2) -> Term:
    """The power, which grows by a factor of two for each `unit` of x."""
    half = n >> 1
    extreme = times_power_of_two(fraction, half) * times_power_of_two(x.like(1), n - half)
    beyond = select(x < 0, 0, x * math.inf)
    rare = select(abs(x) < 1.5 * _normal_limit(x, unit), extreme, beyond)
    return rarely(~(abs(x) < _normal_limit(x, unit)), rare, times_power_of_two(fraction, n))


def _value(power: _Power, x: Term, unit: float) -> Term:
    high, low = ordered_sum(1, power.r)
    return _scaled(high + (low + power.t), power.n, x, unit)


def fine_exp_of_sum(x: Term, tail: Term) -> Term:
    """Nearly always the nearest float, since it also keeps r² / 2 as a sum."""
    n, r, rest = _reduced(x, tail)
    linear, low = ordered_sum(1, r)
    high = fma(r * 0.5, r, linear)
    low = low + fma(r * 0.5, r, linear - high)
    cubic = polynomial("fine exp", r) * (r * r * r)
    return _scaled(high + (cubic + fma(high + cubic, rest, low)), n, x)


def exp_of_sum(x: Term, tail: Term | None) -> Term:
    return _value(_with_series(*_reduced(x, tail)), x, _LN2)


def exp(x: Term) -> Term:
    return exp_of_sum(x, None)


def exp2(x: Term) -> Term:
    high, low = parts_of("ln 2", x)
    n, bits = rounded_product(x, 1)
    r, lost = product(fraction := x - n, high)
    return _value(_with_series(bits, r, fma(fraction, low, lost)), x, 1)


def _less_one(x: Term) -> Term:
    """expm1 within the normal limit, but for the sign of a zero."""
    n, r, t = _with_series(*_reduced(x))
    scale = times_power_of_two(x.like(1), n)
    return fma(scale, t, fma(scale, r, scale - 1))


def expm1(x: Term) -> Term:
    limit = _normal_limit(x)
    usual = copysign(_less_one(select(x < -limit, -limit, x)), x)
    return or_library(x > limit, usual, "expm1", x)


def sinh(x: Term) -> Term:
    grown = _less_one(abs(x))
    usual = copysign(0.5 * (grown + grown / (grown + 1)), x)
    return or_library(abs(x) > _normal_limit(x), usual, "sinh", x)


def cosh(x: Term) -> Term:
    grown = exp(abs(x))
    return or_library(abs(x) > _normal_limit(x), fma(grown, 0.5, 0.5 / grown), "cosh", x)


def tanh(x: Term) -> Term:
    grown = _less_one(at_most(2 * abs(x), 40))
    return copysign(grown / (grown + 2), x)

"""Trigonometric functions and their inverses."""

import math
from typing import NamedTuple

from .terms import (
    FLOAT,
    Term,
    at_most,
    copysign,
    fma,
    has_sign,
    or_library,
    ordered_sum,
    parts_of,
    plus_multiple,
    polynomial,
    product,
    rounded_product,
    select,
    sqrt,
)

_Sum = tuple[Term, Term]


class _Turn(NamedTuple):
    """An angle is so many quarters of a turn, and a rest that has this sine and cosine."""

    quarters: Term
    sine: _Sum
    cosine: _Sum


def _turn(x: Term) -> _Turn:
    """Of the size of x."""
    first, second, third = parts_of("pi / 2", x)
    n, quarters = rounded_product(abs(x), 2 / math.pi)
    step, step_lost = product(n, -second)
    r, lost = ordered_sum(fma(n, -first, abs(x)), step)
    tail, square, half = fma(n, -third, lost + step_lost), r * r, r * -0.5
    level = fma(half, r, 1)
    sine = fma(r * square, polynomial("sin", square), tail * level)
    rest = fma(-r, tail, fma(half, r, 1 - level))
    return _Turn(
        quarters, (r, sine), (level, fma(square * square, polynomial("cos", square), rest))
    )


def _for_any_angle(usual: Term, name: str, x: Term) -> Term:
    """Three parts of π / 2 are too few for a greater one."""
    return or_library(abs(x) > 2.0 ** (17 if x.type == FLOAT else 40), usual, name, x)


def _with_sign_flipped(x: Term, bits: Term) -> Term:
    """If the highest of the bits is set."""
    return (x.view ^ bits & 1 << x.format.bits - 1).view


def _sine(turn: _Turn, quarters: Term) -> Term:
    sine, cosine = (high + low for high, low in (turn.sine, turn.cosine))
    size = select((quarters & 1).equals(0), sine, cosine)
    return _with_sign_flipped(size, quarters << size.format.bits - 2)


def sin(x: Term) -> Term:
    turn = _turn(x)
    return _for_any_angle(_with_sign_flipped(_sine(turn, turn.quarters), x.view), "sin", x)


def cos(x: Term) -> Term:
    turn = _turn(x)
    return _for_any_angle(_sine(turn, turn.quarters + 1), "cos", x)


def tan(x: Term) -> Term:
    turn = _turn(x)
    is_even = (turn.quarters & 1).equals(0)
    pairs = list(zip(ordered_sum(*turn.sine), ordered_sum(*turn.cosine), strict=True))
    above, above_low = (select(is_even, sine, cosine) for sine, cosine in pairs)
    below, below_low = (select(is_even, cosine, sine) for sine, cosine in pairs)
    inverse = 1 / below
    rough = above * inverse
    size = fma(fma(-rough, below, above) + fma(-rough, below_low, above_low), inverse, rough)
    signs = x.view ^ turn.quarters << x.format.bits - 1
    return _for_any_angle(_with_sign_flipped(size, signs), "tan", x)


def _from_eighths(eighths: Term, high: Term, low: Term) -> Term:
    high, low = plus_multiple(high, low, eighths, "short pi / 4")
    return high + low


def _arcsine(x: Term) -> tuple[Term, Term, Term]:
    """Whether x is near ±1, and as a sum asin |x| if not, or else half of acos |x|."""
    is_near_one = abs(x) > 0.5
    square = select(is_near_one, fma(abs(x), -0.5, 0.5), x * x)
    root = sqrt(square)
    # Subtracting the bits gives a reciprocal to within an eighth, and a finite one of zero.
    inverse = (x.like(0.5).view + x.like(1).view - root.view).view
    s = select(is_near_one, root, abs(x))
    tail = select(is_near_one, fma(-root, root, square) * inverse, 0)
    return is_near_one, s, fma(s * square, polynomial("asin", square), tail)


def asin(x: Term) -> Term:
    is_near_one, high, low = _arcsine(x)
    factor, eighths = select(is_near_one, x.like(-2), 1), select(is_near_one, x.like(2), 0)
    return copysign(_from_eighths(eighths, high * factor, low * factor), x)


def acos(x: Term) -> Term:
    is_near_one, high, low = _arcsine(x)
    factor = _with_sign_flipped(select(is_near_one, x.like(2), -1), x.view)
    eighths = select(is_near_one, 2 - factor, 2)
    return _from_eighths(eighths, high * factor, low * factor)


def _angle(rise: Term, run: Term, is_left: Term | None = None) -> Term:
    """Of two sizes, from the nearest axis or diagonal."""
    is_steep = rise > run
    less, more = select(is_steep, run, rise), select(is_steep, rise, run)
    is_diagonal = less + less > more
    above, below = select(is_diagonal, less - more, less), select(is_diagonal, less + more, more)
    eighths = select(is_diagonal, rise.like(1), select(is_steep, rise.like(2), 0))
    if is_left:
        eighths, is_steep = select(is_left, 4 - eighths, eighths), is_steep ^ is_left
    above, inverse = select(is_steep, -above, above), 1 / below
    t = above * inverse
    square, tail = t * t, fma(-t, below, above) * inverse
    rest = fma(t * square, polynomial("atan", square), fma(-square, tail, tail))
    return _from_eighths(eighths, t, rest)


def atan(x: Term) -> Term:
    return copysign(_angle(at_most(abs(x), 2.0**60), x.like(1)), x)


def atan2(y: Term, x: Term) -> Term:
    total, limit = abs(y) + abs(x), 2.0 ** (x.format.greatest_exponent // 2)
    run = select(total.equals(0), 1, abs(x))
    is_usual = (total < limit) & (total > 1 / limit) | total.equals(0)
    return or_library(~is_usual, copysign(_angle(abs(y), run, has_sign(x)), y), "atan2", y, x)

"""A power, as exp(y log x). The logarithm needs about a dozen more bits than the result."""

import math

from .exponential import fine_exp_of_sum, times_power_of_two
from .logarithmic import quotient, split
from .terms import (
    DOUBLE,
    FLOAT,
    Term,
    at_most,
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
    rounded_product,
    select,
)


def _of_floats(x: Term, y: Term) -> Term:
    k, f, _ = split(x.apply("fpext", type_=DOUBLE))
    s = f / (f + 2)
    exponent = y.apply("fpext", type_=DOUBLE) * fma(s, polynomial("rough log2", s * s), k)
    exponent = at_most(select(exponent < -200, -200, exponent), 200)
    whole, n = rounded_product(exponent, 1)
    fraction = fma(exponent - whole, polynomial("rough exp2", exponent - whole), 1)
    return times_power_of_two(fraction, n).apply("fptrunc", type_=FLOAT)


def _of_doubles(x: Term, y: Term) -> Term:
    """The term 2s³ / 3 of the logarithm's series is kept as a sum too."""
    k, f, _ = split(x)
    s, remainder = quotient(f)
    first, second = parts_of("2 / 3", x)
    square, square_lost = product(s, s)
    cube, cube_lost = product(s, square)
    term, lost = product(cube, first)
    lost = fma(fma(s, square_lost, cube_lost), first, fma(cube, second, lost))
    lost = fma(fma(-s, remainder, remainder), fma(square, square, square) + 1, lost)
    high, low = ordered_sum(s + s, term)
    low = fma(cube * square, polynomial("fine log", square), low + lost)
    high, low = ordered_sum(*plus_multiple(high, low, k, "short ln 2"))
    exponent, lost = product(high, y)
    return fine_exp_of_sum(exponent, fma(low, y, lost))


def _is_whole(x: Term) -> Term:
    return x.apply("llvm.trunc").equals(x)


def pow(x: Term, y: Term) -> Term:
    usual = (_of_floats if x.type == FLOAT else _of_doubles)(abs(x), y)
    size = select(x.equals(0), select(y > 0, 0, select(y < 0, x.like(math.inf), 1)), usual)
    signed = select(_is_whole(y * 0.5) | ~_is_whole(y), size, copysign(size, x))
    signed = select((x < 0) & ~_is_whole(y), math.nan, signed)
    is_finite = abs(y) < math.inf
    is_plain = (is_positive_normal(abs(x)) | x.equals(0)) & is_finite
    rare = or_library(~is_plain, signed, "pow", x, y)
    return rarely(~(is_positive_normal(x) & is_finite), rare, usual)

"""The error function and its complement."""

from .exponential import exp_of_sum
from .terms import FLOAT, Term, at_most, copysign, fma, polynomial, product, rarely, select


def _near_zero(x: Term) -> Term:
    """erf, up to a size of 1."""
    return fma(x, polynomial("erf", x * x), x)


def _tail(size: Term) -> Term:
    """erfc from 0.5 on, where it is exp(-x²) / x times a function that changes slowly."""
    square, lost = product(size, -size)
    slow = polynomial("erfc", (size - 2) / (size + 2))
    return exp_of_sum(square, lost) * (fma(slow, 0.5, 0.5) / (size + 0.5))


def erf(x: Term) -> Term:
    far = copysign(1 - _tail(at_most(abs(x), 6)), x)
    return rarely(abs(x) > 1, far, _near_zero(x))


def erfc(x: Term) -> Term:
    tail = _tail(at_most(abs(x), 10.5 if x.type == FLOAT else 27.5))
    return rarely(abs(x) > 0.5, select(x < 0, 2 - tail, tail), 1 - _near_zero(x))

"""Proves that two accesses can touch the same byte only if one thread makes both.

Suppose that they do touch it. The difference of their addresses is then a sum of the differences of
atoms, as a number is a sum of digits. A digit must be 0 if the lower ones cannot make up for it and
the higher ones are all multiples of something larger. The atoms that are thereby equal have to
include the threads' indices.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .intervals import Interval
from .linear_forms import Atom, Bounds, Form, scaled, total


class Span(NamedTuple):
    """The bytes that one access touches."""

    start: Form
    size: int
    bounds: Bounds


class _Digit(NamedTuple):
    weight: int
    values: Interval
    atom: Atom | None  # if the digit is 0 only where this is the same in both threads


def _digits(a: Span, b: Span, equal: set[Atom]) -> list[_Digit]:
    first, second, digits = dict(a.start.terms), dict(b.start.terms), []
    for atom in first | second:
        own, other = a.bounds.of_atom(atom), b.bounds.of_atom(atom)
        c, d = first.get(atom, 0), second.get(atom, 0)
        if c != d:
            digits += [_Digit(c, own, None), _Digit(-d, other, None)]
        elif not (atom.is_uniform or atom in equal):
            digits.append(_Digit(c, (own[0] - other[1], own[1] - other[0]), atom))
    positive = (
        _Digit(abs(weight), scaled(values, 1 if weight > 0 else -1), atom)
        for weight, values, atom in digits
        if weight
    )
    return sorted(positive, key=lambda digit: digit.weight)


def _multiples(interval: Interval, of: int) -> Interval:
    """The first and the last of those in the interval. 0 is the only multiple of 0."""
    low, high = interval
    if not of:
        return (0, 0) if low <= 0 <= high else (1, 0)
    return -(-low // of) * of, high // of * of


def _equal_atoms(a: Span, b: Span, equal: set[Atom]) -> set[Atom] | None:
    """Those that are the same in both threads if the spans meet, or None if they cannot."""
    digits, found = _digits(a, b, equal), set()
    gap = a.start.constant - b.start.constant
    lower = gap - (b.size - 1), gap + a.size - 1
    for place, digit in enumerate(digits):
        below, lower = lower, total([lower, scaled(digit.values, digit.weight)])
        first, last = _multiples(lower, math.gcd(*(each.weight for each in digits[place + 1 :])))
        if first > last:
            return None
        if first == last:  # the digits so far add up to just that
            least, most = _multiples(scaled(below, -1, first), digit.weight)
            if least > most:
                return None
            if least == most == 0 and digit.atom:
                found.add(digit.atom)
    return found if digits or lower[0] <= 0 <= lower[1] else None


def is_same_thread(a: Span, b: Span, indices: Sequence[Atom]) -> bool:
    """Whether any two threads whose spans meet agree in these indices."""
    atoms = a.bounds.atoms
    known = [*indices, *(each for rest in atoms.remainders for each in (rest, rest.quotient))]
    equal = {
        atom
        for atom in filter(None, known)
        if atom.is_uniform or len({*a.bounds.of_atom(atom), *b.bounds.of_atom(atom)}) == 1
    }
    equations = [(a, b)]
    count = -1
    while count < len(equal) and not equal.issuperset(indices):
        count = len(equal)
        # A quotient and a remainder that are both the same make their dividend so.
        dividends = [r.dividend for r in atoms.remainders if r in equal and r.quotient in equal]
        implied = [(Span(x, 1, a.bounds), Span(x, 1, b.bounds)) for x in filter(None, dividends)]
        for pair in equations + implied:
            in_digits = [each._replace(start=atoms.in_digits(each.start)) for each in pair]
            for first, second in (pair, in_digits):
                if (found := _equal_atoms(first, second, equal)) is None:
                    return True
                equal |= found
    return equal.issuperset(indices)

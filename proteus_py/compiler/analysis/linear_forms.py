"""Exact sums of integers with constant coefficients, and their bounds. `thread_forms.py` writes a
kernel's values so."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from . import intervals
from .intervals import Interval

ANYTHING = intervals.whole(80)


@dataclass(frozen=True, eq=False)
class Atom:
    """An integer that is not taken apart."""

    number: int  # later atoms have higher ones
    bounds: Interval = ANYTHING
    is_uniform: bool = False  # it is the same in all threads, at all times
    dividend: "Form | None" = None  # then it is the quotient, rounded down, or the remainder
    divisor: int = 0
    quotient: "Atom | None" = None  # of a remainder


class Form(NamedTuple):
    terms: tuple[tuple[Atom, int], ...] = ()  # in the order of the atoms, with no coefficient of 0
    constant: int = 0

    @staticmethod
    def of(atom: Atom) -> "Form":
        return Form(((atom, 1),))

    def plus(self, other: "Form", times: int = 1) -> "Form":
        sums = dict(self.terms)
        for atom, coefficient in other.terms:
            sums[atom] = sums.get(atom, 0) + coefficient * times
        terms = sorted((term for term in sums.items() if term[1]), key=lambda term: term[0].number)
        return Form(tuple(terms), self.constant + other.constant * times)

    def times(self, factor: int) -> "Form":
        return Form().plus(self, factor)

    def primitive(self) -> tuple["Form", int]:
        """Its terms, divided by their common factor, and that factor."""
        factor = math.gcd(*(c for _, c in self.terms)) * (1 if self.terms[0][1] > 0 else -1)
        return Form(tuple((atom, c // factor) for atom, c in self.terms)), factor


class Atoms:
    """Makes one atom for each integer."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Atom] = {}
        self.remainders: list[Atom] = []

    def named(self, name: Hashable, bounds: Interval, is_uniform: bool = False) -> Atom:
        return self._made.setdefault(name, Atom(len(self._made), bounds, is_uniform))

    def quotient(self, dividend: Form, divisor: int) -> Form:
        """Rounded down, by a positive divisor."""
        if divisor == 1 or not dividend.terms:
            return Form(dividend.terms, dividend.constant // divisor)
        if (dividend, divisor) in self._made:
            return Form.of(self._made[dividend, divisor])
        # x / 12 is (x / 4) / 3, as which it shares its digits with x / 4.
        for each in self.remainders:
            if each.quotient and each.dividend == dividend and divisor % each.divisor == 0:
                return self.quotient(Form.of(each.quotient), divisor // each.divisor)
        is_uniform, count = all(atom.is_uniform for atom, _ in dividend.terms), len(self._made)
        made = self._made[dividend, divisor] = Atom(count, ANYTHING, is_uniform, dividend, divisor)
        rest = Atom(count + 1, (0, divisor - 1), is_uniform, dividend, divisor, made)
        self._made[made] = rest
        self.remainders.append(rest)
        return Form.of(made)

    def in_digits(self, form: Form) -> Form:
        """Where it has both a dividend and its quotient, the remainder takes the dividend's place.
        So `x - 10 * (x / 10)` becomes one atom, between 0 and 9."""
        for number, rest in enumerate(self.remainders):
            assert rest.dividend
            assert rest.quotient
            terms, (lead, lead_coefficient) = dict(form.terms), rest.dividend.terms[-1]
            times = terms.get(lead, 0) // lead_coefficient
            if not times or any(terms.get(a) != c * times for a, c in rest.dividend.terms):
                continue
            later = (r for r in self.remainders[number:] if r.dividend == Form.of(rest.quotient))
            if rest.quotient in terms or any(each.quotient in terms for each in later):
                digits = Form.of(rest).plus(Form.of(rest.quotient), rest.divisor)
                form = form.plus(rest.dividend, -times).plus(digits, times)
        return form


def scaled(interval: Interval, factor: int, shift: int = 0) -> Interval:
    low, high = sorted(end * factor + shift for end in interval)
    return low, high


def total(parts: Iterable[Interval]) -> Interval:
    lows, highs = zip((0, 0), *parts, strict=True)
    return sum(lows), sum(highs)


class Bounds:
    """What is known of forms at one place. In code that never runs, an answer means nothing."""

    def __init__(self, atoms: Atoms, known: Mapping[Form, Interval] | None = None) -> None:
        self.atoms, self._known = atoms, dict(known or {})
        self._of_atoms: dict[Atom, Interval] = {}

    def copy(self) -> "Bounds":
        return Bounds(self.atoms, self._known)

    def learn(self, form: Form, interval: Interval) -> None:
        self._of_atoms.clear()
        for each in {form, self.atoms.in_digits(form)} if form.terms else ():
            primitive, factor = each.primitive()
            low, high = scaled(interval, 1 if factor > 0 else -1)
            shift, factor = each.constant * (1 if factor > 0 else -1), abs(factor)
            learned = -((shift - low) // factor), (high - shift) // factor
            self._known[primitive] = _met([self._known.get(primitive, ANYTHING), learned])

    def of_atom(self, atom: Atom) -> Interval:
        if atom in self._of_atoms:
            return self._of_atoms[atom]
        found = [atom.bounds, self._known.get(Form.of(atom), ANYTHING)]
        if atom.dividend and not atom.quotient:
            low, high = self._as_written(atom.dividend)
            found.append((low // atom.divisor, high // atom.divisor))
        return self._of_atoms.setdefault(atom, _met(found))

    def _as_written(self, form: Form) -> Interval:
        if not form.terms:
            return form.constant, form.constant
        primitive, factor = form.primitive()
        summed = total(scaled(self.of_atom(atom), c) for atom, c in primitive.terms)
        return scaled(_met([summed, self._known.get(primitive, summed)]), factor, form.constant)

    def of(self, form: Form) -> Interval:
        return _met([self._as_written(each) for each in {form, self.atoms.in_digits(form)}])


def _met(several: Sequence[Interval]) -> Interval:
    """Intervals with nothing in common are those of code that never runs."""
    low, high = max(each[0] for each in several), min(each[1] for each in several)
    return low, max(low, high)

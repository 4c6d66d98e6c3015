"""What a reducer is inside a loop. This is kernel code, which plain Python can run too.

A state is a tuple of NumPy numbers. A thread keeps one for each of its lanes, in local arrays
that become registers on a GPU. Each class has an associative `combine` of two states.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import proteus_py as pj

from .integers import unsigned

State = Any


@dataclass(frozen=True)
class Accumulator:
    fields: Any  # for each item of the state, an array over the lanes
    lane: Any  # a 0-d array

    @staticmethod
    def combine(a: State, b: State) -> State:
        raise NotImplementedError

    def read(self, lane: int) -> State:
        state: State = ()
        for field in self.fields:
            state += (field[unsigned(lane)],)
        return state

    def write(self, lane: int, state: State) -> None:
        for field, item in zip(self.fields, state, strict=True):
            field[unsigned(lane)] = item

    def take(self, state: State) -> None:
        self.write(self.lane[()], self.combine(self.read(self.lane[()]), state))

    def typed(self, value: Any) -> Any:
        dtype = self.fields[0].dtype
        if not isinstance(value, (int, float, complex, np.generic)):
            pj.refuse("a reducer takes one number at a time", "loop over the elements")
        if dtype.kind != "c" and isinstance(value, (complex, np.complexfloating)):
            pj.refuse("a reducer of real numbers was given a complex one", "start it from 0j")
        if dtype.kind in ("b", "i", "u") and not isinstance(value, (int, np.integer, np.bool_)):
            pj.refuse("a reducer of integers was given a float", "start it from a float, as 0.0")
        return dtype.type(value)

    def get(self) -> None:
        pj.refuse("a reducer has no result until its loop is over", "call get() after the loop")

    def _lacks(self, *arguments: Any) -> None:
        pj.refuse(
            "this reducer cannot do that in a loop",
            "a ReduceSum has add(), a ReduceMin has min(), a ReduceMinLoc has minloc(), and so on",
        )

    get_loc = get
    if not TYPE_CHECKING:  # each kind replaces one of these
        add = min = max = minloc = maxloc = or_ = and_ = xor = reset = _lacks


class Sum(Accumulator):
    @staticmethod
    def combine(a: State, b: State) -> State:
        return (a[0] + b[0],)

    def add(self, value: Any) -> None:
        self.take((self.typed(value),))


class _Extreme(Accumulator):
    seeks_least = False

    def typed(self, value: Any) -> Any:
        """An integer beyond the type's range may only lose, as the neutral value does."""
        dtype = self.fields[0].dtype
        if dtype.kind in ("i", "u") and isinstance(value, (int, np.integer)):
            low, high = dtype.type(np.iinfo(dtype).min), dtype.type(np.iinfo(dtype).max)
            if value < low if self.seeks_least else value > high:
                raise OverflowError("an integer is out of range for the type of its reducer")
            return low if value < low else high if value > high else dtype.type(value)
        return Accumulator.typed(self, value)


class Min(_Extreme):
    seeks_least = True

    @staticmethod
    def combine(a: State, b: State) -> State:
        return (b[0] if b[0] < a[0] else a[0],)

    def min(self, value: Any) -> None:
        self.take((self.typed(value),))


class Max(_Extreme):
    @staticmethod
    def combine(a: State, b: State) -> State:
        return (b[0] if b[0] > a[0] else a[0],)

    def max(self, value: Any) -> None:
        self.take((self.typed(value),))


class BitOr(Accumulator):
    @staticmethod
    def combine(a: State, b: State) -> State:
        return (a[0] | b[0],)

    def or_(self, value: Any) -> None:
        self.take((self.typed(value),))


class BitAnd(Accumulator):
    @staticmethod
    def combine(a: State, b: State) -> State:
        return (a[0] & b[0],)

    def and_(self, value: Any) -> None:
        self.take((self.typed(value),))


class BitXor(Accumulator):
    @staticmethod
    def combine(a: State, b: State) -> State:
        return (a[0] ^ b[0],)

    def xor(self, value: Any) -> None:
        self.take((self.typed(value),))


class _Located(_Extreme):
    """Among equal values the lowest location wins, so that the order of work does not show."""

    def take_at(self, value: Any, location: Any) -> None:
        state: State = (self.typed(value),)
        for index in location if isinstance(location, tuple) else (location,):
            if not isinstance(index, (int, np.integer)):
                pj.refuse("a location is made of integers", "pass the loop's index")
            state += (np.int64(index),)
        if len(state) != len(self.fields):
            pj.refuse(
                "this location has another number of indices than the reducer's first",
                "for two indices, start the reducer from the location (-1, -1)",
            )
        self.take(state)


class MinLoc(_Located):
    seeks_least = True

    @staticmethod
    def combine(a: State, b: State) -> State:
        return b if (b[0] < a[0]) | (b[0] == a[0]) & (b[1:] < a[1:]) else a

    def minloc(self, value: Any, location: Any) -> None:
        self.take_at(value, location)


class MaxLoc(_Located):
    @staticmethod
    def combine(a: State, b: State) -> State:
        return b if (b[0] > a[0]) | (b[0] == a[0]) & (b[1:] < a[1:]) else a

    def maxloc(self, value: Any, location: Any) -> None:
        self.take_at(value, location)


DIGIT_BITS = 26  # so a float64 spans three digits, and an int64 can hold the sum of 2**37


def _lowered(digits: State, places: Any) -> State:
    first, second, third, fourth = digits
    zero = np.int64(0)
    if places & 1:
        first, second, third, fourth = zero, first, second, third
    if places & 2:
        first, second, third, fourth = zero, zero, first, second
    return (zero, zero, zero, zero) if places > 3 else (first, second, third, fourth)


class DigitSum(Accumulator):
    """A sum that is the same in any order.

    Terms are cut into digits at fixed binary places, and the digits of each place are summed as
    integers, with no carry. Only the four highest places are kept, and which those are depends on
    nothing but the largest term. A state is the sum of the terms that are not finite, the highest
    place, and the four sums.
    """

    @staticmethod
    def combine(a: State, b: State) -> State:
        place = max(a[1], b[1])
        x, y = _lowered(a[2:], place - a[1]), _lowered(b[2:], place - b[1])
        return (a[0] + b[0], place, x[0] + y[0], x[1] + y[1], x[2] + y[2], x[3] + y[3])

    def add(self, value: Any) -> None:
        term = self.typed(value)
        bits, mask = np.float64(term).view(np.int64), (1 << DIGIT_BITS) - 1
        exponent = bits >> 52 & 0x7FF
        significand = bits & (1 << 52) - 1 | np.int64(exponent > 0) << 52
        place, shift = divmod(np.uint32(exponent if exponent else np.int64(1)), DIGIT_BITS)
        high, sign = significand >> DIGIT_BITS - shift, bits >> 63 | 1
        low = (significand & mask) << shift & mask
        digits = (sign * (high >> DIGIT_BITS), sign * (high & mask), sign * low, np.int64(0))
        self.take((term if exponent == 0x7FF else self.typed(0), np.int64(place), *digits))

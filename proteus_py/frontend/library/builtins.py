"""Python's built-in functions over sequences."""

import math
from typing import Any

import numpy as np

from ..language import fma
from . import checked, replaces
from .compiling import multiply_add, refuse


@replaces(sum)
@checked
def sum_(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@replaces(math.prod)
@checked
def prod(items: Any, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@replaces(any)
def any_(items: Any) -> Any:
    for item in items:
        if item:
            return True
    return False


@replaces(all)
def all_(items: Any) -> Any:
    for item in items:
        if not item:
            return False
    return True


@replaces(divmod)
@checked
def divmod_(a: Any, b: Any) -> Any:
    return a // b, a % b


@replaces(pow)
@checked
def pow_(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is not None:
        refuse("pow() in a kernel takes no modulus", "square and multiply in a loop, with `%`")
    return base**exp


@replaces(float.is_integer)
def is_integer(number: Any) -> Any:
    return math.isfinite(number) and bool(number == np.floor(number))


def extreme(items: Any, is_better: Any, key: Any) -> Any:
    """For min() and max() of one sequence."""
    if len(items) == 0:
        raise ValueError("min() and max() need at least one item")
    best = items[0]
    best_rank = best if key is None else key(best)
    for item in items[1:]:
        rank = item if key is None else key(item)
        if is_better(rank, best_rank):
            best, best_rank = item, rank
    return best


def round_to_digits(number: Any, digits: Any) -> Any:
    """NumPy scales, rounds and scales back. Python rounds the exact value."""
    if isinstance(number, int):
        return _round_int(int(number), int(digits))
    scale = 1.0
    for _ in range(min(abs(int(digits)), 309)):  # pow() need not be exact, even where it could
        scale *= 10.0
    if isinstance(number, np.integer):
        return number if digits >= 0 else type(number)(np.rint(number / scale) * scale)
    scaled = number * scale if digits >= 0 else number / scale
    whole = np.rint(scaled)
    if not isinstance(number, np.generic):
        if abs(scaled) >= 2.0**53:
            return number
        lost = fma(number, scale, -scaled) if digits >= 0 else fma(-scaled, scale, number)
        if lost != 0 and abs(scaled - whole) == 0.5:  # it only looks like a tie
            whole = np.ceil(scaled) if lost > 0 else np.floor(scaled)
    rounded = whole / scale if digits >= 0 else whole * scale
    return type(number)(rounded) if math.isfinite(rounded) else number


def _round_int(number: Any, digits: Any) -> Any:
    if digits == -19 and not -5 * 10**18 <= number <= 5 * 10**18:
        raise OverflowError("an integer is out of range for int")
    if digits >= 0 or digits < -18:
        return number if digits >= 0 else 0
    unit = 1
    for _ in range(-digits):
        unit *= 10
    count, rest = divmod(number, unit)
    goes_up = 2 * rest > unit or (2 * rest == unit and count % 2 == 1)
    return multiply_add(count + goes_up, unit, 0)

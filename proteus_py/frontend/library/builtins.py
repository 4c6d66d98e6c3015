"""Python's built-in functions over sequences."""

import math
from typing import Any

import numpy as np

from . import replaces


@replaces(sum)
def sum_(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@replaces(math.prod)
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
def divmod_(a: Any, b: Any) -> Any:
    return a // b, a % b


@replaces(pow)
def pow_(base: Any, exp: Any) -> Any:
    return base**exp


def extreme(items: Any, is_better: Any, key: Any) -> Any:
    """For min() and max() of one sequence."""
    if len(items) == 0:
        raise ValueError("min() and max() need at least one item")
    best = items[0]
    for item in items[1:]:
        if is_better(item, best) if key is None else is_better(key(item), key(best)):
            best = item
    return best


def round_to_digits(number: Any, digits: Any) -> Any:
    """By scaling, as NumPy does."""
    scale = 10.0 ** abs(int(digits))
    if isinstance(number, (int, np.integer)):
        return number if digits >= 0 else type(number)(np.rint(number / scale) * scale)
    rounded = np.rint(number * scale) / scale if digits >= 0 else np.rint(number / scale) * scale
    return type(number)(rounded) if math.isfinite(rounded) else number

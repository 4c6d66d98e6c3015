"""Lowers `min` and `max` around conversions of floats, as in `min(max(int(x), 0), n)`.

Python's int holds any finite float. Ours saturates, and that shows only if the saturated number is
the one that comes out of the clamp. So the clamp's result is checked, not each conversion.
"""

import ast
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..emission.conversions import SUFFIXES, convert, real_operand
from ..emission.emitter import Emitter
from ..emission.flow import Condition, both, either
from ..emission.print_and_fail import fail_if
from ..model.types import INT, Scalar, options_of
from ..model.values import Value, known
from .overflow import NO_INTEGER, beyond, fits_always

# The functions that make an int of a float, each with the rounding that it does first.
CONVERSIONS: dict[Callable[..., Any], np.ufunc | None] = {
    int: None, math.trunc: None, math.floor: np.floor, math.ceil: np.ceil, round: np.rint
}  # fmt: skip


class Saturated(NamedTuple):
    value: Value
    is_low: Condition = False  # the true number is less than any int
    is_high: Condition = False
    is_undefined: Condition = False  # it comes from a NaN or an infinity, which no clamp hides


def is_conversion(function: object) -> bool:
    return any(function is each for each in CONVERSIONS)


def is_extreme(function: object) -> bool:
    return function is min or function is max


def may_clamp(node: ast.Call) -> bool:
    """Whether it is written as a clamp is. What the name stands for is found out later."""
    is_plain = not node.keywords and not any(isinstance(a, ast.Starred) for a in node.args)
    return isinstance(node.func, ast.Name) and len(node.args) > 1 and is_plain


def exact(e: Emitter, number: Saturated) -> Value:
    is_beyond = either(e, number.is_low, number.is_high)
    fail_if(e, either(e, is_beyond, number.is_undefined), NO_INTEGER.format(INT))
    return number.value


def converted(e: Emitter, function: Any, number: Value) -> Saturated:
    if not (isinstance(type_ := number.type, Scalar) and type_.kind == "f" and e.is_checked):
        return Saturated(e.call(function, number))
    if rounding := CONVERSIONS[function]:
        number = e.call(rounding, number)
    x = real_operand(e, number, type_)
    size = e.external(f"llvm.fabs.{SUFFIXES[x.type]}", x.type, x)
    is_undefined = e.ir.fcmp_unordered("==", size, x.type(math.inf))
    return Saturated(convert(e, number, INT), *beyond(e, x, INT), is_undefined)


def extreme(e: Emitter, callee: Value, numbers: Sequence[Saturated]) -> Saturated:
    """Only an int can stand against a saturated number: a float or a uint64 may lie beyond it."""
    if not all(options_of(each.value.type) and fits_always(each.value, INT) for each in numbers):
        numbers = [Saturated(exact(e, each)) for each in numbers]
    values, *conditions = zip(*numbers, strict=True)
    some, every = functools.partial(either, e), functools.partial(both, e)
    joins = (some, every, some) if known(callee) is min else (every, some, some)
    result = e.unit.call(e, callee, values, {})
    return Saturated(result, *map(functools.reduce, joins, conditions))

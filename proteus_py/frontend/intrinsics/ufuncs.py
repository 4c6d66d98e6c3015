"""NumPy's universal functions, applied to numbers. NumPy itself is asked for the types."""

import functools
import math
from typing import Any

import numpy as np

from ..emission.conversions import convert, type_of
from ..emission.emitter import Emitter
from ..emission.flow import for_each_type, truth
from ..library import builtins, integers, scalars
from ..model.types import BF16, BOOL, BOOL_, F16, F32, INT, Scalar, promote, scalar_of
from ..model.values import Value, boolean, is_sequence, items_of, make_tuple, static
from ..operations.arithmetic import binary, unary
from ..operations.comparisons import compare
from ..operations.overflow import require_fit
from ..refusal import Refusal
from .builtins import absolute
from .mathematics import ON_COMPLEXES, ON_REALS, Build, power, routine
from .registry import lowers

_OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//",
    "remainder": "%", "power": "**", "float_power": "**", "left_shift": "<<", "right_shift": ">>",
    "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
}  # fmt: skip
_COMPARISONS = {
    "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">",
    "greater_equal": ">=",
}  # fmt: skip
_LOGICAL = {"logical_and": "&", "logical_or": "|", "logical_xor": "^"}
_IN_C = {"deg2rad": "radians", "rad2deg": "degrees"} | {
    f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
}


def _operator(symbol: str) -> Build:
    return lambda e, a, b: binary(e, symbol, a, b)


def _unchanged(e: Emitter, x: Value) -> Value:
    return x


# These take floats of 16 bits as they are. The rest compute in float32, as NumPy does.
_ON_ANY: dict[str, Build] = {
    **{name: _operator(symbol) for name, symbol in _OPERATORS.items()},
    **{n: routine(getattr(scalars, n)) for n in ("minimum", "maximum", "fmin", "fmax")},
    "negative": lambda e, x: unary(e, "-", x),
    "invert": lambda e, x: unary(e, "~", x),
    "square": lambda e, x: binary(e, "*", x, x),
    "positive": _unchanged,
    "absolute": absolute,
    "reciprocal": routine(scalars.reciprocal),
    "divmod": routine(builtins.divmod_),
    "nextafter": ON_REALS["nextafter"],
    "spacing": ON_REALS["spacing"],
}
_ON_INTEGERS: dict[str, Build] = {
    **dict.fromkeys(("floor", "ceil", "trunc", "conjugate"), _unchanged),
    "isnan": lambda e, x: static(False),
    "isinf": lambda e, x: static(False),
    "isfinite": lambda e, x: static(True),
    "sign": routine(scalars.sign),
    "fmod": routine(scalars.truncated_remainder),
    "gcd": routine(math.gcd),
    "lcm": routine(integers.wrapping_lcm),
}
_BY_KIND: dict[str, dict[str, Build]] = {
    **dict.fromkeys("biu", _ON_INTEGERS),
    "f": ON_REALS | {"sign": routine(scalars.sign), "conjugate": _unchanged},
    "c": ON_COMPLEXES,
}


def _loop(ufunc: np.ufunc, given: list[Scalar]) -> list[Scalar]:
    """The types of the inputs and then the outputs, as NumPy would choose them."""
    # NumPy's own loops know no bfloat16, so float16 stands for it, or else what it becomes.
    common = functools.reduce(promote, given[:1] if ufunc is np.ldexp else given)
    stand_in = {BF16: F16 if common is BF16 else F32}
    asked: list[Any] = [
        t.python_type if t.weak and t is not BOOL else stand_in.get(t, t).dtype for t in given
    ]
    try:
        found = list(map(scalar_of, ufunc.resolve_dtypes((*asked, *[None] * ufunc.nout))))
    except TypeError:
        found = [None]
    if None in found:
        raise Refusal(
            f"numpy.{ufunc.__name__} is not defined for {' and '.join(map(str, given))}",
            "convert to a type that it takes",
        )
    types = [BF16 if t is F16 and common is BF16 else t for t in found if t]
    return [types[0], given[1], types[2]] if ufunc is np.ldexp else types  # cuts no exponent short


def _apply(ufunc: np.ufunc, e: Emitter, *numbers: Value) -> Value:
    name, types = ufunc.__name__, _loop(ufunc, list(map(type_of, numbers)))
    operands = []
    for number, type_ in zip(numbers, types, strict=False):
        require_fit(e, number, type_)
        operand = convert(e, number, type_)
        is_widened = type_ in (F16, BF16) and name not in _ON_ANY
        operands.append(convert(e, operand, F32) if is_widened else operand)
    if name.endswith("power"):
        result = power(e, operands[0], operands[1], numbers[1])
    else:
        result = (_ON_ANY.get(name) or _BY_KIND[types[0].kind][_IN_C.get(name, name)])(e, *operands)
    if is_sequence(result):
        pairs = zip(items_of(result), types[ufunc.nin :], strict=True)
        return make_tuple(convert(e, item, type_) for item, type_ in pairs)
    return convert(e, result, types[-1])


def _compare(symbol: str, e: Emitter, a: Value, b: Value) -> Value:
    return convert(e, compare(e, symbol, a, b), BOOL_)


def _logical(symbol: str, e: Emitter, *numbers: Value) -> Value:
    a, b = (boolean(truth(e, number), weak=False) for number in (*numbers, static(True))[:2])
    return binary(e, symbol, a, b)


def _lower(ufunc: np.ufunc, build: Build) -> None:
    def lower(e: Emitter, *numbers: Value) -> Value:
        return for_each_type(e, functools.partial(build, e), *numbers)

    if ufunc.nin == 1:
        lowers(ufunc)(lambda e, x, /: lower(e, x))
    else:
        lowers(ufunc)(lambda e, x1, x2, /: lower(e, x1, x2))


for _name in {*_ON_ANY, *_ON_INTEGERS, *_IN_C, *ON_REALS}:
    if isinstance(_ufunc := vars(np).get(_name), np.ufunc):
        _lower(_ufunc, functools.partial(_apply, _ufunc))
for _name, _symbol in _COMPARISONS.items():
    _lower(getattr(np, _name), functools.partial(_compare, _symbol))
for _name, _symbol in (_LOGICAL | {"logical_not": "^"}).items():
    _lower(getattr(np, _name), functools.partial(_logical, _symbol))


@lowers(complex.conjugate)
def _conjugate(e: Emitter, number: Value, /) -> Value:
    """The method of every number. Unlike NumPy's function, it leaves a Python number weak."""

    def apply(settled: Value) -> Value:
        result, type_ = _apply(np.conjugate, e, settled), type_of(settled)
        return convert(e, result, INT if type_ is BOOL else type_) if type_.weak else result

    return for_each_type(e, apply, number)

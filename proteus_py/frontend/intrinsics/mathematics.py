"""The functions of `math` and NumPy that a target provides. The rest are in the library."""

import functools
import math
from collections.abc import Callable

import numpy as np

from .. import language
from ..arithmetic import binary, library_math, llvm_math
from ..convert import convert, real, real_operand, type_of
from ..emitter import Emitter
from ..flow import for_each_type
from ..refusal import Refusal
from ..types import F16, F32, FLOAT, INT, Scalar, promote, strong
from ..values import Operand, Value, boolean, static
from .registry import lowers

Build = Callable[..., Operand]  # of an Emitter and floats or doubles
Typing = Callable[[Scalar], Scalar]


def as_python(type_: Scalar) -> Scalar:
    """`math` gives Python floats, except that float32 code stays float32."""
    return F32 if type_.kind == "f" and type_.bits <= 32 else FLOAT


def as_numpy(type_: Scalar) -> Scalar:
    return type_ if type_.kind == "f" and not type_.weak else promote(strong(type_), F16)


def on_reals(e: Emitter, typing: Typing, build: Build, *numbers: Value) -> Value:
    def apply(*settled: Value) -> Value:
        common = functools.reduce(promote, map(type_of, settled))
        if common.kind == "c":
            raise Refusal(f"expected a real number, not {common}", "use a function of cmath")
        type_ = typing(common)
        result = build(e, *(real_operand(e, number, type_) for number in settled))
        return (
            boolean(result, typing is as_python)
            if str(result.type) == "i1"
            else real(e, result, type_)
        )

    return for_each_type(e, apply, *numbers)


def _exact(name: str) -> Build:
    return lambda e, *operands: llvm_math(e, name, *operands)


def _provided(name: str) -> Build:
    return lambda e, *operands: library_math(e, name, *operands)


def _size_is(symbol: str) -> Build:
    return lambda e, x: e.ir.fcmp_ordered(symbol, llvm_math(e, "fabs", x), x.type(math.inf))


# By the name in C.
BUILDS: dict[str, Build] = {
    **{
        name: _exact(name)
        for name in ("sqrt", "fabs", "copysign", "floor", "ceil", "trunc", "rint", "fma")
    },
    **{
        name: _provided(name)
        for name in (
            *(
                "sin",
                "cos",
                "tan",
                "asin",
                "acos",
                "atan",
                "sinh",
                "cosh",
                "tanh",
                "asinh",
                "acosh",
            ),
            *("atanh", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf"),
            *(
                "erfc",
                "tgamma",
                "lgamma",
                "atan2",
                "hypot",
                "pow",
                "fmod",
                "remainder",
                "nextafter",
            ),
        )
    },
    "isnan": lambda e, x: e.ir.fcmp_unordered("uno", x, x),
    "isinf": _size_is("=="),
    "isfinite": _size_is("<"),
}
_BINARY = ("copysign", "atan2", "hypot", "pow", "fmod", "remainder", "nextafter")
_IN_NUMPY = {
    name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh", "atan2")
}


def _lower(function: object, typing: Typing, name: str) -> None:
    build = BUILDS[name]
    if name in _BINARY:
        lowers(function)(lambda e, a, b, /: on_reals(e, typing, build, a, b))
    else:
        lowers(function)(lambda e, x, /: on_reals(e, typing, build, x))


def _round_with(name: str, e: Emitter, number: Value, /) -> Value:
    if type_of(number).is_integer:
        return convert(e, number, INT)
    return convert(e, on_reals(e, as_python, BUILDS[name], number), INT)


for _name in BUILDS.keys() - {"fma"}:
    if _name in ("floor", "ceil", "trunc"):
        lowers(getattr(math, _name))(functools.partial(_round_with, _name))
    elif _name != "rint":
        _lower(getattr(math, _name.replace("tgamma", "gamma")), as_python, _name)
    if _name not in ("erf", "erfc", "tgamma", "lgamma", "pow", "remainder"):
        _lower(getattr(np, _IN_NUMPY.get(_name, _name)), as_numpy, _name)


@lowers(math.log)
def _log(e: Emitter, x: Value, base: Value | None = None, /) -> Value:
    result = on_reals(e, as_python, BUILDS["log"], x)
    return binary(e, "/", result, _log(e, base)) if base else result


def _own_type(type_: Scalar) -> Scalar:
    return type_ if type_.kind == "f" else FLOAT


@lowers(language.fma)
def _fma(e: Emitter, a: Value, b: Value, c: Value) -> Value:
    return on_reals(e, _own_type, BUILDS["fma"], a, b, c)


@lowers(language.rsqrt)
def _rsqrt(e: Emitter, x: Value) -> Value:
    if e.options.fastmath:
        return on_reals(e, _own_type, _provided("rsqrt"), x)
    return binary(e, "/", static(1.0), on_reals(e, _own_type, BUILDS["sqrt"], x))

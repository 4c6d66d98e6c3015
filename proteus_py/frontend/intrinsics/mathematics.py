"""`math` and `cmath`. They give Python's numbers, except that float32 code stays float32."""

import cmath
import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

from .. import language
from ..emission.conversions import (
    complex_parts,
    convert,
    index_operand,
    real,
    real_operand,
    type_of,
)
from ..emission.emitter import Emitter
from ..emission.flow import for_each_type
from ..emission.joins import note_constant
from ..library import complexes, floats
from ..model.types import BF16, BOOL, C64, C128, COMPLEX, F16, F32, F64, FLOAT, INT, Scalar, promote
from ..model.values import Value, boolean, is_sequence, items_of, known, make_tuple, static, wrap
from ..operations.arithmetic import binary, library_math, llvm_math, make_complex
from ..operations.overflow import to_int
from ..refusal import Refusal
from .registry import lowers

# Of an Emitter and numbers of one type, which is float32, float64 or the complex of one.
Build = Callable[..., Value]

# By their names in C. The first have one right result; a math library provides the others.
_EXACT = "sqrt fabs copysign floor ceil trunc rint fma"
_PROVIDED = (
    "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 expm1 log log2 "
    "log10 log1p cbrt erf erfc tgamma lgamma hypot fmod remainder"
)
_WRITTEN = "frexp ldexp modf nextafter signbit spacing ulp degrees radians heaviside logaddexp"


def _instruction(emit: Callable[..., Any], name: str, e: Emitter, *numbers: Value) -> Value:
    return Value(numbers[0].type, (emit(e, name, *(number.first for number in numbers)),))


def routine(function: Callable[..., Any]) -> Build:
    return lambda e, *numbers: e.call(function, *numbers)


def _size_is(symbol: str, e: Emitter, x: Value) -> Value:
    size = llvm_math(e, "fabs", x.first)
    return boolean(e.ir.fcmp_ordered(symbol, size, size.type(math.inf)))


def _on_parts(function: Callable[..., Any], e: Emitter, z: Value) -> Value:
    result = e.call(function, *complex_parts(e, z))
    if not is_sequence(result):
        return result
    first, second = items_of(result)
    return make_complex(e, first, second, type_of(z))


ON_REALS: dict[str, Build] = {
    **{name: functools.partial(_instruction, llvm_math, name) for name in _EXACT.split()},
    **{name: functools.partial(_instruction, library_math, name) for name in _PROVIDED.split()},
    **{name: routine(getattr(floats, name)) for name in (*_WRITTEN.split(), "logaddexp2")},
    "isnan": lambda e, x: boolean(e.ir.fcmp_unordered("uno", x.first, x.first)),
    "isinf": functools.partial(_size_is, "=="),
    "isfinite": functools.partial(_size_is, "<"),
}
ON_COMPLEXES: dict[str, Build] = {
    name: functools.partial(_on_parts, function) for name, function in complexes.UNARY.items()
}


def _common(numbers: tuple[Value, ...], may_be_complex: bool = False) -> Scalar:
    common = functools.reduce(promote, map(type_of, numbers))
    if common.kind == "c" and not may_be_complex:
        raise Refusal(f"expected a real number, not {common}", "use a function of cmath")
    return common


def _is_single(type_: Scalar) -> bool:
    return type_ is C64 or (type_.kind == "f" and type_.bits <= 32)


def _as_python(e: Emitter, result: Value, single: bool) -> Value:
    if is_sequence(result):
        return make_tuple(_as_python(e, item, single) for item in items_of(result))
    types = {"b": BOOL, "i": INT, "f": F32 if single else FLOAT, "c": C64 if single else COMPLEX}
    return convert(e, result, types[type_of(result).kind])


def _on_reals(e: Emitter, build: Build, *numbers: Value) -> Value:
    def apply(*settled: Value) -> Value:
        single = _is_single(_common(settled))
        operands = (convert(e, number, F32 if single else F64) for number in settled)
        return _as_python(e, build(e, *operands), single)

    return for_each_type(e, apply, *numbers)


def _on_complexes(e: Emitter, build: Build, *numbers: Value) -> Value:
    def apply(*settled: Value) -> Value:
        single = _is_single(_common(settled, may_be_complex=True))
        operands = (convert(e, number, C64 if single else C128) for number in settled)
        return _as_python(e, build(e, *operands), single)

    return for_each_type(e, apply, *numbers)


def _of_literals(e: Emitter, function: Callable[..., Any], *numbers: Value) -> Value | None:
    """So that math.log(2) costs float32 code nothing, and math.ceil(N / 32) can size an array."""
    given = list(map(known, numbers))
    if all(type(n) is float or (type(n) is int and wrap(n) == n) for n in given):
        with contextlib.suppress(ArithmeticError, ValueError, TypeError):
            result = e.unit.outside.computed(math, function.__name__, *given)
            note_constant(function.__name__, given, result)
            if type(result) is not int or wrap(result) == result:
                return static(result)
    return None


def _evaluate(function: Callable[..., Any], name: str, e: Emitter, *numbers: Value) -> Value:
    # Python has its own code for the last three, which rounds in another way.
    folds = name not in ("frexp", "modf", "tgamma", "lgamma", "hypot")
    return (folds and _of_literals(e, function, *numbers)) or _on_reals(e, ON_REALS[name], *numbers)


def _lower_real(name: str) -> None:
    function: Any = getattr(math, "gamma" if name == "tgamma" else name, None)
    if name in ("copysign", "atan2", "fmod", "remainder", "nextafter"):
        lowers(function)(lambda e, x, y, /: _evaluate(function, name, e, x, y))
    elif function:
        lowers(function)(lambda e, x, /: _evaluate(function, name, e, x))


def _lower_complex(name: str) -> None:
    lowers(getattr(cmath, name))(lambda e, z, /: _on_complexes(e, ON_COMPLEXES[name], z))


def _lower_rounding(name: str) -> None:
    function = getattr(math, name)

    def to_integer(e: Emitter, x: Value) -> Value:
        return to_int(e, x if type_of(x).is_integer else _on_reals(e, ON_REALS[name], x))

    @lowers(function)
    def _(e: Emitter, x: Value, /) -> Value:
        return _of_literals(e, function, x) or for_each_type(e, functools.partial(to_integer, e), x)


# Those with other parameters or results are registered again below.
for _name in ON_REALS:
    (_lower_rounding if _name in ("floor", "ceil", "trunc") else _lower_real)(_name)
for _name in ON_COMPLEXES.keys() & vars(cmath):
    _lower_complex(_name)


def _logarithm(log: Build, e: Emitter, x: Value, base: Value | None = None) -> Value:
    return binary(e, "/", log(e, x), log(e, base)) if base else log(e, x)


@lowers(math.log)
def _log(e: Emitter, x: Value, base: Value | None = None, /) -> Value:
    numbers = (x, base) if base else (x,)
    build = functools.partial(_logarithm, ON_REALS["log"])
    return _of_literals(e, math.log, *numbers) or _on_reals(e, build, *numbers)


@lowers(cmath.log)
def _complex_log(e: Emitter, z: Value, base: Value | None = None, /) -> Value:
    build = functools.partial(_logarithm, ON_COMPLEXES["log"])
    return _on_complexes(e, build, *((z, base) if base else (z,)))


@lowers(cmath.rect)
def _rect(e: Emitter, r: Value, phi: Value, /) -> Value:
    first, second = items_of(_on_reals(e, routine(complexes.rect), r, phi))
    return make_complex(e, first, second, C64 if first.type is F32 else COMPLEX)


def power(e: Emitter, base: Value, exponent: Value, as_written: Value) -> Value:
    """A literal exponent goes on as one, since a small one becomes multiplications."""
    return binary(
        e, "**", base, as_written if type(known(as_written)) in (int, float) else exponent
    )


@lowers(math.pow)
def _pow(e: Emitter, x: Value, y: Value, /) -> Value:
    return _of_literals(e, math.pow, x, y) or _on_reals(e, lambda e, a, b: power(e, a, b, y), x, y)


@lowers(math.hypot)
def _hypot(e: Emitter, *coordinates: Value) -> Value:
    build = {1: ON_REALS["fabs"], 2: ON_REALS["hypot"]}.get(len(coordinates), routine(floats.norm))
    return _on_reals(e, build, *coordinates) if coordinates else static(0.0)


@lowers(math.ldexp)
def _ldexp(e: Emitter, x: Value, i: Value, /) -> Value:
    index_operand(e, i, "the exponent")
    return _on_reals(e, lambda e, fraction: ON_REALS["ldexp"](e, fraction, i), x)


if hasattr(math, "fma"):  # since Python 3.13
    lowers(math.fma)(lambda e, x, y, z, /: _on_reals(e, ON_REALS["fma"], x, y, z))


def _in_own_type(e: Emitter, emit: Callable[..., Any], name: str, *numbers: Value) -> Value:
    def apply(*settled: Value) -> Value:
        type_ = common if (common := _common(settled)).kind == "f" else FLOAT
        return real(e, emit(e, name, *(real_operand(e, n, type_) for n in settled)), type_)

    return for_each_type(e, apply, *numbers)


@lowers(language.fma)
def _fma(e: Emitter, a: Value, b: Value, c: Value) -> Value:
    if (type_ := _common((a, b, c))) in (F16, BF16):
        return e.call(floats.fma_of_halves, *(convert(e, number, type_) for number in (a, b, c)))
    return _in_own_type(e, llvm_math, "fma", a, b, c)


@lowers(language.rsqrt)
def _rsqrt(e: Emitter, x: Value) -> Value:
    if e.options.fastmath:
        return _in_own_type(e, library_math, "rsqrt", x)
    return binary(e, "/", static(1.0), _in_own_type(e, llvm_math, "sqrt", x))

"""Operators on numbers, with NumPy's types and values. No operand gives undefined behaviour."""

import functools
import math
import operator
from typing import Any

import numpy as np

from ..emission.conversions import (
    SUFFIXES,
    as_int,
    complex_parts,
    convert,
    may_be_large,
    narrowed,
    real,
    real_operand,
    type_of,
    widened,
)
from ..emission.emitter import Emitter
from ..emission.flow import for_each_type
from ..emission.joins import note_constant
from ..library import operators as library
from ..model.fusion import factors_of, is_product
from ..model.types import BOOL, BOOL_, F32, F64, FLOAT, I8, INT, U64, Scalar, component, promote
from ..model.values import UNKNOWN, Operand, Value, known, static, wrap
from ..refusal import Refusal
from .overflow import report_overflow, require_fit, watch

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
_BITWISE = ("&", "|", "^")
_PLAIN = {"+": "add", "-": "sub", "*": "mul", "&": "and_", "|": "or_", "^": "xor"}
_ON_BOOL = "~+" if "?->?" in np.positive.types else "~"  # NumPy 2.6 added the unary plus
_MOST_MULTIPLIED_POWER = 64


def _flags(e: Emitter, type_: str) -> tuple[str, ...]:
    """As with nvcc, fast math makes only float32 approximate."""
    if not e.options.fastmath:
        return ()
    return ("afn", "arcp", "contract") if type_ == "float" else ("contract",)


def llvm_math(e: Emitter, name: str, *operands: Operand) -> Operand:
    """Only for functions whose results are exact, or rounded once, on every target."""
    type_ = operands[0].type
    return e.external(f"llvm.{name}.{SUFFIXES[type_]}", type_, *operands, flags=_flags(e, type_))


def library_math(e: Emitter, name: str, *operands: Operand) -> Operand:
    """Calls the target's math library."""
    type_ = operands[0].type
    mode = "fast" if e.options.fastmath else "math"
    return e.external(f"proteus.{mode}.{name}.{SUFFIXES[type_]}", type_, *operands)


def _real_operation(e: Emitter, symbol: str, a: Operand, b: Operand) -> Operand:
    # Fusing is decided here, where nothing is folded yet, and never left to the optimizer.
    if e.options.fuse and symbol in "+-":
        if is_product(b):
            x, y = factors_of(b)
            return llvm_math(e, "fma", e.ir.fneg(x) if symbol == "-" else x, y, a)
        if is_product(a):
            return llvm_math(e, "fma", *a.operands, e.ir.fneg(b) if symbol == "-" else b)
    build = {"+": e.ir.fadd, "-": e.ir.fsub, "*": e.ir.fmul, "/": e.ir.fdiv}[symbol]
    return build(a, b, flags=_flags(e, a.type))


def _multiplied(e: Emitter, base: Value, exponent: int) -> Value:
    if exponent <= 1:
        return base if exponent else convert(e, static(1), type_of(base))
    half = _multiplied(e, base, exponent // 2)
    square = binary(e, "*", half, half)
    return binary(e, "*", square, base) if exponent % 2 else square


def _small_exponent(value: Value) -> int | None:
    number = known(value)
    if type(number) in (int, float) and 0 <= number <= _MOST_MULTIPLIED_POWER and number % 1 == 0:
        return int(number)
    return None


def _reals(e: Emitter, symbol: str, a: Value, b: Value, type_: Scalar) -> Value:
    exponent = _small_exponent(b)
    if symbol == "**" and exponent is not None and (exponent <= 2 or e.options.fastmath):
        return _multiplied(e, convert(e, a, type_), exponent)
    x, y = real_operand(e, a, type_), real_operand(e, b, type_)
    if symbol == "**":
        return real(e, library_math(e, "pow", x, y), type_)
    if symbol in ("//", "%"):
        wide = F64 if type_.bits == 64 else F32
        routine = library.floor_divide if symbol == "//" else library.remainder
        return convert(e, e.call(routine, Value(wide, (x,)), Value(wide, (y,))), type_)
    return real(e, _real_operation(e, symbol, x, y), type_)


def make_complex(e: Emitter, first: Value, second: Value, type_: Scalar) -> Value:
    return Value(type_, tuple(convert(e, v, component(type_)).first for v in (first, second)))


def _complexes(e: Emitter, symbol: str, a: Value, b: Value, type_: Scalar) -> Value:
    exponent = _small_exponent(b)
    a, b = convert(e, a, type_), convert(e, b, type_)
    if symbol == "**" and exponent is not None and (exponent <= 3 or e.options.fastmath):
        return _multiplied(e, a, exponent)
    if symbol in ("/", "**"):
        routine = library.complex_divide if symbol == "/" else library.complex_power
        return convert(e, e.call(routine, a, b), type_)
    (p, q), (r, s) = complex_parts(e, a), complex_parts(e, b)
    apply = functools.partial(binary, e)
    if symbol == "*":
        first = apply("-", apply("*", p, r), apply("*", q, s))
        return make_complex(e, first, apply("+", apply("*", p, s), apply("*", q, r)), type_)
    return make_complex(e, apply(symbol, p, r), apply(symbol, q, s), type_)


def _divide(e: Emitter, symbol: str, a: Operand, b: Operand, signed: bool) -> Operand:
    """Rounds down. Division by 0 gives 0, and the least integer over -1 wraps."""
    zero, one = a.type(0), a.type(1)
    by_zero = e.ir.icmp_signed("==", b, zero)
    if not signed:
        divisor = e.ir.select(by_zero, one, b)
        if symbol == "%":
            return e.ir.urem(a, divisor)
        return e.ir.select(by_zero, zero, e.ir.udiv(a, divisor))
    special = e.ir.or_(by_zero, e.ir.icmp_signed("==", b, a.type(-1)))
    divisor = e.ir.select(special, one, b)
    rest = e.ir.srem(a, divisor)
    opposite = e.ir.select(
        e.ir.icmp_signed("<", divisor, zero),
        e.ir.icmp_signed(">", rest, zero),
        e.ir.icmp_signed("<", rest, zero),
    )
    if symbol == "%":
        return e.ir.select(opposite, e.ir.add(rest, divisor, flags=["nsw"]), rest)
    quotient = e.ir.sub(e.ir.sdiv(a, divisor), e.ir.zext(opposite, a.type), flags=["nsw"])
    return e.ir.select(special, e.ir.mul(a, b), quotient)


def _shift(e: Emitter, symbol: str, a: Operand, count: Operand, signed: bool) -> Operand:
    last = a.type(a.type.width - 1)
    within = e.ir.icmp_unsigned("<=", count, last)
    if symbol == ">>" and signed:
        return e.ir.ashr(a, e.ir.select(within, count, last))
    return e.ir.select(within, (e.ir.shl if symbol == "<<" else e.ir.lshr)(a, count), a.type(0))


def _integers(e: Emitter, symbol: str, a: Value, b: Value, type_: Scalar) -> Value:
    exponent = _small_exponent(b)
    a, b = convert(e, a, type_), convert(e, b, type_)
    if symbol == "**":
        return (
            e.call(library.integer_power, a, b) if exponent is None else _multiplied(e, a, exponent)
        )
    if type_ is BOOL_:
        symbol = {"+": "|", "*": "&"}.get(symbol, symbol)
    if symbol in _PLAIN:
        return Value(type_, (getattr(e.ir, _PLAIN[symbol])(a.first, b.first),))
    build = _shift if symbol in ("<<", ">>") else _divide
    return Value(type_, (build(e, symbol, a.first, b.first, type_.kind == "i"),))


def _large_ints(e: Emitter, symbol: str, a: Value, b: Value, is_watched: bool) -> Value:
    """Of Python ints, one of which is beyond a signed 64-bit int."""
    if symbol not in _PLAIN:
        for value in (a, b):
            require_fit(e, value, U64)
        x, y = (convert(e, v, U64) if v.parts else static(np.uint64(known(v))) for v in (a, b))
        return as_int(e, _binary(e, symbol, is_watched, x, y))
    if not a.parts and not b.parts and 0 <= (n := OPERATORS[symbol](known(a), known(b))) < 1 << 64:
        return static(n)
    result, wraps = narrowed(e, getattr(e.ir, _PLAIN[symbol])(widened(e, a), widened(e, b)))
    report_overflow(e, is_watched and wraps, symbol, INT, a, b)
    return result


def _result_type(symbol: str, a: Value, b: Value) -> Scalar:
    type_ = promote(type_of(a), type_of(b))
    if (
        (not type_.is_integer and symbol in ("<<", ">>", *_BITWISE))
        or (type_.kind == "c" and symbol in ("//", "%"))
        or (type_ is BOOL_ and symbol == "-")
    ):
        raise Refusal(
            f"`{symbol}` is not defined for {type_of(a)} and {type_of(b)}",
            "convert both to one type that has it",
        )
    negative_power = symbol == "**" and type_.weak and type(known(b)) is int and known(b) < 0
    if type_.is_integer and (symbol == "/" or negative_power):
        return FLOAT if type_.weak else F64
    if type_ is BOOL and symbol not in _BITWISE:
        return INT
    return I8 if type_ is BOOL_ and symbol not in ("+", "*", *_BITWISE) else type_


def _fold(e: Emitter, symbol: str, a: Any, b: Any, type_: Scalar) -> Any:
    """The result for two known numbers, or UNKNOWN where Python's would not be the kernel's."""
    if a is UNKNOWN or b is UNKNOWN or not (type_.is_integer or type_ is FLOAT):
        return UNKNOWN
    if any(type(n) is int and wrap(n) != n for n in (a, b)) or (symbol in ("<<", "**") and b > 64):
        return UNKNOWN
    if type_ is FLOAT:  # ints too are divided as floats
        a, b = float(a), float(b)
        if symbol == "**" and b == 2:
            return a * a
    try:
        with np.errstate(all="ignore"):
            result = OPERATORS[symbol](a, b)
    except (ArithmeticError, ValueError):
        return UNKNOWN
    if isinstance(result, complex):
        return UNKNOWN
    if symbol == "**" and type_ is FLOAT:
        result = e.unit.outside.computed(math, "pow", a, b)
        note_constant("pow", (a, b), result)
    return wrap(result) if type(result) is int else result


def _is_exact(symbol: str, a: Value, b: Value, folded: Any) -> bool:
    return folded is not UNKNOWN and folded == OPERATORS[symbol](int(known(a)), int(known(b)))


def _binary(e: Emitter, symbol: str, is_watched: bool, a: Value, b: Value) -> Value:
    type_ = _result_type(symbol, a, b)
    if type_.kind in "iu":
        if type_.weak and may_be_large(a, b):
            return _large_ints(e, symbol, a, b, is_watched)
        if not type_.weak:
            require_fit(e, a, type_)
            require_fit(e, b, type_)
    folded = _fold(e, symbol, known(a), known(b), type_)
    if is_watched and type_.kind in "iu" and not _is_exact(symbol, a, b, folded):
        watch(e, symbol, a, b, type_)
    if folded is not UNKNOWN:
        return static(folded)
    build = _integers if type_.is_integer else _reals if type_.kind == "f" else _complexes
    return build(e, symbol, a, b, type_)


def binary(e: Emitter, symbol: str, a: Value, b: Value, is_watched: bool = False) -> Value:
    """If `is_watched`, integers fail where they would wrap."""
    return for_each_type(e, functools.partial(_binary, e, symbol, is_watched), a, b)


def _unary(e: Emitter, symbol: str, is_watched: bool, value: Value) -> Value:
    type_ = INT if type_of(value) is BOOL else type_of(value)
    if (type_ is BOOL_ and symbol not in _ON_BOOL) or (symbol == "~" and not type_.is_integer):
        raise Refusal(f"unary `{symbol}` is not defined for {type_}", "convert it with int() first")
    if type_.is_integer and symbol != "+":
        if symbol == "-":
            return binary(e, "-", static(0), value, is_watched)
        ones = static(type_.python_type(-1 if type_.kind == "i" or type_.weak else type_.limits[1]))
        return binary(e, "^", value, ones)
    if (number := known(value)) is not UNKNOWN:
        return static(-number if symbol == "-" else +number)
    if symbol == "+":
        return convert(e, value, type_)
    if type_.bits == 16:
        return Value(type_, (e.ir.xor(value.first, value.first.type(-1 << 15)),))
    return Value(type_, tuple(map(e.ir.fneg, value.parts)))


def unary(e: Emitter, symbol: str, value: Value, is_watched: bool = False) -> Value:
    return for_each_type(e, functools.partial(_unary, e, symbol, is_watched), value)

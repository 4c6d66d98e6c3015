"""Python's built-in functions, and the module `operator`."""

import enum
import functools
import operator
from typing import Any

import numpy as np

from ..emission.conversions import as_int, convert, exact_index, real, real_operand, type_of
from ..emission.emitter import Emitter
from ..emission.flow import for_each_type, negate, select, truth
from ..emission.guards import examined, own_method
from ..emission.print_and_fail import fail_if, show
from ..library import builtins as library
from ..library import ranges
from ..model.types import (
    BOOL,
    INT,
    LARGE_INT,
    Array,
    Member,
    Record,
    Scalar,
    Static,
    Tuple,
    component,
    field_names,
    options_of,
)
from ..model.values import (
    NEVER_POISON,
    NONE,
    UNKNOWN,
    Value,
    boolean,
    integer,
    kind_of,
    known,
    make_tuple,
    require_known,
    static,
    wrap,
)
from ..operations import arrays
from ..operations.arithmetic import OPERATORS, library_math, llvm_math, unary
from ..operations.comparisons import COMPARISONS, compare
from ..operations.overflow import to_int
from ..refusal import Refusal
from ..syntax import members
from ..syntax.expressions import operate, operate_on
from .registry import lowers

_SPACE, _NEWLINE = static(" "), static("\n")


@lowers(len)
def _len(e: Emitter, value: Value, /) -> Value:
    if isinstance(value.type, Record):
        return static(len(field_names(value.type.element)))
    if isinstance(value.type, Array) and value.type.ndim:
        return integer(arrays.shape_of(value)[0])
    if method := own_method(e, value, "__len__"):
        return e.call(method, value)
    if isinstance(value.type, Tuple) and value.type.is_sequence:
        return static(len(value.type.items))
    if kind_of(value) is range:
        return e.call(ranges.length, value)
    if isinstance(known(value), str | bytes | dict | enum.EnumType):
        return static(len(known(value)))
    raise Refusal(f"{value.type} has no len()", "pass an array with a dimension, or a tuple")


@lowers(ord)
def _ord(e: Emitter, character: Value, /) -> Value:
    if not isinstance(text := known(character), str | bytes) or len(text) != 1:
        raise Refusal("ord() takes one character", "write a literal such as 'a'")
    return static(ord(text))


def _bounds(given: tuple[Value, ...], start: Value, step: Value) -> list[Value]:
    if not 1 <= len(given) <= 3:
        raise Refusal(f"expected one to three bounds, not {len(given)}", "write start, stop, step")
    return [start, *given, step] if len(given) == 1 else [*given, step][:3]


@lowers(range)
def _range(e: Emitter, *given: Value) -> Value:
    bounds = _bounds(given, static(0), static(1))
    start, stop, step = (exact_index(e, b, "a bound of a range") for b in bounds)
    if known(step) == 0:
        raise Refusal("a step must not be zero", "use another step")
    fail_if(e, truth(e, compare(e, "==", step, static(0))), "a step must not be zero")
    return make_tuple([start, stop, step], range)


@lowers(slice)
def _slice(e: Emitter, *given: Value) -> Value:
    return make_tuple(_bounds(given, NONE, NONE), slice)


@lowers(tuple)
def _tuple(e: Emitter, items: Value | None = None, /) -> Value:
    return make_tuple(members.unpacked(e, items) if items else [])


def absolute(e: Emitter, number: Value) -> Value:
    """Of a number of one type."""
    type_ = INT if type_of(number) is BOOL else type_of(number)
    if type_ is INT and known(number) is not UNKNOWN:
        return static(wrap(abs(known(number))))
    if type_.kind in "iu" and known(number) is not UNKNOWN:
        return unary(e, "-", number) if known(number) < 0 else number
    number = convert(e, number, type_)
    if type_.kind == "i":
        name = type_.parts[0]
        return Value(type_, (e.external(f"llvm.abs.{name}", name, number.first, NEVER_POISON),))
    if type_.kind == "c":
        return real(e, library_math(e, "hypot", *number.parts), component(type_))
    if type_.is_integer:
        return number
    return real(e, llvm_math(e, "fabs", real_operand(e, number, type_)), type_)


@lowers(abs, operator.abs)
def _abs(e: Emitter, value: Value, /) -> Value:
    if method := own_method(e, value, "__abs__"):
        return e.call(method, value)

    def watched(number: Value) -> Value:
        if e.options.debug and type_of(number).kind == "i":
            unary(e, "-", number, is_watched=True)
        return absolute(e, number)

    return for_each_type(e, watched, value)


def _extreme(symbol: str, e: Emitter, first: Value, *others: Value, key: Value = NONE) -> Value:
    """The first of the best, so a NaN wins only from the front, as in Python."""
    if not others or known(key) is not None:
        items = make_tuple([first, *others]) if others else first
        return e.call(library.extreme, items, static(COMPARISONS[symbol]), key)
    for other in others:
        first = select(e, truth(e, compare(e, symbol, other, first)), other, first)
    return first


lowers(min)(functools.partial(_extreme, "<"))
lowers(max)(functools.partial(_extreme, ">"))


@lowers(round)
def _round(e: Emitter, number: Value, ndigits: Value = NONE) -> Value:
    if known(ndigits) is not None:
        return e.call(library.round_to_digits, number, ndigits)
    if type(known(number)) in (int, float) and abs(known(number)) < 1 << 63:
        return static(round(known(number)))
    if all(option.is_integer for option in options_of(number.type)):
        return as_int(e, number)
    return to_int(e, e.call(np.rint, number))


@lowers(print)
def _print(
    e: Emitter, *values: Value, sep: Value = _SPACE, end: Value = _NEWLINE, flush: Value = NONE
) -> Value:
    between, after = require_known(sep, "`sep`"), require_known(end, "`end`")
    between, after = " " if between is None else between, "\n" if after is None else after
    show(e, lambda *objects: str(between).join(map(str, objects)) + str(after), values)
    return NONE


def _class_of(value: Value) -> Any:
    type_ = value.type
    if isinstance(type_, Static):
        return type(type_.value)
    if isinstance(type_, Scalar):
        return type_.python_type
    if options_of(type_) == (INT, LARGE_INT):
        return int
    if isinstance(type_, Record) or isinstance(kind_of(value), np.dtype):
        return np.void
    if isinstance(type_, Array):
        return np.ndarray
    if isinstance(type_, Member):
        return type_.enum
    if isinstance(type_, Tuple) and isinstance(type_.kind, type):
        return type_.kind
    raise Refusal(f"the type of {type_} is not one class", "convert it to one type first")


@lowers(type)
def _type(e: Emitter, value: Value, /) -> Value:
    return static(_class_of(value))


@lowers(isinstance)
def _isinstance(e: Emitter, value: Value, classes: Value, /) -> Value:
    def test(settled: Value) -> Value:
        try:
            return static(issubclass(_class_of(settled), examined(e, classes, "a class")))
        except TypeError as error:
            raise Refusal(f"isinstance(): {error}", "pass a class, or a tuple of them") from None

    return for_each_type(e, test, value) if len(options_of(value.type)) > 1 else test(value)


@lowers(operator.not_)
def _not(e: Emitter, value: Value, /) -> Value:
    return boolean(negate(e, truth(e, value)))


def _lower_operator(function: object, build: Any, symbol: str) -> None:
    if build is operate_on:
        lowers(function)(lambda e, a, /: build(e, symbol, a))
    else:
        lowers(function)(lambda e, a, b, /: build(e, symbol, a, b))


_UNARY = {"-": operator.neg, "+": operator.pos, "~": operator.invert}
for _build, _table in ((operate, OPERATORS), (compare, COMPARISONS), (operate_on, _UNARY)):
    for _symbol, _function in _table.items():
        _lower_operator(_function, _build, _symbol)

"""Operations on the bits of integers."""

import functools
from collections.abc import Callable

import numpy as np

from .. import language
from ..emission.conversions import convert, resize, type_of
from ..emission.emitter import Emitter
from ..emission.flow import for_each_type
from ..model.types import INT, U8, Scalar, promote
from ..model.values import NEVER_POISON, Operand, Value, known, static
from ..operations.arithmetic import binary
from ..operations.overflow import require_fit
from ..refusal import Refusal
from .builtins import absolute
from .registry import lowers


def _on_integers(e: Emitter, build: Callable[..., Value], *numbers: Value) -> Value:
    """Gives `build` the common type of the numbers, and their operands in it."""

    def apply(*settled: Value) -> Value:
        type_ = functools.reduce(promote, map(type_of, settled))
        if type_.kind not in "iu":
            raise Refusal(
                f"expected an integer, not {type_}", "convert it, or take a .view() of it"
            )
        type_ = INT if type_.weak else type_
        for number in settled if len(settled) > 1 else ():
            require_fit(e, number, type_)
        return build(type_, *(convert(e, number, type_).first for number in settled))

    return for_each_type(e, apply, *numbers)


def _count(name: str, e: Emitter, number: Value) -> Value:
    def build(type_: Scalar, bits: Operand) -> Value:
        flags = () if name == "ctpop" else (NEVER_POISON,)
        count = e.external(f"llvm.{name}.{bits.type}", type_.parts[0], bits, *flags)
        return Value(INT, (resize(e, count, False, "i64"),))

    return _on_integers(e, build, number)


lowers(language.popcount)(functools.partial(_count, "ctpop"))
lowers(language.leading_zeros)(functools.partial(_count, "ctlz"))
lowers(language.trailing_zeros)(functools.partial(_count, "cttz"))


@lowers(language.bit_reverse)
def _bit_reverse(e: Emitter, number: Value) -> Value:
    def build(type_: Scalar, bits: Operand) -> Value:
        return Value(type_, (e.external(f"llvm.bitreverse.{bits.type}", type_.parts[0], bits),))

    return _on_integers(e, build, number)


@lowers(language.mul_hi)
def _mul_hi(e: Emitter, a: Value, b: Value) -> Value:
    def build(type_: Scalar, *operands: Operand) -> Value:
        x, y = (resize(e, o, type_.kind == "i", f"i{2 * type_.bits}") for o in operands)
        high = e.ir.lshr(e.ir.mul(x, y), x.type(type_.bits))
        return Value(type_, (resize(e, high, False, type_.parts[0]),))

    return _on_integers(e, build, a, b)


@lowers(int.bit_count)
def _bit_count(e: Emitter, number: Value, /) -> Value:
    def count(settled: Value) -> Value:
        if type(known(settled)) is int:
            return static(known(settled).bit_count())
        if type_of(settled).kind == "b":
            return convert(e, settled, INT)
        return _count("ctpop", e, absolute(e, settled))

    return for_each_type(e, count, number)


@lowers(np.bitwise_count)
def _bitwise_count(e: Emitter, number: Value, /) -> Value:
    return convert(e, _bit_count(e, number), U8)


@lowers(int.bit_length)
def _bit_length(e: Emitter, number: Value, /) -> Value:
    def length(settled: Value) -> Value:
        if type(known(settled)) is int:
            return static(known(settled).bit_length())
        size = absolute(e, settled)
        return binary(e, "-", static(type_of(size).bits), _count("ctlz", e, size))

    return for_each_type(e, length, number)

"""Shuffles and votes."""

import functools

from ..emission.conversions import coerce, convert, index_operand, real, resize, type_of
from ..emission.emitter import Emitter
from ..language import warp
from ..model.types import FLOAT, U32, at_run_time, strong
from ..model.values import IR_TYPES, NONE, Operand, Value, boolean, i32, i64, integer
from ..refusal import Refusal
from .registry import lowers
from .threads import together, vote


def _low_half(e: Emitter, number: Value, what: str = "a mask") -> Operand:
    return resize(e, index_operand(e, number, what), False, "i32")


def _as_integer(e: Emitter, part: Operand) -> Operand:
    name = {"float": "i32", "double": "i64"}.get(part.type)
    return e.ir.bitcast(part, IR_TYPES[name]) if name else part


@lowers(warp.lane)
def _lane(e: Emitter) -> Value:
    e.require_kernel()
    return integer(e.slot("lane"))


@lowers(warp.active_mask)
def _active_mask(e: Emitter) -> Value:
    _lane(e)
    return Value(U32, (e.external("proteus.warp.active", "i32", e.thread),))


@lowers(warp.sync)
def _sync(e: Emitter, mask: Value) -> Value:
    together(e, "warp.sync", "void", _low_half(e, mask))
    return NONE


def _shuffle(mode: str, e: Emitter, value: Value, lane: Value, mask: Value) -> Value:
    """Any value goes across, 32 bits at a time."""
    value = coerce(e, value, at_run_time(value.type))
    if "ptr" in value.type.parts:
        raise Refusal("an array cannot be shuffled", "shuffle an index into it")
    lanes, operand = _low_half(e, mask), _low_half(e, lane, "a lane")
    if mode in ("up", "down"):  # the instruction would take the distance modulo 32
        is_near = e.ir.icmp_unsigned("<", index_operand(e, lane), i64(warp.size))
        operand = e.ir.select(is_near, operand, i32(0))
    _lane(e)

    def move(bits: Operand) -> Operand:
        moved = together(e, f"shuffle.{mode}", "i32", lanes, resize(e, bits, False, "i32"), operand)
        return resize(e, moved, False, bits.type)

    def move_part(part: Operand) -> Operand:
        bits = _as_integer(e, part)
        moved = move(bits)
        if bits.type.width == 64:
            moved = e.ir.or_(moved, e.ir.shl(move(e.ir.lshr(bits, i64(32))), i64(32)))
        return e.ir.bitcast(moved, part.type)

    if value.type is FLOAT:  # its second part is cheaper to compute again
        return real(e, move_part(value.first), FLOAT)
    return Value(value.type, tuple(map(move_part, value.parts)))


lowers(warp.shuffle)(functools.partial(_shuffle, "idx"))
lowers(warp.shuffle_up)(functools.partial(_shuffle, "up"))
lowers(warp.shuffle_down)(functools.partial(_shuffle, "down"))
lowers(warp.shuffle_xor)(functools.partial(_shuffle, "bfly"))


def _poll(e: Emitter, name: str, mask: Value, operand: Operand) -> Value:
    """Other lanes may be at the same instruction under another mask, so they are cleared."""
    lanes = _low_half(e, mask)
    return Value(U32, (e.ir.and_(together(e, name, "i32", lanes, operand), lanes),))


@lowers(warp.ballot)
def _ballot(e: Emitter, predicate: Value, mask: Value, holds: bool = True) -> Value:
    return _poll(e, "warp.ballot", mask, vote(e, predicate, holds))


@lowers(warp.any)
def _any(e: Emitter, predicate: Value, mask: Value) -> Value:
    return boolean(e.ir.icmp_unsigned("!=", _ballot(e, predicate, mask).first, i32(0)))


@lowers(warp.all)
def _all(e: Emitter, predicate: Value, mask: Value) -> Value:
    return boolean(e.ir.icmp_unsigned("==", _ballot(e, predicate, mask, holds=False).first, i32(0)))


@lowers(warp.match_any)
def _match_any(e: Emitter, value: Value, mask: Value) -> Value:
    type_ = strong(type_of(value))
    if type_.kind == "c":
        raise Refusal("complex numbers cannot be matched", "match `.real` and `.imag` in turn")
    bits = resize(e, _as_integer(e, convert(e, value, type_).first), False, "i64")
    return _poll(e, "warp.match", mask, bits)


@lowers(warp.match_all)
def _match_all(e: Emitter, value: Value, mask: Value) -> Value:
    everyone = _ballot(e, boolean(True), mask).first
    return boolean(e.ir.icmp_unsigned("==", _match_any(e, value, mask).first, everyone))

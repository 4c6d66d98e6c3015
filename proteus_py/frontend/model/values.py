"""A value while compiling: a type, and an LLVM operand for each of its parts."""

import enum
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..refusal import Refusal
from . import ir
from .types import BOOL, BOOL_, FLOAT, INT, Member, Scalar, Static, Tuple, Type, at_run_time

Operand = Any  # an ir.Operand of any kind

IR_TYPES = {
    name: ir.Type(name)
    for name in ("i1", "i8", "i16", "i32", "i64", "i128", "float", "double", "ptr", "void")
}


class Value(NamedTuple):
    type: Type
    parts: tuple[Operand, ...] = ()

    @property
    def first(self) -> Operand:
        return self.parts[0]


def static(value: object) -> Value:
    return Value(Static(value))


NONE = static(None)
UNKNOWN = object()
NEVER_POISON = IR_TYPES["i1"](0)  # the flag that makes llvm.abs and its kin defined for all input


def known(value: Value) -> Any:
    """The Python object that `value` is, or UNKNOWN if that is settled only at run time."""
    if isinstance(value.type, Static):
        return value.type.value
    if isinstance(value.type, Tuple) and value.type.kind is tuple and not value.parts:
        items = tuple(map(known, items_of(value)))
        return UNKNOWN if any(item is UNKNOWN for item in items) else items
    return UNKNOWN


def require_known(value: Value, what: str) -> Any:
    if (result := known(value)) is UNKNOWN:
        raise Refusal(f"{what} must be known while compiling", "write a literal or a global there")
    return result


def constant(type_name: str, number: float) -> Operand:
    if type_name[0] == "i":
        bits = int(type_name[1:])
        return IR_TYPES[type_name](wrap(int(number), bits) if bits > 1 else int(bool(number)))
    return IR_TYPES[type_name](float(number))


def wrap(number: int, bits: int = 64) -> int:
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def i64(number: int) -> Operand:
    return constant("i64", number)


def i32(number: int) -> Operand:
    return constant("i32", number)


def constant_number(number: Any, type_: Scalar) -> Value:
    """`number` as a `type_`, which it fits unless it is a float that rounds."""
    if type_.is_integer:
        return Value(type_, (constant(type_.parts[0], number),))
    with np.errstate(all="ignore"):
        rounded = type_.dtype.type(number)
        if type_.kind == "c":
            numbers = [rounded.real, rounded.imag]
        elif type_.bits == 16:
            numbers = [rounded.view(np.int16)]
        else:
            numbers = [rounded, np.float32(rounded)] if type_ is FLOAT else [rounded]
    return Value(type_, tuple(map(constant, type_.parts, numbers)))


def integer(operand: Operand) -> Value:
    """A Python int. A constant stays known, so that it can size an array."""
    if isinstance(operand, ir.Constant):
        return static(operand.constant)
    return Value(INT, (operand,))


def boolean(condition: Operand | bool, weak: bool = True) -> Value:
    if isinstance(condition, bool):
        return static(condition if weak else np.bool_(condition))
    return Value(BOOL if weak else BOOL_, (condition,))


def make_tuple(items: Iterable[Value], kind: object = tuple) -> Value:
    items = list(items)
    parts = [part for item in items for part in item.parts]
    return Value(Tuple(tuple([item.type for item in items]), kind), tuple(parts))


def items_of(value: Value) -> list[Value]:
    assert isinstance(value.type, Tuple)
    items, start = [], 0
    for type_ in value.type.items:
        end = start + len(type_.parts)
        items.append(Value(type_, value.parts[start:end]))
        start = end
    return items


def kind_of(value: Value) -> Any:
    return value.type.kind if isinstance(value.type, Tuple) else None


def class_of(value: Value) -> Any:
    """The kind of a tuple, or the enum of a member."""
    if isinstance(value.type, Tuple):
        return value.type.kind
    type_ = at_run_time(value.type)
    return type_.enum if isinstance(type_, Member) else None


def flags_of(value: Value) -> Member | None:
    type_ = at_run_time(value.type)
    return type_ if isinstance(type_, Member) and issubclass(type_.enum, enum.Flag) else None


def is_sequence(value: Value) -> bool:
    return isinstance(value.type, Tuple) and value.type.is_sequence

"""The parts of a value, and the bytes between them."""

from collections.abc import Iterator
from dataclasses import dataclass

from proteus_py.core.native import CType

_X87_BYTES = 10
_NUMBERS = ("bool", "int", "uint", "float")


@dataclass(frozen=True)
class Value:
    name: str
    type: CType
    offset: int


def parts_of(value: Value) -> Iterator[Value]:
    for name, offset, type_ in value.type.fields:
        yield Value(f"{value.name}.{name}", type_, value.offset + offset)
    element = value.type.element
    if value.type.kind == "array" and element and element.size:
        for index in range(value.type.size // element.size):
            yield Value(f"{value.name}[{index}]", element, value.offset + index * element.size)


def numbers_in(value: Value) -> Iterator[Value]:
    if value.type.kind in _NUMBERS and value.type.size <= 8:
        yield value
    for part in parts_of(value):
        yield from numbers_in(part)


def values_at(whole: Value, offset: int, loaded: CType) -> Iterator[Value]:
    """The numbers that a load from this offset reads. Where the source does not tell, it is the
    load's own value, named by its offset."""
    end = whole.offset + whole.type.size
    if whole.offset >= offset + loaded.size or end <= offset:
        return
    if whole.type.kind in _NUMBERS and whole.type.size <= 8:
        yield whole
    elif whole.type.kind == "opaque" and whole.offset <= offset <= end - loaded.size:
        step = offset - whole.offset
        yield Value(whole.name + f"+{step}" * (whole.type.size != loaded.size), loaded, offset)
    for part in parts_of(whole):
        yield from values_at(part, offset, loaded)


def filled(type_: CType, has_x87: bool) -> bytes:
    """For each byte, whether it holds part of the value."""
    if type_.kind == "array" and type_.element and type_.element.size:
        return filled(type_.element, has_x87) * (type_.size // type_.element.size)
    if type_.kind == "struct":
        held = bytearray(type_.size)
        for _, offset, member in type_.fields:
            for index, holds in enumerate(filled(member, has_x87), offset):
                held[index] |= holds
        return bytes(held)
    size = _X87_BYTES if has_x87 and type_.name == "long double" else type_.size
    return (b"\1" * size).ljust(type_.size, b"\0")


def padding_of(type_: CType, has_x87: bool) -> tuple[tuple[int, int], ...]:
    held, runs, start = filled(type_, has_x87) + b"\1", [], 0
    while (start := held.find(0, start)) >= 0:
        end = held.index(1, start)
        runs.append((start, end - start))
        start = end
    return tuple(runs)

"""The parts of a value, and the bytes between them."""

from collections.abc import Iterator
from dataclasses import dataclass

from proteus_py.core.native import CType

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

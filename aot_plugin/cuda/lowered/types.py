"""The types of the lowered C, laid out as on the GPU."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from proteus_py.core.demangling import type_name
from proteus_py.core.native import CType

from .source import Unreadable

_FILLER = re.compile(r"__nv_no_debug_dummy|__dummy")
_BASE = re.compile(r"__[bv]_")


class Member(NamedTuple):
    name: str  # empty for a base class or an anonymous union
    offset: int
    type: "Type"
    position: int  # in the source


class Layout(NamedTuple):
    size: int
    alignment: int
    members: tuple[Member, ...]


@dataclass(frozen=True)
class Type:
    kind: str  # as a CType's
    bytes: int = 0  # of what is no struct or array; 0 where that is not known
    name: str = ""
    element: "Type | None" = None
    count: int = 0  # of an array
    record: "Record | None" = None
    least_alignment: int = 1
    is_const: bool = False
    is_restrict: bool = False
    is_marked: bool = False  # it is that of a capture that jit_variable made

    @property
    def size(self) -> int:
        """Raises Unreadable, as does all that needs a struct's layout, where it is not known."""
        if self.record:
            return self.record.layout.size
        if self.kind == "array" and self.element:
            return self.count * self.element.size
        if not self.bytes:
            raise Unreadable
        return self.bytes

    @property
    def alignment(self) -> int:
        if self.kind == "array" and self.element:
            return max(self.least_alignment, self.element.alignment)
        return max(self.least_alignment, self.record.layout.alignment if self.record else self.size)

    @property
    def members(self) -> tuple[Member, ...]:
        return self.record.layout.members if self.record else ()

    def member(self, name: str) -> Member:
        """By its name in the C."""
        for each in self.members:
            if self.record and self.record.spellings.get(each.position) == name:
                return each
            if not each.name and each.type.record and not each.type.record.tag:
                try:
                    inner = each.type.member(name)
                except Unreadable:
                    continue
                return inner._replace(offset=each.offset + inner.offset)
        raise Unreadable

    def parts(
        self, path: str, offset: int = 0, position: int = 0
    ) -> Iterator[tuple[str, int, "Type", int]]:
        """The value and its members at any depth, each with its path, offset, type and position."""
        yield path, offset, self, position
        for name, at, type_, declared_at in self.members:
            yield from type_.parts(f"{path}.{name}" if name else path, offset + at, declared_at)

    def c_type(self, follows_pointers: bool = True) -> CType:
        """A pointer inside a struct has no element, which is what ends a recursive type."""
        if self.kind in ("pointer", "reference"):
            element = self.element.c_type() if self.element and follows_pointers else None
            return CType(self.kind, 8, element=element, is_const=self.is_const)
        try:
            if self.record:
                return replace(self.record.c_type, is_const=self.is_const)
            size = 0 if self.kind == "void" else self.size
        except Unreadable:
            name = type_name(self.record.tag) if self.record else self.name
            return CType("opaque", 0, name, is_const=self.is_const)
        element = self.element.c_type(False) if self.element else None
        return CType(self.kind, size, self.name, element, self.is_const)


def pointer_to(type_: Type) -> Type:
    return Type("pointer", 8, element=type_)


class Field(NamedTuple):
    """A member as it is declared."""

    spelling: str
    name: str
    type: Type
    position: int
    bits: int | None = None
    alignment: int = 1
    is_packed: bool = False


class Definition(NamedTuple):
    fields: list[Field]
    is_union: bool = False
    alignment: int = 1
    packing: int = 0  # the most that a member is aligned to, if there is a limit


def _rounded(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


class Record:
    """A struct or a union. Its definition is read when its layout is first needed."""

    def __init__(self, tag: str, definition: Callable[[], Definition]) -> None:
        self.tag, self._definition = tag, definition
        self.spellings: dict[int, str] = {}  # of the members, by their positions

    @cached_property
    def layout(self) -> Layout:
        fields, is_union, most, packing = self._definition()
        members, end = [], 0  # in bits
        for field in fields:
            type_, start = field.type, 0 if is_union else end
            alignment = max(field.alignment, 1 if field.is_packed else type_.alignment)
            alignment = min(alignment, packing or alignment)
            unit, bits = 8 * type_.size, 8 * type_.size if field.bits is None else field.bits
            is_tight = field.is_packed or packing
            if not field.bits or (not is_tight and start % unit + bits > unit):
                start = _rounded(start, 8 * alignment)
            end = max(end, start + bits)
            if field.bits is not None:
                if not field.spelling:
                    continue
                type_ = Type("opaque", _rounded(start % 8 + bits, 8) // 8)
            most = max(most, alignment)
            if not _FILLER.match(field.spelling):
                name = "" if _BASE.match(field.name) and type_.record else field.name
                members.append(Member(name, start // 8, type_, field.position))
                self.spellings[field.position] = field.spelling
        return Layout(_rounded(end, 8 * most) // 8, most, tuple(members))

    @cached_property
    def c_type(self) -> CType:
        fields: list[tuple[str, int, CType]] = []
        for name, offset, type_, _ in self.layout.members:
            own = type_.c_type(False)
            inner = ((each, offset + at, part) for each, at, part in own.fields)
            fields += inner if type_.record and not name else [(name, offset, own)]
        return CType("struct", self.layout.size, type_name(self.tag), fields=tuple(fields))

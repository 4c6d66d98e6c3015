"""Answers for the lowered C what extraction/folds.py asks of clang's debug info."""

from collections.abc import Iterator

from proteus_py.core.folded_memory import padding_of
from proteus_py.core.native import CType

from ...extraction.debug_info import Member
from .source import Unreadable
from .types import Type

_WIDEST_GAP = 7


def _has_long_long(type_: CType) -> bool:
    parts = [type_.element] if type_.kind == "array" else [part for _, _, part in type_.fields]
    return type_.name.endswith("long long") or any(_has_long_long(p) for p in parts if p)


def _trusted(type_: CType) -> CType:
    """The C spells __int128 as long long, so what looks like padding may be the rest of one."""
    if _has_long_long(type_) and any(size > _WIDEST_GAP for _, size in padding_of(type_, False)):
        return CType("opaque", type_.size, type_.name, is_const=type_.is_const)
    return type_


class Types:
    """A type is named by its node, as in debug info."""

    def __init__(self) -> None:
        self._nodes: dict[Type, str] = {}
        self._types: dict[str, Type] = {}

    def node(self, type_: Type) -> str:
        node = self._nodes.setdefault(type_, f"!{len(self._nodes)}")
        self._types[node] = type_
        return node

    def _type(self, node: str) -> Type:
        return self._types.get(node, Type("void"))

    def c_type(self, type_: str) -> CType:
        return _trusted(self._type(type_).c_type())

    def is_trivially_copyable(self, type_: str) -> bool:
        """nvcc copies any argument of a kernel by its bytes."""
        return True

    def pointee(self, type_: str) -> str | None:
        own = self._type(type_)
        return self.node(own.element) if own.element and own.kind != "array" else None

    def element(self, type_: str) -> str | None:
        own = self._type(type_)
        return self.node(own.element) if own.element and own.kind == "array" else None

    def members(self, type_: str) -> Iterator[Member]:
        try:
            members = self._type(type_).members
        except Unreadable:
            return
        yield from (Member(each.name, each.offset, self.node(each.type), "") for each in members)

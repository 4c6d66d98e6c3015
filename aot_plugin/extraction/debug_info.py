"""The source's names, places and types, as debug info records them."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from proteus_py import ir
from proteus_py.core.native import CType

_PLACE_IN_NAME = re.compile(r"\((lambda|(?:unnamed|anonymous)(?: \w+)?) at .*?:\d+:\d+\)")
_SUGAR = {f"DW_TAG_{tag}" for tag in ("typedef", "template_alias")} | {
    f"DW_TAG_{tag}_type" for tag in ("const", "volatile", "restrict", "atomic")
}
_POINTERS = {
    "DW_TAG_pointer_type": "pointer",
    "DW_TAG_reference_type": "reference",
    "DW_TAG_rvalue_reference_type": "reference",
}
_STRINGS = ("name", "filename", "directory")
_STRUCTS = ("DW_TAG_structure_type", "DW_TAG_class_type")
_ENCODINGS = {
    "DW_ATE_boolean": "bool",
    "DW_ATE_signed": "int",
    "DW_ATE_signed_char": "int",
    "DW_ATE_unsigned": "uint",
    "DW_ATE_unsigned_char": "uint",
    "DW_ATE_UTF": "uint",
    "DW_ATE_float": "float",
}
VOID = "null"


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Member(NamedTuple):
    name: str  # empty for a base class
    offset: int
    type: str
    node: str
    bit_field_bytes: int = 0


class DebugInfo:
    """A type or a scope is named by its node, such as "!12"."""

    def __init__(self, module: ir.Module) -> None:
        self._metadata = module.metadata
        self._fields: dict[str, dict[str, str]] = {}
        self._c_types: dict[tuple[str, bool], CType] = {}

    def fields(self, node: str) -> dict[str, str]:
        if node not in self._fields:
            self._fields[node] = fields = self._metadata.fields(node)
            for key in fields.keys() & _STRINGS:
                fields[key] = ir.syntax.unquoted_bytes(fields[key]).decode(errors="replace")
        return self._fields[node]

    def location(self, node: str) -> Location:
        scope = self.fields(node)
        line = int(scope.get("line", 0))
        while "file" not in scope and "scope" in scope:
            scope = self.fields(scope["scope"])
        file = self.fields(scope.get("file", VOID))
        name, folder = file.get("filename", "<unknown>"), file.get("directory", "")
        return Location(name if folder == os.getcwd() else os.path.join(folder, name), line)

    def name(self, node: str) -> str:
        """With its scopes and template arguments, and without the places that clang puts in it."""
        parts: list[str] = []
        while fields := self.fields(node):
            if self.is_closure(node):
                parts = ["lambda", *(part for part in parts if not part.startswith("operator()"))]
            elif "name" in fields and "exportSymbols" not in fields:
                parts.insert(0, fields["name"])
            node = fields.get("scope", VOID)
        return _PLACE_IN_NAME.sub(r"\1", "::".join(parts))

    def signature(self, subprogram: str) -> list[str]:
        """The result's type, and then each parameter's."""
        types = self.fields(self.fields(subprogram).get("type", VOID)).get("types", VOID)
        return self._metadata.operands(types) or [VOID]

    def sugar(self, type_: str) -> Iterator[dict[str, str]]:
        """The typedefs and qualifiers around a type, from the outside in."""
        while (fields := self.fields(type_)).get("tag") in _SUGAR:
            yield fields
            type_ = fields.get("baseType", VOID)

    def bare(self, type_: str) -> str:
        for fields in self.sugar(type_):
            type_ = fields.get("baseType", VOID)
        return type_

    def is_const(self, type_: str) -> bool:
        return any(fields["tag"] == "DW_TAG_const_type" for fields in self.sugar(type_))

    def pointee(self, type_: str) -> str | None:
        fields = self.fields(self.bare(type_))
        return fields.get("baseType", VOID) if fields.get("tag") in _POINTERS else None

    def element(self, type_: str) -> str | None:
        fields = self.fields(self.bare(type_))
        return fields["baseType"] if fields.get("tag") == "DW_TAG_array_type" else None

    def is_closure(self, type_: str) -> bool:
        fields = self.fields(type_)
        return fields.get("tag") == "DW_TAG_class_type" and "name" not in fields

    def is_trivially_copyable(self, type_: str) -> bool:
        fields = self.fields(self.bare(type_))
        if fields.get("tag") == "DW_TAG_array_type":
            return self.is_trivially_copyable(fields["baseType"])
        flags = fields.get("flags", "")
        if "DIFlagFwdDecl" in flags:  # as std::string is, whose instantiation is in the library
            return "DIFlagNonTrivial" not in flags
        return "DIFlagTypePassByReference" not in flags

    def members(self, type_: str) -> list[Member]:
        """Those of a struct or class that have a fixed place in it, bases included."""
        struct = self.fields(self.bare(type_))
        if struct.get("tag") not in _STRUCTS:
            return []
        members = []
        for node in self._metadata.operands(struct.get("elements", VOID)):
            if self._metadata.kind(node) != "DIDerivedType":
                continue
            fields = self.fields(node)
            flags, start = fields.get("flags", ""), int(fields.get("offset", 0))
            if fields["tag"] not in ("DW_TAG_member", "DW_TAG_inheritance"):
                continue
            if "DIFlagStaticMember" in flags or "DIFlagVirtual" in flags:
                continue
            bits = start % 8 + int(fields.get("size", 0)) if "DIFlagBitField" in flags else 0
            name = fields.get("name", "")
            members.append(Member(name, start // 8, fields["baseType"], node, (bits + 7) // 8))
        return members

    def node_for(self, type_: CType) -> str:
        """Stands in for a type that debug info does not describe."""
        node = f"undescribed {len(self._c_types)}"
        self._c_types[node, True] = type_
        return node

    def parameter_names(self, subprogram: str) -> dict[int, str]:
        """By position, counted from 0. Optimized code keeps these when it loses its variables."""
        nodes = self._metadata.operands(self.fields(subprogram).get("retainedNodes", VOID))
        variables = [fields for fields in map(self.fields, nodes) if "arg" in fields]
        return {int(fields["arg"]) - 1: fields.get("name", "") for fields in variables}

    def c_type(self, type_: str, follow_pointers: bool = True) -> CType:
        """A pointer inside a struct has no element, which is what ends a recursive type."""
        key = (type_, follow_pointers)
        if key not in self._c_types:
            bare = self._bare_c_type(self.bare(type_), follow_pointers)
            self._c_types[key] = replace(bare, is_const=self.is_const(type_))
        return self._c_types[key]

    def _bare_c_type(self, type_: str, follow_pointers: bool) -> CType:
        if type_ == VOID:
            return CType("void", 0, "void")
        fields = self.fields(type_)
        tag, size = fields.get("tag", ""), int(fields.get("size", 0)) // 8
        base = fields.get("baseType", VOID)
        if tag in _POINTERS:
            return CType(_POINTERS[tag], 8, element=self.c_type(base) if follow_pointers else None)
        name = self.name(type_)
        if "encoding" in fields:
            return CType(_ENCODINGS.get(fields["encoding"], "opaque"), size, name)
        if tag == "DW_TAG_enumeration_type":
            return CType("int" if base == VOID else self.c_type(base).kind, size, name)
        if tag == "DW_TAG_array_type":
            return CType("array", size, element=self.c_type(base, False))
        if tag in _STRUCTS and "DIFlagFwdDecl" not in fields.get("flags", ""):
            return CType("struct", size, name, fields=tuple(self._c_fields(type_)))
        return CType("opaque", 8 if tag == "DW_TAG_unspecified_type" else size, name)

    def _c_fields(self, struct: str) -> Iterator[tuple[str, int, CType]]:
        for member in self.members(struct):
            type_ = self.c_type(member.type, False)
            if member.bit_field_bytes:
                yield member.name, member.offset, CType("opaque", member.bit_field_bytes)
            elif not member.name and type_.kind == "struct":
                yield from ((name, member.offset + at, inner) for name, at, inner in type_.fields)
            else:
                yield member.name, member.offset, type_

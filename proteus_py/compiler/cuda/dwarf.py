"""The names and types of parameters, from the DWARF that NVRTC writes into PTX under -G."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

from ... import ptx
from ...core.demangling import demangled
from ...core.errors import CompileError
from ...core.native import CType

_ARRAY, _CLASS, _ENUM, _PARAMETER, _MEMBER, _POINTER, _REFERENCE = 1, 2, 4, 5, 13, 15, 16
_STRUCT, _TYPEDEF, _INHERITANCE, _BASE, _CONST, _SUBPROGRAM = 19, 22, 28, 36, 38, 46
_VARIABLE, _VOLATILE, _RESTRICT, _UNSPECIFIED, _RVALUE_REFERENCE = 52, 53, 55, 59, 66

_NAME, _SIZE, _BITS, _VALUE, _UPPER_BOUND, _ORIGIN, _COUNT, _OFFSET = 3, 11, 13, 28, 47, 49, 55, 56
_ENCODING, _TYPE, _LINKAGE_NAME, _OLD_LINKAGE_NAME = 62, 73, 110, 0x2007

_KINDS = {2: "bool", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 16: "uint"}
_STRING, _SIGNED, _UNSIGNED = 8, 13, (15, 21)
_FIXED = {1: 8, 5: 2, 6: 4, 7: 8, 11: 1, 12: 1, 14: 4, 16: 4, 17: 1, 18: 2, 19: 4, 23: 4, 25: 0}
_BLOCKS = {3: 5, 4: 6, 9: 15, 10: 11, 24: 15}  # and the form of their length
_HEADER_BYTES = 11


@dataclass(eq=False)
class _Entry:
    tag: int
    attributes: dict[int, Any]
    children: "list[_Entry]" = field(default_factory=list)


class _Section:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def number(self, is_signed: bool = False) -> int:
        value = shift = 0
        while True:
            byte = int.from_bytes(self.take(1))
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value - (1 << shift) * (is_signed and byte >= 64)

    def value(self, form: int) -> Any:
        if form in _FIXED:
            return int.from_bytes(self.take(_FIXED[form]), "little")
        if form in _BLOCKS:
            return self.take(self.value(_BLOCKS[form]))
        if form == _STRING:
            return self.take(self.data.index(0, self.at) - self.at + 1)[:-1].decode(
                "utf-8", "replace"
            )
        if form == _SIGNED or form in _UNSIGNED:
            return self.number(form == _SIGNED)
        raise CompileError("this NVRTC writes debug info of a new kind; upgrade proteus-py")


def _section(module: ptx.Module, name: str) -> bytes:
    """What the assembler would make of it, with zeros for addresses."""
    data = bytearray()
    for bits, items in re.findall(r"\.b(\d+) ([^\n]*)", module.sections.get(f".debug_{name}", "")):
        for item in items.split(","):
            number = int(item) if item.strip().lstrip("-").isdecimal() else 0
            data += (number % (1 << int(bits))).to_bytes(int(bits) // 8, "little")
    return bytes(data)


def _entries(module: ptx.Module) -> dict[int, _Entry]:
    """By their offsets."""
    table, shapes = _Section(_section(module, "abbrev")), {}
    while code := table.number():
        tag, has_children = table.number(), table.number()
        shapes[code] = tag, has_children, [*iter(lambda: (table.number(), table.number()), (0, 0))]
    info, entries = _Section(_section(module, "info"), _HEADER_BYTES), {}
    parents = [_Entry(0, {})]
    while parents and (start := info.at) < len(info.data):
        if not (code := info.number()):
            parents.pop()
            continue
        tag, has_children, forms = shapes[code]
        entries[start] = entry = _Entry(tag, {name: info.value(form) for name, form in forms})
        parents[-1].children.append(entry)
        parents += [entry] * has_children
    return entries


def _offset(member: _Entry) -> int:
    place = member.attributes.get(_OFFSET, 0)
    return place if isinstance(place, int) else _Section(place, 1).number()


def _symbol(entry: _Entry) -> str:
    names = entry.attributes
    return str(names.get(_LINKAGE_NAME) or names.get(_OLD_LINKAGE_NAME) or names.get(_NAME, ""))


def _type_name(entry: _Entry) -> str:
    name = demangled(str(entry.attributes.get(_NAME, "")))
    return re.sub(r"^(?:cuda::std::(?:__\w+::)?)?(?=complex<)", "std::", name)


class DebugInfo:
    def __init__(self, module: ptx.Module) -> None:
        self._entries = _entries(module)
        self._functions = {_symbol(e): e for e in self._entries.values() if e.tag == _SUBPROGRAM}

    def parameters(self, symbol: str) -> list[tuple[str, CType]]:
        children = self._functions[symbol].children if symbol in self._functions else []
        declared = [
            self._entries.get(child.attributes.get(_ORIGIN, 0), child)
            for child in children
            if child.tag == _PARAMETER
        ]
        return [(each.attributes.get(_NAME, ""), self._type_of(each, True)) for each in declared]

    def variables(self) -> dict[str, CType]:
        """By their symbols, those that outlive a call."""
        variables = (e for e in self._entries.values() if e.tag == _VARIABLE)
        static = (e for e in variables if {_LINKAGE_NAME, _OLD_LINKAGE_NAME} & e.attributes.keys())
        return {_symbol(each): self._type_of(each, False) for each in static}

    def _type_of(self, owner: _Entry, follows_pointers: bool) -> CType:
        """A pointer inside a struct has no element, which is what ends a recursive type."""
        entry = self._entries.get(owner.attributes.get(_TYPE, 0))
        if entry is None or entry.tag == _UNSPECIFIED:
            return CType("void", 0, "void")
        tag, size, name = entry.tag, entry.attributes.get(_SIZE, 0), _type_name(entry)
        if tag in (_TYPEDEF, _VOLATILE, _RESTRICT, _CONST):
            inner = self._type_of(entry, follows_pointers)
            return replace(inner, is_const=inner.is_const or tag == _CONST)
        if tag in (_POINTER, _REFERENCE, _RVALUE_REFERENCE):
            element = self._type_of(entry, True) if follows_pointers else None
            return CType("pointer" if tag == _POINTER else "reference", 8, element=element)
        if tag == _BASE:
            return CType(_KINDS.get(entry.attributes.get(_ENCODING, 0), "opaque"), size, name)
        if tag == _ENUM:
            # The type beneath it is not recorded.
            most = max((child.attributes.get(_VALUE, 0) for child in entry.children), default=0)
            return CType("uint" if most >= math.ldexp(0.5, 8 * size) else "int", size, name)
        if tag == _ARRAY:
            type_ = self._type_of(entry, False)
            for axis in reversed(entry.children):
                count = axis.attributes.get(_COUNT, axis.attributes.get(_UPPER_BOUND, -1) + 1)
                type_ = CType("array", count * type_.size, element=type_)
            return type_
        # A tensor map works only at its own address, and an argument is copied.
        if tag in (_STRUCT, _CLASS) and size and name != "CUtensorMap_st":
            return CType("struct", size, name, fields=self._fields(entry))
        return CType("opaque", size, name)

    def _fields(self, struct: _Entry) -> tuple[tuple[str, int, CType], ...]:
        fields: list[tuple[str, int, CType]] = []
        for member in struct.children:
            if member.tag not in (_MEMBER, _INHERITANCE) or _OFFSET not in member.attributes:
                continue
            name, type_ = member.attributes.get(_NAME, ""), self._type_of(member, False)
            if _BITS in member.attributes:
                fields.append((name, _offset(member), CType("opaque", type_.size)))
            elif type_.kind == "struct" and re.fullmatch(r"(__[bv]_\w+)?", name):  # a base class
                fields += ((own, _offset(member) + at, inner) for own, at, inner in type_.fields)
            elif not name.startswith(("__nv_no_debug_dummy", "__dummy")):
                fields.append((name, _offset(member), type_))
        return tuple(fields)

"""The types of flang's intermediate form, and how they lie in memory."""

import math
import re
from dataclasses import dataclass
from functools import cache

from proteus_py.core.fortran import dimension_word
from proteus_py.core.native import CType

# Each has its size and its kind.
_REALS = {
    "f16": (2, 2),
    "bf16": (2, 3),
    "f32": (4, 4),
    "f64": (8, 8),
    "f80": (16, 10),
    "f128": (16, 16),
}
_ADDRESSES = {"ref": "ref", "llvm_ptr": "ref", "ptr": "pointer", "heap": "allocatable"}
_ADDENDUM_BYTES = 16  # after the descriptor of a derived type
# A quoted string is matched whole, so that nothing in it counts.
_MARKS = {mark: re.compile(rf'"[^"]*"|[][(){{}}<>{mark}]') for mark in ", "}


def split_list(text: str, start: int = 0, separator: str = ",") -> tuple[list[str], int]:
    """The items of HLFIR from `start` to the bracket that closes them, and where that is."""
    items, depth, end = [], 0, len(text)
    for found in _MARKS[separator].finditer(text, start):
        depth += (found[0] in "([{<") - (found[0] in ")]}>")
        if depth < 0:
            end = found.start()
            break
        if found[0] == separator and depth == 0:
            items.append(text[start : found.start()].strip())
            start = found.end()
    last = text[start:end].strip()
    return [*items, last] if last else items, end


NUMBERS = ("int", "uint", "float", "bool")


@dataclass(frozen=True)
class Type:
    # One of NUMBERS; complex, character, record or array; box, which is a descriptor; ref, pointer
    # or allocatable, which are addresses; boxchar, an address and a length; or opaque.
    kind: str
    size: int | None  # None if it is not known before the call
    alignment: int = 8
    name: str = ""  # as in Fortran
    inner: "Type | None" = None  # the element, or what it leads to
    extents: tuple[int | None, ...] = ()
    fields: tuple[tuple[str, int, "Type"], ...] = ()  # name, offset and type

    @property
    def element(self) -> "Type":
        return self.inner if self.kind == "array" and self.inner else self

    @property
    def is_plain(self) -> bool:
        """Whether its bytes are all of its value."""
        element = self.element
        is_data = element.kind in (*NUMBERS, "complex", "character", "record")
        return self.size is not None and is_data and all(f.is_plain for _, _, f in element.fields)

    @property
    def c_type(self) -> CType:
        size = self.size or 0
        if self.kind == "array":
            return CType("array", size, element=self.element.c_type)
        if self.kind == "character":
            return CType("array", size, self.name, CType("uint", 1, "character"))
        if self.kind in ("complex", "record"):
            fields = tuple((name, offset, type_.c_type) for name, offset, type_ in self.fields)
            return CType("struct", size, self.name, fields=fields)
        # By this name its six bytes of padding are known.
        name = "long double" if self.name == "real(10)" else self.name
        return CType(self.kind if self.kind in NUMBERS else "opaque", size, name)


def _record(name: str, members: list[tuple[str, Type]], kind: str = "record") -> Type:
    fields, end, alignment = [], 0, 1
    for member, type_ in members:
        if type_.size is None:
            return Type("opaque", None, name=name)
        fields.append((member, start := -(-end // type_.alignment) * type_.alignment, type_))
        end, alignment = start + type_.size, max(alignment, type_.alignment)
    return Type(kind, -(-end // alignment) * alignment, alignment, name, fields=tuple(fields))


def _derived(text: str) -> Type:
    found = re.fullmatch(r"([^{(<]*)\{(.*)\}", text)
    name = "type({})".format(re.split(r"[^\w$]", text)[0].rpartition("T")[2])
    if not found:  # it is within itself, is empty, or has a length parameter
        return Type("opaque", None, name=name)
    members = (member.partition(":") for member in split_list(found[2])[0])
    return _record(name, [(member, _component(type_)) for member, _, type_ in members])


def _component(text: str) -> Type:
    """With no pointer between, a type cannot be within itself. So a bare name is an empty one."""
    type_ = parse_type(text)
    return _record(type_.name, []) if re.fullmatch(r"!fir\.type<[\w$.]+>", text) else type_


def _array(text: str) -> Type:
    if text.startswith("*:"):
        return Type("opaque", None, name="an array of assumed rank")
    shape = re.match(r"(?:(?:\d+|\?)x)*", text)
    assert shape
    element = parse_type(text[shape.end() :])
    extents = tuple(int(n) if n != "?" else None for n in shape[0].split("x")[:-1])
    factors = [n for n in (*extents, element.size) if n is not None]
    size = math.prod(factors) if len(factors) > len(extents) else None
    return Type("array", size, element.alignment, element.name, element, extents)


def _box(inner: Type, is_polymorphic: bool) -> Type:
    held = inner.inner if inner.kind in ("pointer", "allocatable") and inner.inner else inner
    has_addendum = is_polymorphic or held.element.kind in ("record", "opaque")
    size = dimension_word(len(held.extents), 0) + _ADDENDUM_BYTES * has_addendum
    return Type("box", size, 8, "class" if is_polymorphic else "", inner)


@cache
def parse_type(text: str) -> Type:
    """`text` has no arrow in it, whose head would count as a bracket."""
    if integer := re.fullmatch(r"(u?)i(\d+)", text):
        size = max(int(integer[2]) // 8, 1)
        name = f"{'unsigned' if integer[1] else 'integer'}({size})"
        return Type(f"{integer[1]}int", size, size, name)
    if text in _REALS:
        size, kind = _REALS[text]
        return Type("float", size, size, f"real({kind})")
    head, _, rest = text.removeprefix("!fir.").partition("<")
    first, *others = split_list(rest[:-1])[0] or [""]
    if head == "logical":
        return Type("bool", int(first), int(first), f"logical({first})")
    if head == "complex":
        part = parse_type(first)
        return _record(
            part.name.replace("real", "complex"), [("re", part), ("im", part)], "complex"
        )
    if head == "char":
        length = others[0] if others else "1"
        bytes_ = None if length == "?" else int(first) * int(length)
        return Type("character", bytes_, int(first), f"character({length.replace('?', '*')})")
    if head in _ADDRESSES:
        return Type(_ADDRESSES[head], 8, inner=parse_type(first))
    if head in ("box", "class"):
        return _box(parse_type(first), head == "class")
    if head == "tuple":
        return _record("", [("", parse_type(item)) for item in (first, *others)])
    if head == "array":
        return _array(first)
    if head == "type":
        return _derived(first)
    if head == "boxchar":
        return Type("boxchar", 16)
    if head == "boxproc":
        return Type("opaque", 8, name="a procedure")
    return Type("opaque", None, name="of no one type")

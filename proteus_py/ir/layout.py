"""The sizes and alignments of types, by a module's data layout."""

from .instructions import Instruction
from .module import Module
from .parser import parse_type
from .types import PTR, Type, pointer, struct
from .values import Expression, Integer, Value

_DEFAULTS = "p0:64:64-i1:8-i8:8-i16:16-i32:32-i64:32-f16:16-f32:32-f64:64-f128:128"
# A module that names no layout gets its target's later, and all of ours agree on these.
_OF_64_BIT_TARGETS = "i64:64-i128:128-f80:128"


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


class DataLayout:
    """All sizes are in bytes."""

    def __init__(self, module: Module) -> None:
        self._types = module.types
        self._rules: dict[str, list[int]] = {}
        self.stack_pointer = PTR  # the type of an alloca
        for rule in f"{_DEFAULTS}-{module.data_layout or _OF_64_BIT_TARGETS}".split("-"):
            name, *numbers = rule.split(":")
            if name.startswith("A"):
                self.stack_pointer = pointer(int(name[1:]))
            elif numbers and name[0] in "pifv":
                self._rules["p0" if name == "p" else name] = [int(n) // 8 for n in numbers]
        self._structs: dict[Type, tuple[list[int], int, int]] = {}

    def resolved(self, type_: Type) -> Type:
        """The struct that a named type stands for. An opaque one is empty."""
        if type_.kind != "named":
            return type_
        text = self._types[type_.text]
        return struct([]) if text == "opaque" else parse_type(text)

    def _pointer(self, type_: Type) -> list[int]:
        return self._rules.get(f"p{type_.address_space}", self._rules["p0"])

    def _struct(self, type_: Type) -> tuple[list[int], int, int]:
        if type_ not in self._structs:
            body, offsets, end, most = self.resolved(type_), [], 0, 1
            for field in body.elements:
                alignment = 1 if body.is_packed else self.alignment(field)
                offsets.append(_round_up(end, alignment))
                end, most = offsets[-1] + self.size(field), max(most, alignment)
            self._structs[type_] = offsets, _round_up(end, most), most
        return self._structs[type_]

    def offsets(self, type_: Type) -> list[int]:
        """Of the fields of a struct."""
        return self._struct(type_)[0]

    def stored_size(self, type_: Type) -> int:
        """What a load or a store touches, which for x86_fp80 is 10."""
        if type_.kind in ("struct", "named"):
            return self._struct(type_)[1]
        if type_.kind == "array":
            return type_.count * self.size(type_.elements[0])
        scalar = type_.scalar
        bits = 8 * self._pointer(scalar)[0] if scalar.kind == "pointer" else scalar.bits
        return -(-bits * (type_.count or 1) // 8)

    def size(self, type_: Type) -> int:
        """The distance between the elements of an array."""
        return _round_up(self.stored_size(type_), self.alignment(type_))

    def alignment(self, type_: Type) -> int:
        if type_.kind in ("struct", "named"):
            return self._struct(type_)[2]
        if type_.kind == "array":
            return self.alignment(type_.elements[0])
        if type_.kind == "pointer":
            return self._pointer(type_)[1]
        size = self.stored_size(type_)
        if type_.kind == "integer":  # it takes the rule of the next larger integer, or the largest
            widths = sorted(int(name[1:]) for name in self._rules if name[0] == "i")
            return self._rules[f"i{next((w for w in widths if w >= type_.bits), widths[-1])}"][0]
        natural = 1 << max(size - 1, 0).bit_length()
        return self._rules.get(f"{type_.kind[0]}{8 * size}", [natural])[0]

    def steps(self, address: Instruction | Expression) -> tuple[int, list[tuple[Value, int]]]:
        """What a getelementptr adds: a constant, and each other index with its scale."""
        assert address.element
        type_, constant, scaled = address.element, 0, []
        for depth, index in enumerate(address.operands[1:]):
            if depth and (body := self.resolved(type_)).kind == "struct":
                field = index.value if isinstance(index, Integer) else 0
                constant, type_ = constant + self.offsets(type_)[field], body.elements[field]
                continue
            type_ = type_.elements[0] if depth else type_
            if isinstance(index, Integer):
                constant += index.value * self.size(type_)
            else:
                scaled.append((index, self.size(type_)))
        return constant, scaled

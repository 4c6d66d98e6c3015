"""Writes the IR of one function as text, and keeps track of what each PTX register holds.

A register that outlives a block becomes a variable, which LLVM then puts in SSA form.
"""

import struct
from collections.abc import Mapping
from typing import NamedTuple

from .... import ptx
from ....ptx import Address, Displaced, Negated, Number, Operand
from .spaces import GLOBAL, SHARED, pointer_to

_BITS = {"float": 32, "double": 64, pointer_to(SHARED): 32}
_POSITIONS = {f"%{r}.{axis}" for r in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"}
SPECIAL_REGISTERS = {*_POSITIONS, "%laneid"}  # those that LLVM knows the ranges of


class Unsupported(Exception):
    """The PTX has no meaning that we can keep."""


class Value(NamedTuple):
    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def is_pointer(self) -> bool:
        return self.type[0] == "p"


def bits_in(type_: str) -> int:
    return int(type_[1:]) if type_[0] == "i" else _BITS.get(type_, 64)


def type_for(ptx_type: str) -> str:
    """Floats of 16 bits are only ever moved, so they are integers."""
    if not (bits := ptx.bits_of(ptx_type)):
        raise Unsupported(f"the type .{ptx_type}")
    return {"f32": "float", "f64": "double"}.get(ptx_type) or f"i{bits}"


def integer(type_: str, number: int) -> Value:
    return Value(type_, str(number % (1 << bits_in(type_))))


def _constant(number: Number, type_: str) -> Value:
    """A float is rounded to the type of its instruction, unless only its bits are wanted."""
    bits = bits_in(type_)
    if type_ == "i1":
        return integer(type_, bool(number.value))
    if type_ not in ("float", "double") or number.float_bits in (0, bits):
        return integer(f"i{bits}", number.value)
    formats = "<d", "<f"
    given, wanted = formats if bits == 32 else formats[::-1]
    (value,) = struct.unpack(given, number.value.to_bytes(number.float_bits // 8, "little"))
    try:
        return integer(f"i{bits}", int.from_bytes(struct.pack(wanted, value), "little"))
    except OverflowError:
        raise Unsupported(f"the float {value}") from None


class Writer:
    def __init__(
        self, declared: ptx.Declared, symbols: Mapping[str, Value], pointers: Mapping[str, int]
    ) -> None:
        self._declared, self.symbols, self._pointers = declared, symbols, pointers
        self._lines: list[str | tuple[str, Value]] = []  # a pair saves a register, if it is needed
        self._values: dict[str, Value] = {}  # of the registers, within this block
        self._changed: dict[str, None] = {}
        self._variables: dict[str, str] = {}  # the type of each register that a block inherits
        self._types: dict[str, str] = {}
        self._count = 0
        self.place = ""  # what follows each instruction, to give its line

    def is_register(self, name: object) -> bool:
        return isinstance(name, str) and bool(self.type_of(name))

    def declared_type(self, name: str) -> str:
        """Empty unless it is a register. A vector's lane, such as `v.x`, is one of its own."""
        root, dot, _ = name.partition(".")
        if not (found := self._declared.get(root)) or found.space != "reg":
            return ""
        if bool(dot) != (found.lanes > 1):
            raise Unsupported(f"the operand {name}")
        return type_for(found.type)

    def type_of(self, name: str) -> str:
        if (known := self._types.get(name)) is None:
            if (known := self.declared_type(name)) and name in self._pointers:
                known = pointer_to(self._pointers[name])
            self._types[name] = known
        return known

    def new_name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def do(self, text: str) -> None:
        self._lines.append(text + self.place)

    def compute(self, type_: str, text: str) -> Value:
        self._count += 1
        self._lines.append(f"%v{self._count} = {text}{self.place}")
        return Value(type_, f"%v{self._count}")

    def end_block(self, terminator: str, following: str) -> None:
        self._lines += [(name, self._values[name]) for name in self._changed]
        self._lines += [terminator + self.place, f'"{following}":']
        self._values, self._changed = {}, {}

    def text(self) -> str:
        variables = self._variables
        lines = [f'%"r{name}" = alloca {type_}' for name, type_ in variables.items()]
        for line in self._lines:
            if isinstance(line, str):
                lines.append(line)
            elif line[0] in variables:
                lines.append(f'store {line[1]}, ptr %"r{line[0]}"')
        return "\n".join(lines)

    def binary(self, opcode: str, a: Value, b: Value | int) -> Value:
        b = integer(a.type, b) if isinstance(b, int) else b
        return self.compute("i1" if "cmp" in opcode else a.type, f"{opcode} {a}, {b.text}")

    def select(self, condition: Value, a: Value, b: Value | int) -> Value:
        b = integer(a.type, b) if isinstance(b, int) else b
        return self.compute(a.type, f"select {condition}, {a}, {b}")

    def cast(self, opcode: str, value: Value, type_: str) -> Value:
        return self.compute(type_, f"{opcode} {value} to {type_}")

    def intrinsic(self, name: str, type_: str, *arguments: Value) -> Value:
        return self.compute(type_, f"call {type_} @llvm.{name}({', '.join(map(str, arguments))})")

    def step(self, base: Value, offset: Value | int) -> Value:
        if offset == 0:
            return base
        offset = integer("i64", offset) if isinstance(offset, int) else offset
        return self.compute(base.type, f"getelementptr i8, {base}, {offset}")

    def convert(self, value: Value, type_: str, is_signed: bool = False) -> Value:
        """Keeps its bits, as far as they fit."""
        if value.type == type_:
            return value
        have, want = bits_in(value.type), bits_in(type_)
        if value.type[0] != "i":
            # A step below the start of shared memory gives a negative number, in any width.
            is_signed |= value.is_pointer
            value = self.cast("ptrtoint" if value.is_pointer else "bitcast", value, f"i{have}")
        if have != want:
            opcode = "trunc" if have > want else "sext" if is_signed else "zext"
            value = self.cast(opcode, value, f"i{want}")
        if type_[0] == "i":
            return value
        return self.cast("inttoptr" if type_[0] == "p" else "bitcast", value, type_)

    def held_by(self, name: str) -> Value:
        """In whatever type it has."""
        if value := self._values.get(name):
            return value
        if type_ := self.type_of(name):
            self._variables[name] = type_
            value = self._values[name] = self.compute(type_, f'load {type_}, ptr %"r{name}"')
            return value
        if name in self.symbols:
            return self.symbols[name]
        if name in SPECIAL_REGISTERS:
            return self.intrinsic(f"nvvm.read.ptx.sreg.{name[1:]}", "i32")
        if name == "WARP_SZ":
            return integer("i32", 32)
        raise Unsupported(f"the name {name}")

    def knows(self, name: str) -> bool:
        """False for the other special registers, and for `_`."""
        is_own = self.type_of(name) or name in self.symbols
        return bool(is_own) or name in SPECIAL_REGISTERS or name == "WARP_SZ"

    def _displaced(self, name: str, offset: int) -> Value:
        if (base := self.held_by(name)).is_pointer:
            return self.step(base, offset)
        base = self.convert(base, f"i{bits_in(base.type)}")
        return self.binary("add", base, offset) if offset else base

    def read(self, operand: Operand, type_: str) -> Value:
        match operand:
            case str():
                return self.convert(self.held_by(operand), type_)
            case Number():
                return self.convert(_constant(operand, type_), type_)
            case Displaced(base, offset):
                return self.convert(self._displaced(base, offset), type_)
            case Negated(name, "!"):
                return self.binary("xor", self.read(name, "i1"), 1)
        raise Unsupported(f"the operand {operand}")

    def address(self, operand: Operand, space: int) -> Value:
        """The pointer that an access to that space uses."""
        type_ = pointer_to(space)
        if not isinstance(operand, Address) or operand.more:
            raise Unsupported(f"the address {operand}")
        base = self.held_by(operand.base) if operand.base else integer("i64", 0)
        # A global address is a generic one too, and a generic access may name any variable.
        is_same = operand.base in self.symbols or {base.type, type_} == {"ptr", pointer_to(GLOBAL)}
        if base.type != type_ and is_same:
            base = self.cast("addrspacecast", base, type_)
        return self.step(self.convert(base, type_), operand.offset)

    def write(self, name: Operand, value: Value, is_signed: bool = False) -> None:
        if name == "_":
            return
        if not isinstance(name, str) or not (type_ := self.type_of(name)):
            raise Unsupported(f"the result {name}")
        self._values[name], self._changed[name] = self.convert(value, type_, is_signed), None

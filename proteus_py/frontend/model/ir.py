"""Writes LLVM's IR as text, a line at a time.

Every start of a program lowers its kernels, since the IR is the key of the cache. The builder of
llvmlite would take half of that time, in making a graph that is only ever printed. The methods here
are named as its own are. The names of globals are not escaped: none is taken from a user as it is.
"""

import functools
import itertools
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

_ORDERS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


class Type(str):
    """As it is written. Calling it makes a constant; of None, a zero."""

    def __call__(self, number: Any) -> "Operand":
        return Constant(self, number)

    @property
    def width(self) -> int:
        return int(self[1:])


BIT, POINTER, VOID = Type("i1"), Type("ptr"), Type("void")


def structure(members: Iterable[str]) -> Type:
    return Type(f"{{{', '.join(members)}}}")


class Operand:
    __slots__ = ("text", "type")

    def __init__(self, type_: Type, text: str) -> None:
        self.type, self.text = type_, text

    def __str__(self) -> str:
        return f"{self.type!s} {self.text}"


class Constant(Operand):
    __slots__ = ("constant",)

    def __init__(self, type_: Type, number: Any) -> None:
        self.type, self.constant = type_, number
        if number is None:
            self.text = "null" if type_ == POINTER else "zeroinitializer"
        elif type_[0] == "i":
            self.text = str(number).lower()
        else:  # a float is written as the double that equals it
            exact = struct.unpack("f", struct.pack("f", number))[0] if type_ == "float" else number
            self.text = hex(int.from_bytes(struct.pack("<d", exact), "little"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and (self.type, self.text) == (other.type, other.text)

    def __hash__(self) -> int:
        return hash(self.text)


class Instruction(Operand):
    """The result of arithmetic, which a later operation may take apart."""

    __slots__ = ("flags", "operands", "opname")
    opname: str
    operands: tuple[Operand, ...]
    flags: Sequence[str]


class Memory(Operand):
    __slots__ = ("allocated_type",)
    allocated_type: Type


class Block(Operand):
    __slots__ = ("lines", "new_name")
    lines: list["str | _PhiLine"]
    new_name: Callable[[], str]  # its function's


class Phi(Operand):
    __slots__ = ("incomings",)
    incomings: list[tuple[Operand, Block]]

    def add_incoming(self, value: Operand, block: Block) -> None:
        self.incomings.append((value, block))


class _PhiLine:
    """It is written last, when all the paths to it are known."""

    def __init__(self, phi: Phi, note: str) -> None:
        self._phi, self._note = phi, note

    def __str__(self) -> str:
        phi = self._phi
        paths = ", ".join(f"[{value.text}, {block.text}]" for value, block in phi.incomings)
        return f"  {phi.text} = phi {phi.type} {paths}{self._note}"


class Function:
    def __init__(self, name: str, result: Type, parameters: Iterable[Type]) -> None:
        self.name, self.result = name, result
        self.linkage = self.attributes = ""
        self.new_name: Callable[[], str] = map('%".{}"'.format, itertools.count(1)).__next__
        self.args = [Operand(type_, self.new_name()) for type_ in parameters]
        self.new_name()  # the result has a number too
        self.blocks: list[Block] = []

    def append_basic_block(self) -> Block:
        block = Block(VOID, self.new_name())
        block.lines, block.new_name = [], self.new_name
        self.blocks.append(block)
        return block

    def __str__(self) -> str:
        head = f'{self.result} @"{self.name}"({", ".join(map(str, self.args))})'
        if not self.blocks:
            return f"declare {head}\n"
        lines = [" ".join(filter(None, ("define", self.linkage, head, self.attributes))), "{"]
        for block in self.blocks:
            lines.append(f"{block.text[2:-1]}:")
            lines += map(str, block.lines)
        return "\n".join([*lines, "}\n"])


class Module:
    """It names no target."""

    def __init__(self) -> None:
        self.globals: dict[str, Any] = {}  # functions, and the lines that define constants
        self.named_notes: dict[str, str] = {}
        self._notes: dict[str, str] = {}

    def function(self, name: str, result: Type, parameters: Iterable[Type]) -> Function:
        function = self.globals[name] = Function(name, result, parameters)
        return function

    def constant(self, name: str, contents: bytes) -> Operand:
        address = Operand(POINTER, f'@"{name}"')
        escaped = "\\" + contents.hex("\\") if contents else ""
        value = f'[{len(contents)} x i8] c"{escaped}"'
        self.globals[name] = f"{address.text} = private unnamed_addr constant {value}, align 16"
        return address

    def note(self, text: str) -> str:
        """The name of this metadata."""
        return self._notes.setdefault(text, f"!{len(self._notes)}")

    def __str__(self) -> str:
        named = (f"!{name} = !{{ {note} }}" for name, note in self.named_notes.items())
        notes = (f"{name} = {text}" for text, name in self._notes.items())
        return "\n".join([*map(str, self.globals.values()), *named, *notes])


def _words(flags: Sequence[str]) -> str:
    return "".join([f" {flag}" for flag in flags]) if flags else ""


def _aligned(align: int | None) -> str:
    return "" if align is None else f", align {align}"


def _binary(opname: str) -> Callable[..., Operand]:
    def build(self: "IRBuilder", a: Operand, b: Operand, flags: Sequence[str] = ()) -> Instruction:
        assert a.type == b.type, (opname, a.type, b.type)
        result = Instruction(a.type, self._add(f"{opname}{_words(flags)} {a}, {b.text}"))
        result.opname, result.operands, result.flags = opname, (a, b), flags
        return result

    return build


def _cast(opname: str) -> Callable[..., Operand]:
    def build(self: "IRBuilder", value: Operand, to: Type) -> Operand:
        return value if value.type == to else Operand(to, self._add(f"{opname} {value} to {to}"))

    return build


def _comparison(opname: str, prefix: str) -> Callable[..., Operand]:
    def build(self: "IRBuilder", symbol: str, a: Operand, b: Operand) -> Operand:
        assert a.type == b.type, (opname, a.type, b.type)
        is_plain = symbol not in _ORDERS or (opname == "icmp" and symbol in ("==", "!="))
        predicate = ("" if is_plain else prefix) + _ORDERS.get(symbol, symbol)
        return Operand(BIT, self._add(f"{opname} {predicate} {a}, {b.text}"))

    return build


class IRBuilder:
    """Adds to the end of `block`."""

    def __init__(self, block: Block) -> None:
        self.block, self._new_name = block, block.new_name
        self.debug_metadata = ""  # ends each line

    def position_at_end(self, block: Block) -> None:
        self.block = block

    def _add(self, text: str) -> str:
        name = self._new_name()
        self.block.lines.append(f"  {name} = {text}{self.debug_metadata}")
        return name

    def _do(self, text: str) -> None:
        self._new_name()
        self.block.lines.append(f"  {text}{self.debug_metadata}")

    add, sub, mul, shl, ashr, lshr = map(_binary, ("add", "sub", "mul", "shl", "ashr", "lshr"))
    sdiv, udiv, srem, urem = map(_binary, ("sdiv", "udiv", "srem", "urem"))
    and_, or_, xor = map(_binary, ("and", "or", "xor"))
    fadd, fsub, fmul, fdiv = map(_binary, ("fadd", "fsub", "fmul", "fdiv"))
    trunc, zext, sext, fptrunc, fpext = map(_cast, ("trunc", "zext", "sext", "fptrunc", "fpext"))
    sitofp, uitofp, bitcast, ptrtoint = map(_cast, ("sitofp", "uitofp", "bitcast", "ptrtoint"))
    fptosi, fptoui = map(_cast, ("fptosi", "fptoui"))
    icmp_signed, icmp_unsigned = _comparison("icmp", "s"), _comparison("icmp", "u")
    fcmp_ordered, fcmp_unordered = _comparison("fcmp", "o"), _comparison("fcmp", "u")

    def not_(self, value: Operand) -> Operand:
        return self.xor(value, value.type(-1))

    def fneg(self, value: Operand) -> Operand:
        return Operand(value.type, self._add(f"fneg {value}"))

    def select(self, condition: Operand, a: Operand, b: Operand) -> Operand:
        assert a.type == b.type, (a.type, b.type)
        return Operand(a.type, self._add(f"select {condition}, {a}, {b}"))

    def phi(self, type_: Type) -> Phi:
        phi = Phi(type_, self._new_name())
        phi.incomings = []
        self.block.lines.append(_PhiLine(phi, self.debug_metadata))
        return phi

    def pack(self, members: Sequence[Operand]) -> Operand:
        packed = Operand(structure(member.type for member in members), "undef")
        for number, member in enumerate(members):
            packed = Operand(packed.type, self._add(f"insertvalue {packed}, {member}, {number}"))
        return packed

    def extract_value(self, packed: Operand, number: int) -> Operand:
        return Operand(_members(packed.type)[number], self._add(f"extractvalue {packed}, {number}"))

    def alloca(self, block: Block, size: int) -> Memory:
        """It goes before the last line of `block`, and belongs to no line of the source."""
        memory = Memory(POINTER, self._new_name())
        memory.allocated_type = Type(f"[{size} x i8]")
        block.lines.insert(-1, f"  {memory.text} = alloca {memory.allocated_type}, align 16")
        return memory

    def gep(self, base: Operand, index: Operand, step: Type, inbounds: bool = False) -> Operand:
        text = f"getelementptr{' inbounds' * inbounds} {step}, {base}, {index}"
        return Operand(POINTER, self._add(text))

    def load(self, address: Operand, typ: Type, align: int | None = None) -> Operand:
        return Operand(typ, self._add(f"load {typ}, {address}{_aligned(align)}"))

    def store(self, value: Operand, address: Operand, align: int | None = None) -> None:
        self._do(f"store {value}, {address}{_aligned(align)}")

    def load_atomic(self, address: Operand, order: str, align: int, typ: Type) -> Operand:
        return Operand(typ, self._add(f"load atomic {typ}, {address} {order}, align {align}"))

    def store_atomic(self, value: Operand, address: Operand, order: str, align: int) -> None:
        self._do(f"store atomic {value}, {address} {order}, align {align}")

    def atomic_rmw(self, operation: str, address: Operand, value: Operand, order: str) -> Operand:
        return Operand(value.type, self._add(f"atomicrmw {operation} {address}, {value} {order}"))

    def cmpxchg(self, address: Operand, old: Operand, new: Operand, *orders: str) -> Operand:
        text = f"cmpxchg {address}, {old}, {new}{_words(orders)}"
        return Operand(structure([old.type, BIT]), self._add(text))

    def fence(self, order: str, scope: str | None) -> None:
        self._do(f'fence syncscope("{scope}") {order}' if scope else f"fence {order}")

    def call(
        self, function: Function, arguments: Sequence[Any], flags: Sequence[str] = ()
    ) -> Operand:
        assert [a.type for a in arguments] == [a.type for a in function.args], function.name
        listed = ", ".join(map(str, arguments))
        text = f'call{_words(flags)} {function.result} @"{function.name}"({listed})'
        if function.result != VOID:
            return Operand(function.result, self._add(text))
        self._do(text)
        return Operand(VOID, "")

    def branch(self, block: Block) -> None:
        self._do(f"br label {block.text}")

    def cbranch(self, condition: Operand, yes: Block, no: Block) -> None:
        self._do(f"br {condition}, label {yes.text}, label {no.text}")

    def ret(self, value: Operand) -> None:
        self._do(f"ret {value}")

    def ret_void(self) -> None:
        self._do("ret void")

    def unreachable(self) -> None:
        self._new_name()
        self.block.lines.append("  unreachable")  # it belongs to no line of the source


@functools.lru_cache(maxsize=256)
def _members(type_: Type) -> list[Type]:
    return [*map(Type, type_[1:-1].split(", "))]

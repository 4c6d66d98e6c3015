"""Instructions, and the blocks that hold them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Self

from .attributes import NO_ATTRIBUTES, Attributes
from .metadata import Metadata
from .types import I8, LABEL, Type
from .values import User, Value

INTEGER_BINARY = frozenset(
    ["add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor"]
)
FLOAT_BINARY = frozenset(["fadd", "fsub", "fmul", "fdiv", "frem"])
FAST_MATH = ("reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn")


class Instruction(User):
    """Operands are in the order of the text. A phi's alternate between values and blocks."""

    flags: tuple[str, ...] = ()  # such as nsw, inbounds and volatile; `fast` is spelled out
    predicate = ""  # of a comparison, or the operation of an atomicrmw
    element = I8  # what an alloca holds, or a getelementptr steps over
    align = 0  # in bytes, where it is given
    scope = ""  # of an atomic operation; empty for the whole system
    orderings: tuple[str, ...] = ()
    indices: tuple[int, ...] = ()  # of an extractvalue or insertvalue
    metadata: Mapping[str, str] = MappingProxyType({})  # such as "dbg" to "!12"

    def __init__(self, opcode: str, type_: Type, operands: Sequence[Value] = ()) -> None:
        self.opcode, self.type, self._users = opcode, type_, {}
        self.operation = opcode  # or for the call of an intrinsic its name, such as "llvm.smin"
        self.block: Block = DETACHED
        self.previous: Instruction | None = None
        self.next: Instruction | None = None
        self.operands = operands
        for each in operands:
            if (users := each._users) is not None:
                users[self] = None

    def __repr__(self) -> str:
        return f"<{self.operation} {self.name}>"

    @property
    def incoming(self) -> "list[tuple[Value, Block]]":
        """Of a phi: each value, with the block that it comes from."""
        return list(zip(self.operands[::2], self.operands[1::2], strict=True))  # type: ignore[arg-type]

    @property
    def address(self) -> Value:
        """Of a load, a store, an atomic operation or a getelementptr."""
        return self.operands[self.opcode == "store"]

    @property
    def is_plain_access(self) -> bool:
        """Whether it is a load or a store that is neither volatile nor atomic."""
        return self.opcode in ("load", "store") and not self.flags

    def attach(self, kind: str, node: str | None) -> None:
        """None removes that kind of metadata."""
        self.metadata = {k: n for k, n in {**self.metadata, kind: node}.items() if n is not None}

    def detach(self) -> Self:
        """Takes it out of its block, to be put somewhere else."""
        block, before, after = self.block, self.previous, self.next
        if before:
            before.next = after
        else:
            block.first = after
        if after:
            after.previous = before
        else:
            block.last = before
        self.block, self.previous, self.next = DETACHED, None, None
        return self

    def erase(self) -> None:
        self.detach().set_operands(())

    def substitute(self, other: Value) -> None:
        """Replaces every use, and erases this instruction."""
        if self.name and not other.name and isinstance(other, Instruction):
            other.name = self.name
        self.replace_with(other)
        self.erase()

    def clone(self, replaced: Mapping[Value, Value] = MappingProxyType({})) -> Self:
        """A copy that is in no block, with the operands that `replaced` gives."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        Instruction.__init__(
            copy, self.opcode, self.type, [replaced.get(each, each) for each in self.operands]
        )
        copy.operation = self.operation
        return copy


class Call(Instruction):
    """A call or an invoke. Its operands are the arguments, those of any bundles, an invoke's two
    blocks, and last the callee."""

    tail = ""  # tail, musttail or notail
    convention = ""
    attributes = result_attributes = NO_ATTRIBUTES
    signature: Type | None = None  # only where the callee is variadic
    bundles: tuple[tuple[str, int], ...] = ()  # each tag, with its number of operands

    def __init__(
        self, opcode: str, type_: Type, operands: Sequence[Value], attributes: Sequence[Attributes]
    ) -> None:
        super().__init__(opcode, type_, operands)
        self.argument_attributes = tuple(attributes)  # one for each argument
        self.operation = getattr(operands[-1], "intrinsic", "") or opcode

    def set_operands(self, operands: "Sequence[Value]") -> None:  # type: ignore[override]
        super().set_operands(operands)
        self.operation = (operands and getattr(operands[-1], "intrinsic", "")) or self.opcode

    @property
    def callee(self) -> Value:
        return self.operands[-1]

    @callee.setter
    def callee(self, value: Value) -> None:
        self.set_operand(-1, value)

    @property
    def arguments(self) -> Sequence[Value]:
        return self.operands[: len(self.argument_attributes)]


class Unknown(Instruction):
    """An instruction or a debug record that is kept as text, with `{}` for each operand.
    Nothing may be assumed of an instruction's effects."""

    template = ""

    @property
    def is_debug_record(self) -> bool:
        return self.opcode[0] == "#"

    @property
    def described(self) -> tuple[str, list[str]]:
        """Of a record such as #dbg_declare: the variable's node, and its expression's words."""
        _, variable, expression, *_ = Metadata().operands(self.template)
        return variable, Metadata().operands(expression)


class Block(Value):
    """Iterating gives its instructions, and the one in hand may be erased or replaced."""

    def __init__(self, name: str = "") -> None:
        super().__init__(LABEL, name)
        self.first: Instruction | None = None
        self.last: Instruction | None = None

    def __iter__(self) -> Iterator[Instruction]:
        each = self.first
        while each:
            following = each.next
            yield each
            each = following

    @property
    def terminator(self) -> Instruction:
        assert self.last, "the block is empty"
        return self.last

    @property
    def phis(self) -> list[Instruction]:
        return list(itertools.takewhile(lambda each: each.opcode == "phi", self))

    @property
    def successors(self) -> "list[Block]":
        """One for each edge."""
        return [each for each in self.terminator.operands if isinstance(each, Block)]

    def insert(self, new: Instruction, before: Instruction | None = None) -> Instruction:
        """By default at the end."""
        previous = before.previous if before else self.last
        new.block, new.previous, new.next = self, previous, before
        if previous:
            previous.next = new
        else:
            self.first = new
        if before:
            before.previous = new
        else:
            self.last = new
        return new


DETACHED = Block("detached")  # the block of an instruction that is in none

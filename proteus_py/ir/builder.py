"""Makes instructions, and puts each at one place in a block."""

from collections.abc import Sequence
from typing import Self, TypeVar

from .attributes import NO_ATTRIBUTES
from .instructions import Block, Call, Instruction
from .layout import DataLayout
from .module import Function, Module
from .types import I1, I8, I64, PTR, VOID, Type
from .values import Expression, InlineAssembly, Value, integer

_I = TypeVar("_I", bound=Instruction)

# Where an operand may be a Python int, it takes the type of the other operand.
Operand = Value | int


def _like(operand: Operand, type_: Type) -> Value:
    return integer(type_, operand) if isinstance(operand, int) else operand


class Builder:
    """What it makes goes before `place`, or with none at the end of the block, and has the source
    line of `place`."""

    def __init__(self, module: Module, block: Block, place: Instruction | None = None) -> None:
        self.module, self._block, self._place = module, block, place
        self._line = place.metadata.get("dbg") if place else None

    @classmethod
    def before(cls, module: Module, place: Instruction) -> Self:
        return cls(module, place.block, place)

    @classmethod
    def after(cls, module: Module, place: Instruction) -> Self:
        """After a phi means after all of its block's phis."""
        following = place.next
        while following and following.opcode in ("phi", "landingpad"):
            following = following.next
        builder = cls(module, place.block, following)
        builder._line = place.metadata.get("dbg")
        return builder

    @classmethod
    def at_entry(cls, function: Function) -> Self:
        return cls(function.module, function.blocks[0], function.blocks[0].first)

    def insert(self, made: _I, flags: Sequence[str] = ()) -> _I:
        if flags:
            made.flags = tuple(flags)
        if self._line:
            made.attach("dbg", self._line)
        self._block.insert(made, self._place)
        return made

    def binary(self, opcode: str, a: Value, b: Operand, *flags: str) -> Instruction:
        return self.insert(Instruction(opcode, a.type, (a, _like(b, a.type))), flags)

    def unary(self, opcode: str, a: Value, *flags: str) -> Instruction:
        return self.insert(Instruction(opcode, a.type, (a,)), flags)

    def compare(self, predicate: str, a: Value, b: Operand) -> Instruction:
        opcode = "fcmp" if a.type.scalar.kind == "float" else "icmp"
        made = self.insert(Instruction(opcode, a.type.with_scalar(I1), (a, _like(b, a.type))))
        made.predicate = predicate
        return made

    def cast(self, opcode: str, a: Value, type_: Type, *flags: str) -> Instruction:
        return self.insert(Instruction(opcode, type_, (a,)), flags)

    def select(self, condition: Value, a: Value, b: Operand) -> Instruction:
        return self.insert(Instruction("select", a.type, (condition, a, _like(b, a.type))))

    def phi(self, type_: Type, incoming: Sequence[tuple[Value, Block]]) -> Instruction:
        return self.insert(Instruction("phi", type_, [each for edge in incoming for each in edge]))

    def extract(self, aggregate: Value, index: int) -> Instruction:
        """A field of a struct that has no name."""
        made = Instruction("extractvalue", aggregate.type.elements[index], (aggregate,))
        made.indices = (index,)
        return self.insert(made)

    def offset(self, base: Value, index: Operand, *flags: str, element: Type = I8) -> Instruction:
        """A getelementptr, by default in bytes."""
        made = Instruction("getelementptr", base.type, (base, _like(index, I64)))
        made.element = element
        return self.insert(made, flags)

    def alloca(self, element: Type, align: int = 0) -> Instruction:
        """Returns a flat pointer, even where the stack has an address space of its own."""
        made = self.insert(Instruction("alloca", DataLayout(self.module).stack_pointer))
        made.element, made.align = element, align
        return made if made.type is PTR else self.cast("addrspacecast", made, PTR)

    def load(self, type_: Type, address: Value, align: int = 0) -> Instruction:
        made = Instruction("load", type_, (address,))
        made.align = align
        return self.insert(made)

    def store(self, value: Value, address: Value, align: int = 0) -> Instruction:
        made = Instruction("store", VOID, (value, address))
        made.align = align
        return self.insert(made)

    def call(self, callee: Value, *arguments: Value, result: Type | None = None) -> Call:
        """`result` is needed unless the callee is a declared function."""
        if result is None:
            assert isinstance(callee, Function)
            result = callee.result
        made = Call("call", result, [*arguments, callee], [NO_ATTRIBUTES] * len(arguments))
        if isinstance(callee, Function) and not callee.intrinsic:
            made.convention = callee.convention
        return self.insert(made)

    def intrinsic(self, name: str, result: Type, *arguments: Value) -> Call:
        """`name` is one such as "llvm.smin", to which LLVM adds the types."""
        return self.call(self.module.symbol(name), *arguments, result=result)

    def assume(self, condition: Value) -> Call:
        return self.intrinsic("llvm.assume", VOID, condition)

    def pure_assembly(self, code: str, constraints: str, result: Type, *arguments: Value) -> Call:
        made = self.call(InlineAssembly(code, constraints), *arguments, result=result)
        made.attributes = _PURE
        return made

    def evaluate(self, expression: Expression, operands: Sequence[Value]) -> Instruction:
        """The instruction that does to `operands` what a constant expression does to its own."""
        made = Instruction(expression.opcode, expression.type, operands)
        made.element = expression.element or I8
        return self.insert(made, [f for f in expression.flags if not f.startswith("inrange")])

    def branch(self, *operands: Value) -> Instruction:
        """Takes a block, or a condition and two blocks."""
        return self.insert(Instruction("br", VOID, operands))

    def ret(self, *value: Value) -> Instruction:
        return self.insert(Instruction("ret", VOID, value))


_PURE = NO_ATTRIBUTES + "nounwind willreturn memory(none)"

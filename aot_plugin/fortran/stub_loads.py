"""The part of a stub that finds the folded values, for the runtime to read as if they were more
arguments. It has no branch: what is absent or not allocated reads as zeros."""

from proteus_py import ir
from proteus_py.core.fortran import EXTENT, STRIDE
from proteus_py.core.places import Place
from proteus_py.ir.types import I64, PTR

from ..extraction.stub import Stub
from .variables import Formula, Variable

_OPCODES = {"+": "add", "-": "sub", "*": "mul"}


class StubLoads:
    def __init__(self, stub: Stub) -> None:
        self._stub, self._build = stub, stub.build
        self.sizes: list[int] = []

    def _address(self, place: Place, otherwise: ir.Value | None = None) -> ir.Value:
        stub, root = self._stub, place.root
        pointer: ir.Value = (
            stub.module.globals[root] if isinstance(root, str) else stub.parameters[root]
        )
        for offset in place.offsets[:-1]:
            pointer = self._build.load(PTR, stub.address_in(pointer, offset))
        return stub.address_in(pointer, place.offsets[-1], otherwise)

    def _integer(self, formula: Formula) -> ir.Value:
        build = self._build
        if isinstance(formula, int):
            return ir.integer(I64, formula)
        if isinstance(formula, Variable):
            bits, value = 8 * (formula.type.size or 0), None
            if formula.place:
                value = build.load(ir.types.integer(bits), self._address(formula.place), 1)
            number = value or self._stub.parameters[formula.arguments[0]]
            return (
                number if bits == 64 else build.cast("sext" if bits < 64 else "trunc", number, I64)
            )
        operator, left, right = formula[0], self._integer(formula[1]), self._integer(formula[2])
        if operator in _OPCODES:
            return build.binary(_OPCODES[operator], left, right)
        test = build.compare("sgt" if operator == "max()" else "slt", left, right)
        return build.select(test, left, right)

    def _pass(self, address: ir.Value, size: int) -> int:
        position = len(self._stub.parameters) + len(self.sizes)
        self._stub.passed[position] = address
        self.sizes.append(size)
        return position

    # Each of these returns the position of the new argument.

    def number(self, place: Place, size: int) -> int:
        return self._pass(self._address(place), size)

    def presence(self, argument: int) -> int:
        is_present = self._build.compare("ne", self._stub.parameters[argument], ir.NULL)
        return self._pass(self._stub.spilled(is_present), 1)

    def pointer(self, place: Place) -> int:
        return self._pass(self._stub.spilled(self._address(place, ir.NULL)), 8)

    def count(self, array: Variable) -> int:
        """Of its elements, or 0 if they do not follow each other in memory."""
        build, count = self._build, self._integer(1)
        for axis in range(len(array.type.extents)):
            formula = array.word("size", axis, EXTENT) if array.descriptor else array.extents[axis]
            assert formula is not None
            extent = self._integer(("max()", formula, 0))
            if array.descriptor:
                dense = build.binary("mul", count, array.type.element.size or 0)
                follows = build.compare(
                    "eq", self._integer(array.word("stride", axis, STRIDE)), dense
                )
                is_dense = build.binary("or", follows, build.compare("eq", extent, 1))
                extent = build.select(is_dense, extent, 0)
            count = build.binary("mul", count, extent)
        return self._pass(self._stub.spilled(count), 8)

"""The part of a stub that finds the folded values, for the runtime to read as if they were more
arguments. It has no branch: what is absent or not allocated reads as zeros."""

import itertools
from collections.abc import Sequence

from proteus_py.core.fortran import EXTENT, STRIDE
from proteus_py.core.ir_syntax import spelled
from proteus_py.core.places import Place

from ..extraction.dispatch import address_of_argument
from ..extraction.ir_text import Argument
from .variables import Formula, Variable

_OPCODES = {"+": "add", "-": "sub", "*": "mul"}
_ZEROS = "%proteus.zeros"


class Readings:
    def __init__(self, arguments: Sequence[Argument]) -> None:
        self._arguments, self._numbers = arguments, itertools.count()
        self.lines = [f"  {_ZEROS} = alloca i128", f"  store i128 0, ptr {_ZEROS}"]
        self.sizes: list[int] = []

    def _emit(self, operation: str) -> str:
        self.lines.append(f"  {(name := f'%proteus.r{next(self._numbers)}')} = {operation}")
        return name

    def _address(self, place: Place, otherwise: str = _ZEROS) -> str:
        root = place.root
        pointer = spelled(root) if isinstance(root, str) else self._arguments[root].name
        for number, offset in enumerate(place.offsets, 1):
            is_null = self._emit(f"icmp eq ptr {pointer}, null")
            address = self._emit(f"getelementptr i8, ptr {pointer}, i64 {offset}")
            is_last = number == len(place.offsets)
            instead = otherwise if is_last else _ZEROS
            pointer = self._emit(f"select i1 {is_null}, ptr {instead}, ptr {address}")
            pointer = pointer if is_last else self._emit(f"load ptr, ptr {pointer}")
        return pointer

    def _integer(self, formula: Formula) -> str:
        if isinstance(formula, int):
            return str(formula)
        if isinstance(formula, Variable):
            type_ = f"i{8 * (formula.type.size or 0)}"
            if formula.place:
                value = self._emit(f"load {type_}, ptr {self._address(formula.place)}, align 1")
            else:
                value = self._arguments[formula.arguments[0]].name
            cast = {"i64": "bitcast", "i128": "trunc"}.get(type_, "sext")
            return self._emit(f"{cast} {type_} {value} to i64")
        operator, left, right = formula[0], self._integer(formula[1]), self._integer(formula[2])
        if operator in _OPCODES:
            return self._emit(f"{_OPCODES[operator]} i64 {left}, {right}")
        test = self._emit(f"icmp {'sgt' if operator == 'max()' else 'slt'} i64 {left}, {right}")
        return self._emit(f"select i1 {test}, i64 {left}, i64 {right}")

    def _pass(self, address: str, size: int) -> int:
        position = len(self._arguments) + len(self.sizes)
        self.lines.append(f"  {address_of_argument(position)} = bitcast ptr {address} to ptr")
        self.sizes.append(size)
        return position

    def _pass_value(self, type_: str, value: str, size: int) -> int:
        slot = self._emit(f"alloca {type_}")
        self.lines.append(f"  store {type_} {value}, ptr {slot}")
        return self._pass(slot, size)

    # Each of these returns the position of the new argument.

    def number(self, place: Place, size: int) -> int:
        return self._pass(self._address(place), size)

    def presence(self, argument: int) -> int:
        is_present = self._emit(f"icmp ne ptr {self._arguments[argument].name}, null")
        return self._pass_value("i8", self._emit(f"zext i1 {is_present} to i8"), 1)

    def pointer(self, place: Place) -> int:
        return self._pass_value("ptr", self._address(place, "null"), 8)

    def count(self, array: Variable) -> int:
        """Of its elements, or 0 if they do not follow each other in memory."""
        count = "1"
        for axis in range(len(array.type.extents)):
            formula = array.word("size", axis, EXTENT) if array.descriptor else array.extents[axis]
            assert formula is not None
            extent = self._integer(("max()", formula, 0))
            if array.descriptor:
                dense = self._emit(f"mul i64 {count}, {array.type.element.size}")
                stride = self._integer(array.word("stride", axis, STRIDE))
                follows = self._emit(f"icmp eq i64 {stride}, {dense}")
                is_single = self._emit(f"icmp eq i64 {extent}, 1")
                is_dense = self._emit(f"or i1 {follows}, {is_single}")
                extent = self._emit(f"select i1 {is_dense}, i64 {extent}, i64 0")
            count = self._emit(f"mul i64 {count}, {extent}")
        return self._pass_value("i64", count, 8)

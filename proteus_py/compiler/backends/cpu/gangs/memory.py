"""Lays out the memory in which threads keep their values while others run."""

import math

from .....ir import Builder, DataLayout, Function, Instruction, Integer, Value
from .....ir.control_flow import is_static_alloca, places_of_use, remove_calls

LINE = 64  # the bytes of a cache line, to which the runtime aligns this memory


def rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step


class Layout:
    def __init__(self) -> None:
        self._end = 0

    def add(self, size: int, alignment: int) -> int:
        """Returns the offset."""
        start = rounded_up(self._end, alignment)
        self._end = start + size
        return start

    @property
    def size(self) -> int:
        return rounded_up(self._end, LINE)


def local_arrays(function: Function) -> dict[Instruction, int]:
    """The allocas that have to leave the stack, with their sizes. One that is aligned to more than
    a line belongs to loaded code, in which no threads meet, and so it may stay."""
    remove_calls(function, ("llvm.lifetime.start", "llvm.lifetime.end"))
    layout = DataLayout(function.module)
    return {
        each: rounded_up(
            layout.size(each.element)
            * math.prod(count.value for count in each.operands if isinstance(count, Integer)),
            each.align or 1,
        )
        for each in function.blocks[0]
        if is_static_alloca(each, function) and each.align <= LINE
    }


def move_arrays(function: Function, memory: Value, layout: Layout) -> None:
    """Each use gets its own address, so that none has to be kept across a pause."""
    for each, size in local_arrays(function).items():
        offset = layout.add(size, each.align or 1)
        for place, user, number in list(places_of_use(each)):
            user.set_operand(number, Builder.before(function.module, place).offset(memory, offset))
        each.erase()

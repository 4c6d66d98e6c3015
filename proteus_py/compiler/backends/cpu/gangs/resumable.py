"""Lets a function return in the middle, and go on from there when it is called again."""

from ..... import ir
from .....ir import Block, Builder, Function, Instruction, Parameter, Value
from .....ir.control_flow import keep_in_memory, live_into, new_block, split_before, switch
from .....ir.types import I32, PTR
from .memory import LINE, Layout, move_arrays

DONE = -2  # the state of a function that has ended. One that has not begun has 0


def make_resumable(function: Function, pauses: dict[Instruction, bool]) -> int:
    """It returns before each of those instructions. It gets two more parameters at the front, its
    state and its frame, and returns its next state, which is odd where `pauses` says True. Returns
    the size of the frame."""
    module, layout, sizes = function.module, Layout(), ir.DataLayout(function.module)
    state, frame = Parameter(I32, "state"), Parameter(PTR, "frame")
    first = function.blocks[0]
    move_arrays(function, frame, layout)
    for each in function.instructions():
        if each.opcode == "ret":
            each.set_operands([ir.integer(I32, DONE)])
    resumed: dict[Block, Instruction] = {}
    for each in pauses:
        before = each.block
        block = split_before(function, each)
        resumed[block] = before.terminator
    kept = [
        each
        for each in function.instructions()
        if each.opcode != "alloca" and not live_into(each).isdisjoint(resumed)
    ]
    start = new_block(function)
    build = Builder(module, start)
    for each in list(first):
        if each.opcode == "alloca" and each.align > LINE:
            start.insert(each.detach())
    for each in kept:
        offset = layout.add(sizes.size(each.type), sizes.alignment(each.type))
        keep_in_memory(function, each, build.offset(frame, offset, "inbounds"))
    cases: list[Value] = []
    for number, ((block, way_in), is_odd) in enumerate(
        zip(resumed.items(), pauses.values(), strict=True), 1
    ):
        following = ir.integer(I32, 2 * number + is_odd)
        Builder.before(module, way_in).ret(following)
        way_in.erase()
        cases += (following, block)
    switch(module, start, state, first, *cases)
    function.blocks.remove(start)
    function.blocks.insert(0, start)
    function.parameters[:0], function.result = (state, frame), I32
    return layout.size

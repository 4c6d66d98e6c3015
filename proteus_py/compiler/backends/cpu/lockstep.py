"""Runs neighbouring threads in step through their inner loops, as a GPU's warp does.

LLVM vectorizes only innermost loops, and may not reorder a sum of floats, so a thread that sums
in a loop would wait for each addition in turn. If all threads take the same branches, they can
share the branches and whatever else does not depend on x. The rest is written out for each
thread, in its own order, and LLVM packs the copies into vectors.
"""

from collections.abc import Set

from ....ir import Builder, Function, Instruction, Value
from ....ir.types import DOUBLE, FLOAT
from ...analysis.effects import Effects, effects_of, is_outside_call
from ...analysis.loops import Loop, find_loops
from ...analysis.ranges import Ranges
from ...analysis.uniformity import uniformity

LANES = 8
_MOST_INSTRUCTIONS = 400
_LONGEST_UNROLLED = 256  # LLVM may unroll a shorter loop, and then vectorize across threads


def _is_personal(each: Instruction) -> bool:
    """Whether threads must not share it, nor change its order."""
    return is_outside_call(each) or bool(effects_of(each) & (Effects.STACK | Effects.ORDERED))


def _is_long_sum(loop: Loop, ranges: Ranges, varying: Set[Value]) -> bool:
    counters = [ranges.anywhere(each) for each in loop.phis if each.type.kind == "integer"]
    return all(high - low > _LONGEST_UNROLLED for low, high in filter(None, counters)) and any(
        each.type in (FLOAT, DOUBLE) and each in varying for each in loop.phis
    )


def _gains(thread: Function, varying: Set[Value]) -> bool:
    ranges = Ranges(thread)
    loops = find_loops(ranges.dominance)
    # A loop that stores is better vectorized along its own counter.
    return any(_is_long_sum(loop, ranges, varying) for loop in loops) and not any(
        each.opcode == "store" for loop in loops for block in loop.blocks for each in block
    )


def run_in_lockstep(thread: Function) -> bool:
    """Makes the function run LANES threads, from the x that is its first parameter on. Returns
    False, and changes nothing, if that is wrong or no quicker."""
    x, instructions = thread.parameters[0], thread.instructions()
    if len(instructions) > _MOST_INSTRUCTIONS or any(map(_is_personal, instructions)):
        return False
    found = uniformity(thread, [x])
    if found.diverges or not _gains(thread, found.varying):
        return False
    build = Builder.at_entry(thread)
    lanes: list[dict[Value, Value]] = [
        {x: build.binary("add", x, lane, "nuw", "nsw")} for lane in range(LANES)
    ]
    varying = [each for each in instructions if each in found.varying]
    copies = [(lane, each, each.clone()) for each in varying for lane in lanes]
    for lane, each, copy in copies:
        lane[each] = each.block.insert(copy, before=each)
    for lane, _, copy in copies:
        copy.set_operands([lane.get(operand, operand) for operand in copy.operands])
    for each in varying:
        each.erase()
    return True

"""Runs neighbouring threads in step through their inner loops, as a GPU's warp does.

LLVM vectorizes only innermost loops, and may not reorder a sum of floats, so a thread that sums
in a loop would wait for each addition in turn. If all threads take the same branches, they can
share the branches and whatever else does not depend on x. The rest is written out for each
thread, in its own order, and LLVM packs the copies into vectors.

Nor does LLVM vectorize a loop that a check may leave. Threads in step share the check's branch:
all fail if one does, before any of them has used its value.
"""

import functools
from collections.abc import Set

from ....ir import Builder, Function, Instruction, Module, Value
from ....ir.types import DOUBLE, FLOAT
from ...analysis.addresses import Addresses
from ...analysis.effects import Effects, effects_of
from ...analysis.loops import Loop, find_loops
from ...analysis.ranges import Ranges
from ...analysis.uniformity import uniformity
from .checks import Check, checks_in, is_failure, is_opaque_call

_LANES = 8
_MOST_INSTRUCTIONS, _FEW_INSTRUCTIONS = 400, 60
_LONGEST_UNROLLED = 256  # LLVM may unroll a shorter loop, and then vectorize across threads


def _is_personal(each: Instruction) -> bool:
    """Whether threads must not share it, nor change its order."""
    is_ordered = bool(effects_of(each) & (Effects.STACK | Effects.ORDERED))
    return (is_opaque_call(each) or is_ordered) and not is_failure(each)


def _is_long_sum(loop: Loop, ranges: Ranges, varying: Set[Value]) -> bool:
    counters = [ranges.anywhere(each) for each in loop.phis if each.type.kind == "integer"]
    return all(high - low > _LONGEST_UNROLLED for low, high in filter(None, counters)) and any(
        each.type in (FLOAT, DOUBLE) and each in varying for each in loop.phis
    )


def _gains(thread: Function, varying: Set[Value], has_checks: bool) -> bool:
    ranges = Ranges(thread)
    loops = find_loops(ranges.dominance)
    # A loop that stores is better vectorized along its own counter.
    is_held_up = has_checks or any(_is_long_sum(loop, ranges, varying) for loop in loops)
    return is_held_up and not any(
        each.opcode == "store" for loop in loops for block in loop.blocks for each in block
    )


def _lanes_for(x: Value, varying: list[Instruction], module: Module) -> int:
    """Twice as many floats fit a vector, which helps where they lie side by side."""
    addresses, loads = Addresses(module), [each for each in varying if each.opcode == "load"]
    are_adjacent = all(
        each.type is FLOAT and addresses.of(each.address).offset[x,] == 4 for each in loads
    )
    is_single = any(each.type is FLOAT and each.opcode == "phi" for each in varying)
    return _LANES * (2 if is_single and are_adjacent and len(varying) <= _FEW_INSTRUCTIONS else 1)


def _passed(check: Check, lanes: list[dict[Value, Value]], module: Module) -> Value:
    """The condition with which all lanes go on together."""
    build, opcode = Builder.before(module, check.branch), "and" if check.passes_if else "or"
    own = (lane[check.branch.operands[0]] for lane in lanes)
    return functools.reduce(functools.partial(build.binary, opcode), own)


def run_in_lockstep(thread: Function) -> int:
    """Makes the function run several threads, from the x that is its first parameter on, and
    returns how many. Returns 0, and changes nothing, if that is wrong or no quicker."""
    x, instructions = thread.parameters[0], thread.instructions()
    if len(instructions) > _MOST_INSTRUCTIONS or any(map(_is_personal, instructions)):
        return 0
    all_checks = checks_in(thread)
    found = uniformity(thread, [x], agreed={check.branch for check in all_checks})
    checks = [check for check in all_checks if check.branch.operands[0] in found.varying]
    if found.diverges or not _gains(thread, found.varying, bool(checks)):
        return 0
    varying = [each for each in instructions if each in found.varying]
    build = Builder.at_entry(thread)
    lanes: list[dict[Value, Value]] = [
        {x: build.binary("add", x, lane, "nuw", "nsw")}
        for lane in range(_lanes_for(x, varying, thread.module))
    ]
    copies = [(lane, each, each.clone()) for each in varying for lane in lanes]
    for lane, each, copy in copies:
        lane[each] = each.block.insert(copy, before=each)
    for lane, _, copy in copies:
        copy.set_operands([lane.get(operand, operand) for operand in copy.operands])
    for check in checks:
        check.branch.set_operand(0, _passed(check, lanes, thread.module))
    for each in varying:
        each.erase()
    return len(lanes)

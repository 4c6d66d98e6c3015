"""Says of a loop's counter that it does not wrap, where the loop would otherwise never end.

PTX has lost what C++ promises of signed overflow, and without that LLVM cannot count the rounds of
`for (int i = first; i < n; i += 256)` for an `n` that is not folded.
"""

from collections.abc import Iterator

from ...ir import Function, Instruction, Integer
from ..analysis.dominators import dominance
from ..analysis.loops import Loop, find_loops
from ..analysis.ranges import NEGATED, Ranges


def _steps_below_limit(loop: Loop) -> Iterator[tuple[Instruction, Instruction]]:
    """A counter and its next value, if the loop goes on exactly while that is below a limit."""
    if len(loop.exits) != 1:
        return
    (branch,), inside = loop.exits, loop.blocks
    if [branch.block] != loop.latches or branch.opcode != "br":
        return
    test = branch.operands[0]
    if not isinstance(test, Instruction) or test.opcode != "icmp" or test.predicate[0] != "s":
        return
    order, (step, limit) = test.predicate[1:], test.operands
    order = order if branch.operands[1] is loop.header else NEGATED[order]
    if not isinstance(step, Instruction) or step.opcode != "add" or "nsw" in step.flags:
        return
    if order == "lt" and getattr(limit, "block", None) not in inside:
        counters = (phi for phi in loop.phis if (step, branch.block) in phi.incoming)
        yield from ((phi, step) for phi in counters if step.operands[0] is phi)


def mark_finite_counters(function: Function) -> None:
    """A step that is a power of two comes round to the same values after it has wrapped."""
    loops = find_loops(dominance(function)) if function.mentions("phi") else []
    found = [each for loop in loops for each in _steps_below_limit(loop)]
    ranges = found and Ranges(function)
    for phi, step in found:
        size = step.operands[1].value if isinstance(step.operands[1], Integer) else 0
        starts = [ranges and ranges.anywhere(v) for v, _ in phi.incoming if v is not step]
        room = (1 << phi.type.bits - 1) - size
        if size > 0 and size.bit_count() == 1 and all(each and each[1] < room for each in starts):
            step.flags += ("nsw",)

"""Runs neighbouring threads in step through their inner loops, as a GPU's warp does.

LLVM vectorizes only innermost loops, and may not reorder a sum of floats, so a thread that sums
in a loop would wait for each addition in turn. If all threads take the same branches, they can
share the branches and whatever else does not depend on x. The rest is written out for each
thread, in its own order, and LLVM packs the copies into vectors.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from .listing import Block, Function, Instruction
from .ranges import Ranges

LANES = 8
_MOST_INSTRUCTIONS = 400
_LONGEST_UNROLLED = 256  # LLVM may unroll a shorter loop, and then vectorize across threads

# Memory of the thread's own, and effects whose number or order can be seen.
_PERSONAL = re.compile(r"\b(?:alloca|atomic|atomicrmw|cmpxchg|fence|volatile|asm) ")
_UNKNOWN_CALL = re.compile(r"\bcall (?!.*@llvm\.)")
_FLOAT_PHI = re.compile(r" = phi (?:\w+ )*(?:float|double) ")


def calls_out(thread: Function) -> bool:
    """Whether it calls code that may have effects, or a stack, that its own text does not show."""
    return _UNKNOWN_CALL.search(str(thread)) is not None


def _varying(instructions: list[Instruction], x: str) -> set[str]:
    users = defaultdict(list)
    for each in instructions:
        if each.text.startswith("%"):
            result, *operands = each.names
            for operand in operands:
                users[operand].append(result)
    varying, pending = set(), [x]
    while pending:
        if (name := pending.pop()) not in varying:
            varying.add(name)
            pending += users[name]
    return varying


def _looping(ranges: Ranges) -> set[Block]:
    inside = set()
    for header, latches in ranges.dominance.latches().items():
        loop, pending = {header}, list(latches)
        while pending:
            if (block := pending.pop()) not in loop:
                loop.add(block)
                pending += ranges.dominance.predecessors[block]
        inside |= loop
    return inside


def _is_long_sum(header: Block, ranges: Ranges, varying: set[str]) -> bool:
    phis = [each for each in header.instructions if " = phi " in each.text]
    counters = [ranges.of(each) for each in phis if each.opcode]
    return all(high - low > _LONGEST_UNROLLED for low, high in filter(None, counters)) and any(
        _FLOAT_PHI.search(each.text) and each.names[0] in varying for each in phis
    )


def _gains(thread: Function, varying: set[str]) -> bool:
    ranges = Ranges(thread)
    # A loop that stores is better vectorized along its own counter.
    return any(_is_long_sum(h, ranges, varying) for h in ranges.dominance.latches()) and not any(
        each.text.startswith("store ") for block in _looping(ranges) for each in block.instructions
    )


def in_lockstep(thread: Function, x: str) -> Function | None:
    """A function that runs LANES threads from `x` on; None if that is wrong or no quicker."""
    blocks = list(thread.blocks.values())
    instructions = [each for block in blocks for each in block.instructions]
    if len(instructions) > _MOST_INSTRUCTIONS or any(
        _PERSONAL.search(i.text) for i in instructions
    ):
        return None
    if calls_out(thread):
        return None
    varying = _varying(instructions, x)
    diverges = any(varying.intersection(block.instructions[-1].names) for block in blocks)
    if diverges or not _gains(thread, varying):
        return None
    numbers = {name: number for number, name in enumerate(sorted(varying))}

    def of_lane(lane: int, name: str) -> str:
        return f"%lane{lane}.of.{numbers[name]}" if name in varying else name

    def copies(block: Block) -> Iterator[Instruction]:
        if block is blocks[0]:
            for lane in range(LANES):
                yield Instruction(f"{of_lane(lane, x)} = add nuw nsw i64 {x}, {lane}")
        for each in block.instructions:
            if varying.isdisjoint(each.names):
                yield each
            else:
                yield from (each.renamed(partial(of_lane, lane)) for lane in range(LANES))

    return Function(thread.header, {b.label: Block(b.label, [*copies(b)]) for b in blocks}, {})

"""Finds the loops of a function."""

import functools
from dataclasses import dataclass

from ...ir import Block, Instruction
from .dominators import Dominance


@dataclass(frozen=True, eq=False)
class Loop:
    header: Block
    latches: list[Block]  # the blocks that branch back to the header
    dominance: Dominance

    @functools.cached_property
    def blocks(self) -> set[Block]:
        """With those of the loops inside it."""
        inside, pending = {self.header}, list(self.latches)
        while pending:
            if (block := pending.pop()) not in inside:
                inside.add(block)
                pending += self.dominance.predecessors[block]
        return inside

    @property
    def phis(self) -> list[Instruction]:
        """The values that it carries from one iteration to the next."""
        return self.header.phis

    @property
    def exits(self) -> list[Instruction]:
        """The branches that may leave it."""
        inside = self.blocks
        return [block.terminator for block in inside if not inside.issuperset(block.successors)]


def find_loops(dominance: Dominance) -> list[Loop]:
    """An outer loop comes before those inside it."""
    place = {block: number for number, block in enumerate(dominance.order)}
    return [
        Loop(block, latches, dominance)
        for block in dominance.order
        if (latches := [b for b in dominance.predecessors[block] if place[b] >= place[block]])
    ]

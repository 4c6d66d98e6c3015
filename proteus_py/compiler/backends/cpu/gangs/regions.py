"""Cuts the code of a thread into regions. A gang runs each region as one loop over its threads.

A region is a chain of common blocks, with the private blocks between and after them. It ends at
a meeting, and wherever the gang as a whole branches or joins.
"""

from collections import Counter
from dataclasses import dataclass, field

from .....ir import Block, Instruction, Integer, Value
from .....ir.control_flow import (
    incoming_from,
    live_into,
    phis_of,
    reachable,
    split_before,
    split_edge,
)
from ....analysis.effects import Effects, effects_of
from .convergence import Convergence, Divergent, is_ordered
from .meetings import kind_of

_DIVISIONS = ("udiv", "sdiv", "urem", "srem")
_MOST_COPIES = 3  # of the private blocks that several regions reach, as a share of all the code


@dataclass(eq=False)
class Region:
    chain: list[Block]
    private: list[Block] = field(default_factory=list)
    shared: list[Instruction] = field(default_factory=list)  # the gang computes these once, first
    following: list[Block] = field(default_factory=list)  # the heads of the next regions
    decision: Instruction | None = None  # the branch with which the gang picks one of them

    @property
    def head(self) -> Block:
        return self.chain[0]

    @property
    def blocks(self) -> list[Block]:
        return [*self.chain, *self.private]

    @property
    def loses_threads(self) -> bool:
        """Whether some threads may end in it while others go on."""
        return bool(self.following) and any(b.terminator.opcode == "ret" for b in self.private)


def may_trap(each: Instruction) -> bool:
    is_division = each.opcode in _DIVISIONS
    divisor = each.operands[1] if is_division else None
    return each.opcode == "load" or (
        is_division and not (isinstance(divisor, Integer) and divisor.value > 0)
    )


class _Cutter:
    def __init__(self, found: Convergence) -> None:
        self._found, self._thread = found, found.thread
        self._common = [block for block in found.dominance.order if block not in found.private]
        self._decisions = {block.terminator for block in self._common if self._decides(block)}
        for block in list(self._common):
            if block.terminator in self._decisions:
                self._split_edges(block)
        self._entries = Counter(each for b in self._common for each in self._walk(b)[1])
        self._needed = self._needed_by_gang()

    def _decides(self, block: Block) -> bool:
        """A check is left to the threads, since it would cut a region in two."""
        ways = {each for each in block.successors if each.terminator.opcode != "unreachable"}
        is_common = block in self._found.core and block.terminator not in self._found.varying
        return is_common and len(ways) > 1

    def _split_edges(self, block: Block) -> None:
        """Each way must lead to a common block. The threads set that block's phis before the gang
        decides, unless another way still needs their old values."""
        for way in dict.fromkeys(block.successors):
            others = [each for each in block.successors if each is not way]
            passed = {incoming_from(phi, block) for other in others for phi in phis_of(other)}
            if way in self._found.private or any(
                phi in self._found.varying
                and (phi in passed or not live_into(phi).isdisjoint(others))
                for phi in phis_of(way)
            ):
                self._common.append(split_edge(self._thread, block, way))

    def _walk(self, block: Block) -> tuple[list[Block], list[Block]]:
        """The private blocks that follow a common one, and the common ones that follow those."""
        private = self._found.private
        found = reachable(block.successors, lambda b: b.successors if b in private else [])
        return [b for b in found if b in private], [b for b in found if b not in private]

    def _needed_by_gang(self) -> set[Value]:
        pending: list[Value] = [*self._decisions]
        for block in self._common:
            for each in block:
                if kind_of(each):
                    pending += each.operands
                elif each.opcode == "phi":
                    pending.append(each)
        needed: set[Value] = set()
        while pending:
            each_ = pending.pop()
            is_new = each_ not in needed and each_ not in self._found.varying
            if is_new and isinstance(each_, Instruction):
                needed.add(each_)
                pending += each_.operands
        return needed

    def _share(self, region: Region, block: Block, is_late: bool) -> Block | bool:
        """Picks what the gang computes. A load cannot move up past a store or a branch, after which
        `is_late` holds. Returns that, or the rest of the block if that has to be another region."""
        varying = self._found.varying
        for each in block:
            if kind_of(each) or each is block.last or each.opcode == "phi":
                continue
            if each not in varying and is_late and may_trap(each):
                if each in self._needed:
                    return split_before(self._thread, each)
                varying.add(each)
            if each in varying or not varying.isdisjoint(each.operands):
                varying.add(each)
                is_late |= bool(effects_of(each) & (Effects.WRITES | Effects.ORDERED))
            else:
                region.shared.append(each)
        return is_late

    def _grow(self, head: Block) -> Region:
        region, is_late = Region([head]), False
        while True:
            block = region.chain[-1]
            if isinstance(outcome := self._share(region, block, is_late), Block):
                region.following = [outcome]
                return region
            private, region.following = self._walk(block)
            region.private = list(dict.fromkeys([*region.private, *private]))
            if block.terminator in self._decisions:
                region.decision = block.terminator
            if region.decision or not region.following:
                return region
            (following,) = region.following
            if self._entries[following] > 1 or following in self._found.meetings:
                return region
            region.chain.append(following)
            is_late = outcome or bool(private)

    def _check_locks(self, region: Region) -> None:
        """The next thread would wait for ever for a lock that is released in a later region."""
        if any(map(self._found.spins, region.blocks)):
            later = self._found.before_next_meeting(region.following)
            if any(is_ordered(each) for block in later for each in block):
                raise Divergent

    def run(self) -> list[Region]:
        regions: dict[Block, Region] = {}
        room = _MOST_COPIES * len(self._thread.instructions()) + 500

        def onward(head: Block) -> list[Block]:
            nonlocal room
            regions[head] = region = self._grow(head)
            self._check_locks(region)
            if (room := room - sum(1 for block in region.private for _ in block)) < 0:
                raise Divergent
            return region.following

        reachable([self._thread.blocks[0]], onward)
        return list(regions.values())


def cut_into_regions(found: Convergence) -> list[Region]:
    """A region comes after those that dominate it. What is left to the threads becomes varying."""
    return _Cutter(found).run()

"""Proves that a gang's threads reach each meeting together, and finds what they have in common.

A block from which a meeting can be reached is in the *core*, and any other is a *tail*. A thread
that branches to a tail simply ends. Threads that part within the core must join again before the
next meeting, and the blocks on the way are *private*. The rest of the core is *common*: all threads
that are left pass through it in the same order, so the gang can take its branches once.
"""

from collections.abc import Iterable

from .....ir import Block, Builder, Function, Instruction, Parameter, Value
from .....ir.control_flow import phis_of, predecessors_of, reachable, split_before
from ....analysis.dominators import dominance, immediate_dominators
from ....analysis.effects import Effects, effects_of, is_outside_call
from ....analysis.loops import Loop, find_loops
from ....analysis.ranges import Ranges
from ..checks import is_failure
from .meetings import INDEX, SHUFFLE, kind_of, meetings_in

_LONGEST_UNROLLED = 32  # LLVM unrolls such a loop, and then vectorizes across threads
_MOST_COMMON_IFS = 16  # each costs loops of its own


class Divergent(Exception):
    """The threads cannot be shown to stay together."""


def is_ordered(each: Instruction) -> bool:
    return bool(effects_of(each) & Effects.ORDERED) and not is_failure(each) and not kind_of(each)


def _may_wait(each: Instruction) -> bool:
    """Whether it may be the taking of a lock."""
    return is_ordered(each) and (is_outside_call(each) or bool(each.users))


def _isolate_meetings(thread: Function) -> set[Block]:
    for each in thread.instructions():
        if each.opcode == "phi" and len(each.operands) == 2:
            each.substitute(each.operands[0])
        elif each.opcode in ("invoke", "callbr", "indirectbr"):
            raise Divergent
    blocks = set()
    for each in reversed(meetings_in(thread)):
        assert each.next
        if isinstance(value := each.operands[2], Parameter):  # only an instruction gets a column
            each.set_operand(2, Builder.before(thread.module, each).unary("freeze", value))
        split_before(thread, each.next)
        blocks.add(split_before(thread, each))
    return blocks


class Convergence:
    """Each meeting gets a block of its own. `positions` are what tells the threads apart."""

    def __init__(self, thread: Function, positions: Iterable[Value]) -> None:
        self.thread, self.meetings = thread, _isolate_meetings(thread)
        self.core = set(reachable(list(self.meetings), predecessors_of))
        self.private = {block for block in thread.blocks[1:] if block not in self.core}
        self.varying: set[Value] = set()
        self._end, self.dominance = Block(), dominance(thread)
        backward = {
            block: [each for each in predecessors_of(block) if each not in self.meetings]
            for block in self.core
        }
        ends = [block for block in thread.blocks if block in self.meetings]
        self._joins = immediate_dominators(self._end, {**backward, self._end: ends})
        self._loops = [
            loop
            for loop in find_loops(self.dominance)
            if loop.header in self.core and self.meetings.isdisjoint(loop.blocks)
        ]
        self._spread([*positions, *self._sources()])
        self._keep_loops_private()
        self._limit_common_ifs()

    def _ways(self, block: Block) -> list[Block]:
        return [each for each in dict.fromkeys(block.successors) if each in self.core]

    def before_next_meeting(self, blocks: list[Block]) -> list[Block]:
        return reachable(blocks, lambda b: [] if b in self.meetings else b.successors)

    def _is_if(self, block: Block) -> bool:
        return len(self._ways(block)) > 1 and self._joins[block] is not self._end

    def _sources(self) -> Iterable[Value]:
        """Under a lock each thread reads its own values, and runs on without a pause."""
        instructions = self.thread.instructions()
        waiting = [each.block for each in instructions if _may_wait(each)]
        locked = set(self.before_next_meeting(waiting))
        for each in instructions:
            effects, block = effects_of(each), each.block
            if kind := kind_of(each):
                is_source = kind == SHUFFLE and getattr(each.operands[3], "value", None) != INDEX
            elif each is block.last:
                is_source = block in locked and self._is_if(block)
            else:
                is_plain_load = each.opcode == "load" and effects == Effects.READS
                is_source = bool(effects) and (block in locked or not is_plain_load)
            if is_source or block in self.private:
                yield each

    def spins(self, block: Block) -> bool:
        """Whether a thread may wait there until another has gone further."""
        waits = [each for each in block if _may_wait(each)]
        return any(map(is_outside_call, waits)) or (
            bool(waits) and any(block in loop.blocks for loop in self._loops)
        )

    def _between(self, block: Block) -> list[Block]:
        """The core from the block's branch to the place where its ways join."""
        if (join := self._joins[block]) is self._end:
            raise Divergent

        def onward(each: Block) -> list[Block]:
            return [way for way in self._ways(each) if way is not join]

        return reachable(onward(block), onward)

    def _spread(self, pending: list[Value]) -> None:
        pending.reverse()  # an outer branch then tends to come before those inside it
        while pending:
            if (value := pending.pop()) in self.varying:
                continue
            self.varying.add(value)
            for user in value.users:
                kind = kind_of(user)
                if not kind or (kind == SHUFFLE and user.operands[4] is value):
                    pending.append(user)
            if not isinstance(value, Instruction) or (block := value.block) in self.private:
                continue
            if value is block.last and len(self._ways(block)) > 1:
                between = [each for each in self._between(block) if each not in self.private]
                self.private.update(between)
                pending += (each for inside in between for each in inside)
                pending += phis_of(self._joins[block])

    def _is_long_sum(self, loop: Loop, ranges: Ranges) -> bool:
        """Its additions wait for each other, unless those of many threads are made at once."""
        counters = [ranges.anywhere(each) for each in loop.phis if each.type.kind == "integer"]
        return (
            all(high - low > _LONGEST_UNROLLED for low, high in filter(None, counters))
            and any(each.type.kind == "float" and each in self.varying for each in loop.phis)
            and not any(effects_of(each) & Effects.WRITES for b in loop.blocks for each in b)
        )

    def _keep_loops_private(self) -> None:
        """A loop with no meeting in it is mostly best left to each thread."""
        loops = [loop for loop in self._loops if loop.header not in self.private]
        if not loops:
            return
        ranges = Ranges(self.thread)
        sums = {loop.header for loop in loops if self._is_long_sum(loop, ranges)}
        for loop in loops:
            has_work = any(each in self.varying for block in loop.blocks for each in block)
            if has_work and sums.isdisjoint(loop.blocks):
                self._spread([each for each in loop.exits if self._is_if(each.block)])

    def _limit_common_ifs(self) -> None:
        ifs = [b for b in self.dominance.order if b not in self.private and self._is_if(b)]
        ifs = [block for block in ifs if block.terminator not in self.varying]
        for block in ifs if len(ifs) > _MOST_COMMON_IFS else ():
            if any(each in self.varying for inside in self._between(block) for each in inside):
                self._spread([block.terminator])

"""Makes the code of one thread do the work of several, an instruction of each in turn.

Their loads are then in flight together, and what is the same for all of them is done once. They
keep in step while they agree at each branch. Where they do not, they finish one after another in a
serial copy of the code: from its start if they have had no effect yet, and otherwise from that
branch, with the values that are live there.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ... import ir
from ...ir import Block, Builder, Function, Instruction, Value
from ...ir.control_flow import copy_blocks, places_of_use, reachable, split_before, switch
from ...ir.types import I32
from ..analysis.effects import Effects, effects_of
from ..analysis.uniformity import uniformity

Copy = dict[Value, Value]


class Body(NamedTuple):
    """The code of one thread, which ends by a branch out of its blocks. They are in no function."""

    blocks: list[Block]
    inputs: Sequence[
        Value
    ]  # what differs between the threads: coordinates, and memory of their own
    late: set[Block]  # from these on, it has done what must not be done again
    barriers: set[Instruction]  # one serves all the threads


# Gives the thread of that number its inputs, and says whether the launch has such a thread.
Inputs = Callable[[Builder, Value], tuple[Copy, Value]]


def _live_at_ends(blocks: Sequence[Block]) -> dict[Block, list[Instruction]]:
    """The values that are still needed just before each block's branch."""
    live: dict[Block, list[Instruction]] = {block: [] for block in blocks}
    before: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in filter(before.__contains__, block.successors):
            before[successor].append(block)
    for value in (each for block in blocks for each in block):
        ends = []
        for place, _, _ in places_of_use(value):
            if place.block in live and place is place.block.terminator:
                ends.append(place.block)
            elif place.block in live and place.block is not value.block:
                ends += before[place.block]

        def earlier(block: Block, home: Block | None = value.block) -> list[Block]:
            return [] if block is home else before[block]

        for block in reachable(ends, earlier):
            live[block].append(value)
    return live


class _Interleaving:
    def __init__(self, function: Function, body: Body, count: int, inputs: Inputs) -> None:
        self._function, self._body, self._count, self._inputs = function, body, count, inputs
        holder = Function("body")
        holder.blocks.extend(body.blocks)
        own = holder.instructions()
        repeated = [e for e in own if effects_of(e) & ~Effects.READS and e not in body.barriers]
        repeated += (e for e in own if e.opcode == "freeze")
        ends = [block.terminator for block in body.blocks]
        self._varying = uniformity(holder, [*body.inputs, *repeated], agreed=ends).varying
        self._forks = [b for b in body.blocks if self._varying & set(b.terminator.operands)]
        edges = {block: block.successors for block in body.blocks}
        late = set(reachable(list(body.late), lambda block: edges.get(block, [])))
        self._resumed = [block for block in self._forks if block in late]
        self._live = _live_at_ends(body.blocks) if self._resumed else {}
        entry = Builder.at_entry(function)
        self._place, self._number = entry.alloca(I32), entry.alloca(I32)
        saved = dict.fromkeys(value for block in self._resumed for value in self._live[block])
        # The first of a value's slots is that of the thread whose turn it is.
        self._slots = {value: [entry.alloca(value.type) for _ in range(count)] for value in saved}
        self._serial = Block()

    def _builder(self, block: Block | None = None) -> tuple[Block, Builder]:
        self._function.blocks.append(block := block or Block())
        return block, Builder(self._function.module, block)

    def _part(self, fork: Block | None, copies: Sequence[Copy]) -> Block:
        """Where the threads go when they disagree there."""
        block, build = self._builder()
        place = self._resumed.index(fork) + 1 if fork in self._resumed else 0
        live = set(self._live[fork]) if fork and place else set()
        for value, slots in self._slots.items():
            for slot, copy in zip(slots, copies, strict=True):
                build.store(copy[value] if value in live else ir.literal(value.type, "undef"), slot)
        build.store(ir.integer(I32, place), self._place)
        build.store(ir.integer(I32, 0), self._number)
        build.branch(self._serial)
        return block

    def in_step(self, build: Builder) -> None:
        copies, conditions = zip(
            *(self._inputs(build, ir.integer(I32, n)) for n in range(self._count)), strict=True
        )
        blocks = self._body.blocks
        starts: Copy = {block: self._builder()[0] for block in blocks}
        # A block that may fork ends in another, which phis have to name.
        ends = starts | {block: self._builder()[0] for block in self._forks}
        made: list[tuple[Instruction, Copy]] = []
        for block in blocks:
            for each in block:
                target = (ends if each is block.terminator else starts)[block]
                assert isinstance(target, Block)
                for copy in copies:
                    if each in self._varying or copy is copies[0]:
                        made.append((target.insert(each.clone()), copy))
                    copy[each] = made[-1][0]
        for each, copy in made:
            places = ends if each.opcode == "phi" else starts
            each.set_operands([places.get(o) or copy.get(o, o) for o in each.operands])
        restart = self._part(None, copies)
        build.branch(conditions[-1], starts[blocks[0]], restart)
        for block in self._forks:
            start, condition = starts[block], block.terminator.operands[0]
            assert isinstance(start, Block)
            test = Builder(self._function.module, start)
            agree: Value = ir.TRUE
            for copy in copies[1:]:
                same = test.compare("eq", copy[condition], copies[0][condition])
                agree = test.binary("and", same, agree)
            apart = self._part(block, copies) if block in self._resumed else restart
            test.branch(agree, ends[block], apart)

    def _keep_in_slot(self, value: Instruction, slot: Value) -> None:
        module = self._function.module
        for user in value.users:
            assert isinstance(user, Instruction)
            operands = list(user.operands)
            loads: dict[Value, Value] = {}  # a phi may name one block twice
            for number in (n for n, operand in enumerate(operands) if operand is value):
                source = operands[number + 1] if user.opcode == "phi" else None
                place = source.terminator if isinstance(source, Block) else user
                if place not in loads:
                    loads[place] = Builder.before(module, place).load(value.type, slot)
                operands[number] = loads[place]
            user.set_operands(operands)
        Builder.after(module, value).store(value, slot)

    def one_by_one(self, end: Block) -> None:
        _, build = self._builder(self._serial)
        number = build.load(I32, self._number)
        copy, is_launched = self._inputs(build, number)
        (choice, choose), (advance, step) = self._builder(), self._builder()
        build.branch(is_launched, choice, end)
        copy[end] = advance
        cases: list[Value] = [copy_blocks(self._function, self._body.blocks, copy)]
        for place, fork in enumerate(self._resumed, 1):
            block = copy[fork]
            assert isinstance(block, Block)
            cases += [ir.integer(I32, place), split_before(self._function, block.terminator)]
        switch(self._function.module, choice, choose.load(I32, self._place), *cases)
        for value, slots in self._slots.items():
            own = copy[value]
            assert isinstance(own, Instruction)
            self._keep_in_slot(own, slots[0])
            for slot, following in itertools.pairwise(slots):
                step.store(step.load(value.type, following), slot)
        step.store(following := step.binary("add", number, 1), self._number)
        step.branch(step.compare("ult", following, self._count), self._serial, end)


def interleave(
    function: Function, body: Body, count: int, inputs: Inputs, build: Builder, end: Block
) -> None:
    """Ends the builder's block with the work of `count` threads, which goes on to `end` as the body
    does. If the launch has a thread, it must also have those with lower numbers."""
    interleaving = _Interleaving(function, body, count, inputs)
    interleaving.in_step(build)
    interleaving.one_by_one(end)

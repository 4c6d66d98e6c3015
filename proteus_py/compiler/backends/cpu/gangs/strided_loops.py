"""Runs a gang in step through its grid-stride loops, so that it walks through memory in order.

In `for i in range(pj.grid(1), n, stride)` neighbouring threads touch neighbouring elements, and
one thread's are far apart. So the loop becomes one that the gang repeats while any of its threads
is still in it. Each thread does the same things in the same order as before.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..... import ir
from .....core.abi import WARP
from .....ir import Block, Builder, Function, Instruction, Integer, Value
from .....ir.control_flow import (
    incoming_from,
    keep_in_memory,
    new_block,
    phis_of,
    predecessors_of,
    switch,
)
from .....ir.types import I1, I8, I64, PTR
from ....analysis.addresses import as_sum
from ....analysis.dominators import dominance
from ....analysis.effects import Effects, effects_of
from ....analysis.loops import Loop, find_loops
from ....analysis.uniformity import uniformity
from .convergence import is_ordered
from .meetings import POLL, SOME_AGAINST, SOME_FOR, kind_of

_LEAST_STEP = 16
_MOST_LOOPS = 8
_COMMUTING = ("add", "sub", "and", "or", "xor", "min", "max", "umin", "umax")
_STAYS = 0  # a thread's place while it is in the loop. The others number the ways out


@dataclass(frozen=True)
class StridedLoop:
    loop: Loop
    entrance: Block
    counter: Instruction

    @property
    def guard(self) -> Block | None:
        """The block that skips the loop if it is empty."""
        before = predecessors_of(self.entrance)
        is_guard = len(before) == 1 and len(before[0].successors) == 2
        return before[0] if is_guard and not any(map(kind_of, self.entrance)) else None


def _order_matters(each: Instruction) -> bool:
    """Integer atomics give the same totals in any order, and sums of floats do not."""
    commutes = each.opcode == "atomicrmw" and each.predicate in _COMMUTING and not each.users
    return bool(kind_of(each)) or (is_ordered(each) and not commutes)


def _fails(block: Block) -> bool:
    return block.terminator.opcode == "unreachable"


def _can_end(loop: Loop) -> bool:
    ways = {way for each in loop.exits for way in each.block.successors} - loop.blocks
    return not all(map(_fails, ways))


def _step_of(loop: Loop, phi: Instruction) -> Value | None:
    after = incoming_from(phi, loop.latches[0])
    if isinstance(after, Instruction) and after.opcode == "add" and phi in after.operands:
        step = after.operands[after.operands[0] is phi]
        if isinstance(step, Integer):
            return step if step.value >= _LEAST_STEP else None
        return None if isinstance(step, Instruction) and step.block in loop.blocks else step
    return None


def find_strided_loops(thread: Function, positions: Sequence[Value]) -> list[StridedLoop]:
    """Of loops within each other, only the outermost. The first position is x."""
    x, found = positions[0], list[StridedLoop]()
    loops = find_loops(dominance(thread))
    varying = uniformity(thread, positions).varying if loops else ()
    for loop in loops:
        outside = [each for each in predecessors_of(loop.header) if each not in loop.latches]
        if len(outside) != 1 or len(loop.latches) != 1 or not _can_end(loop):
            continue
        for phi in loop.phis:
            step = _step_of(loop, phi) if phi.type is I64 else None
            if not step or step in varying or as_sum(incoming_from(phi, outside[0]))[x,] != 1:
                continue
            inside = [each for block in loop.blocks for each in block]
            is_nested = any(loop.header in other.loop.blocks for other in found)
            reads = any(effects_of(each) & (Effects.READS | Effects.WRITES) for each in inside)
            if reads and not is_nested and not any(map(_order_matters, inside)):
                found.append(StridedLoop(loop, outside[0], phi))
            break
    return found[:_MOST_LOOPS]


def _expand_overflow_test(thread: Function, each: Instruction, step: Value) -> None:
    """LLVM does not vectorize the test with which a range ends at the limit of 64 bits. For a step
    that is known to go up it becomes a comparison, which the row's interior does without."""
    build, (a, b) = Builder.before(thread.module, each), each.operands[:2]
    a, b = (b, a) if a is step else (a, b)
    total = build.binary("add", a, b)
    changes = build.binary("and", build.binary("xor", a, total), build.binary("xor", b, total))
    is_beyond = build.compare("sgt", a, build.binary("sub", ir.integer(I64, (1 << 63) - 1), b))
    rises = build.compare("sge", b, 0)
    parts = total, build.select(rises, is_beyond, build.compare("slt", changes, 0))
    for user in each.users:
        if isinstance(user, Instruction) and user.opcode == "extractvalue":
            user.substitute(parts[user.indices[0]])


def _demote_phis(thread: Function, block: Block) -> None:
    module = thread.module
    for phi in list(phis_of(block)):
        cell = Builder.at_entry(thread).alloca(phi.type)
        for value, source in phi.incoming:
            Builder.before(module, source.terminator).store(value, cell)
        phi.substitute(Builder.after(module, phi).load(phi.type, cell))


def _hoist(value: Value, blocks: set[Block], place: Instruction) -> None:
    """LLVM may have sunk the start or the step below the guard."""
    if isinstance(value, Instruction) and value.block in blocks and value.opcode != "phi":
        is_harmless = (
            not effects_of(value) and "div" not in value.opcode and "rem" not in value.opcode
        )
        for operand in value.operands:
            _hoist(operand, blocks, place)
        if is_harmless and not any(
            getattr(each, "block", None) in blocks for each in value.operands
        ):
            place.block.insert(value.detach(), place)


def run_in_step(thread: Function, strided: StridedLoop, context: Value) -> None:
    """The loop must be in LLVM's simple form. Values that cross the new edges are left in allocas,
    for LLVM to bring back."""
    module, loop, header = thread.module, strided.loop, strided.loop.header
    start, guard = incoming_from(strided.counter, strided.entrance), strided.guard
    if not (step := _step_of(loop, strided.counter)):
        return  # an earlier loop has left it in memory
    if guard:
        for value in (start, step):
            _hoist(value, {strided.entrance}, guard.terminator)
    if getattr(step, "block", None) is strided.entrance:
        guard = None
    head, tail, after = (new_block(thread) for _ in range(3))
    build = Builder(module, head)
    travelled, votes = build.phi(I64, []), build.phi(I8, [])
    strided.counter.substitute(
        Builder.after(module, strided.counter).binary("add", start, travelled)
    )
    before = [*filter(None, [guard]), strided.entrance]
    inside = [block for block in thread.blocks if block in loop.blocks]
    ways = [
        (source, target)
        for source in (*before, *inside)
        for target in dict.fromkeys(source.successors)
        if target is header or not (target in loop.blocks or target in before[1:] or _fails(target))
    ]
    targets = list(dict.fromkeys([header, *(target for _, target in ways)]))
    for target in targets:
        _demote_phis(thread, target)
    for each in [each for block in (*before[1:], *inside) for each in block]:
        if each.operation == "llvm.sadd.with.overflow":
            _expand_overflow_test(thread, each, step)
    for each in [each for block in (*before[1:], *inside) for each in block]:
        if any(getattr(user, "block", None) is not each.block for user in each.users):
            keep_in_memory(thread, each, Builder.at_entry(thread).alloca(each.type))

    place, ready = Builder.at_entry(thread).alloca(I8), new_block(thread)
    for source, target in ways:
        edge = Builder(module, middle := new_block(thread))
        edge.store(ir.integer(place.element, targets.index(target)), place)
        edge.branch(ready if source in before else tail)
        source.terminator.replace_operand(target, middle)

    def stays(build: Builder) -> Value:
        return build.compare("eq", build.load(I8, place), _STAYS)

    def poll(block: Block, yields: bool) -> Value:
        build = Builder(module, block)
        declared = module.declare(POLL, I8, [PTR, I1, I1], "convergent nounwind")
        result = build.call(declared, context, stays(build), ir.integer(I1, yields))
        goes_on = build.compare("ne", build.binary("and", result, SOME_FOR), 0)
        build.branch(goes_on, head, after)
        return result

    # While all stay, the row's interior is all of it, and that has no masks.
    has_gaps = build.binary("and", build.cast("zext", votes, I64), SOME_AGAINST)
    end = build.binary("lshr", build.binary("sub", has_gaps, 1), 2)
    is_sure = build.compare("slt", thread.parameters[0], end)
    build.branch(build.select(is_sure, ir.TRUE, stays(build)), header, tail)
    further = Builder(module, tail).binary("add", travelled, step)
    travelled.set_operands([ir.integer(I64, 0), ready, further, tail])
    is_far = not isinstance(step, Integer) or step.value > WARP
    votes.set_operands([poll(ready, False), ready, poll(tail, is_far), tail])
    cases = [
        each for n, b in enumerate(targets) if n > 1 for each in (ir.integer(place.element, n), b)
    ]
    switch(module, after, Builder(module, after).load(place.element, place), targets[1], *cases)

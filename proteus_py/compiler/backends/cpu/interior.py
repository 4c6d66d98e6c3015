"""Finds the interior of a row of threads: the run of x over which guards and clamps such as
`if 0 < x < n - 1` and `max(x - 1, 0)` all go the same way, so that its code needs none of them.

Which way is a guess, and a bad one only leaves the interior short. The run itself is exact: each
guard asks that a sum `x + ...` lie between two limits, which is solved for x in 128 bits. There
the true sum is a 64-bit number, and so equals the sum that wraps.

A check is a guard that is sure to pass. One that is the same for the whole row is made once, and
leaves no interior if it fails.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .... import ir
from ....ir import Block, Builder, Function, Instruction, Integer, Value
from ....ir.types import I64, I128
from ...analysis.effects import Effects, effects_of
from ...analysis.intervals import Interval, satisfying, whole, within
from ...analysis.ranges import NEGATED, SWAPPED, Ranges, comparisons
from .checks import checks_in

_LEAST, _GREATEST = (ir.integer(I128, end) for end in whole(64))
_WIDEST_EDGE = 8  # a comparison with a constant up to this is about the start of the row
_NEAR = (-1024, 1024)  # how far a term that varies, such as an inner loop's counter, may reach
_MOST_TERMS = 8

_CLAMPS = {"llvm.smax": "sge", "llvm.smin": "sle", "llvm.umax": "uge", "llvm.umin": "ule"}
_SHIFTS = {"shl", "ashr", "lshr"}
_HARMLESS = {"add", "sub", "mul", "and", "or", "xor", "sext", "zext", "trunc", "icmp", "select"}

# It makes what takes an instruction's place in the interior, from that instruction's operands.
_Settling = Callable[..., Value]


@dataclass(frozen=True)
class _Sum:
    """x, plus multiples of values that are fixed for the row, plus something in an interval."""

    terms: tuple[tuple[int, Value], ...] = ()
    rest: Interval = (0, 0)


@dataclass(frozen=True)
class Interior:
    thread: Function  # a copy that is right only for x from `first` to `last`
    first: Value  # of type i128
    last: Value
    is_all_work: bool = False  # the threads outside it seem to return at once


def _made_by(value: Value, opcode: str) -> Instruction | None:
    return value if isinstance(value, Instruction) and value.opcode == opcode else None


def _recombined(each: Instruction) -> Value | None:
    """The x of (x - x % d) + x % d, which is block_idx * block_dim + thread_idx."""
    for a, b in itertools.permutations(each.operands):
        if (first := _made_by(a, "sub")) and (second := _made_by(b, "urem")):
            twin = _made_by(first.operands[1], "urem")
            is_same = twin and list(twin.operands) == list(second.operands)
            if is_same:
                return first.operands[0]
    return None


def entry_guards(
    thread: Function, passing: Effects = Effects.NONE
) -> Iterator[tuple[Instruction, bool]]:
    """What must hold for a thread to have any effect, other than those `passing`."""
    block = thread.blocks[0]
    while not any(effects_of(each) & ~passing for each in block):
        if sum(getattr(user, "opcode", "") != "phi" for user in block.users) > 1:
            return
        sides = block.successors if block.terminator.opcode == "br" else []
        goes_on = [side.first is not side.last or side.terminator.opcode != "ret" for side in sides]
        if sorted(goes_on) != [False, True]:
            return
        yield from comparisons(block.terminator.operands[0], goes_on[0])
        block = sides[goes_on.index(True)]


class _Search:
    def __init__(self, thread: Function, others: list[Value], build: Builder) -> None:
        self._thread, self._ranges, self._build = thread, Ranges(thread), build
        x, *parameters = thread.parameters
        # Each value that is the same for the whole row, and its copy in the row's own code.
        self._fixed: dict[Value, Value] = dict(zip(parameters, others, strict=True))
        self._sums: dict[Value, _Sum] = {x: _Sum()}
        self._first: Value = _LEAST
        self._last: Value = _GREATEST
        self._settled: dict[Instruction, _Settling] = {}
        self._outcomes: dict[Instruction, bool] = {}
        self._partial: set[Instruction] = set()
        self._passing = {
            test: outcome
            for branch, passes_if in checks_in(thread)
            for test, outcome in comparisons(branch.operands[0], passes_if)
        }
        self._likely = dict(self._guesses())

    def _guesses(self) -> Iterator[tuple[Instruction, bool]]:
        """A branch probably goes to the side that has more code."""
        dominance, start, end = self._ranges.dominance, {}, {}
        place = 0
        for block in dominance.order:
            start[block], place = place, place + len(list(block))
            end[block] = place
        for block in dominance.order:
            if (branch := block.terminator).opcode == "br" and len(block.successors) == 2:
                taken, other = (
                    end[dominance.last_dominated[side]] - start[side]
                    if len(dominance.predecessors[side]) == 1
                    else 0
                    for side in block.successors
                )
                yield from comparisons(branch.operands[0], taken > other)

    def _is_fixed(self, operand: Value) -> bool:
        return operand in self._fixed or isinstance(operand, Integer)

    def _can_hoist(self, each: Instruction) -> bool:
        if each.opcode in _SHIFTS:
            return self._is_fixed(each.operands[0]) and isinstance(each.operands[1], Integer)
        operands = each.operands[:2] if each.operation in _CLAMPS else each.operands
        is_harmless = each.opcode in _HARMLESS or each.operation in _CLAMPS
        return is_harmless and all(map(self._is_fixed, operands))

    def _hoist(self, each: Instruction) -> None:
        """Out from under its guards it may overflow after all, so it promises nothing."""
        copy = each.clone(self._fixed)
        copy.flags, copy.metadata = (), {}
        if isinstance(copy, ir.Call):
            copy.result_attributes = ir.NO_ATTRIBUTES
            copy.argument_attributes = (ir.NO_ATTRIBUTES,) * len(copy.arguments)
        self._fixed[each] = self._build.insert(copy)

    def _wide(self, operand: Value, step: int = 0, extension: str = "sext") -> Value:
        extended = self._build.cast(extension, self._fixed.get(operand, operand), I128)
        return self._build.binary("add", extended, step)

    def _add(self, each: Instruction, total: _Sum, sign: int, operand: Value) -> None:
        if operand in self._fixed:
            if len(total.terms) < _MOST_TERMS:
                self._sums[each] = _Sum((*total.terms, (sign, operand)), total.rest)
        elif (term := self._ranges.at(each, operand)) and (
            isinstance(operand, Integer) or within(term, _NEAR)
        ):
            low, high = sorted(sign * end for end in term)
            self._sums[each] = _Sum(total.terms, (total.rest[0] + low, total.rest[1] + high))

    def _require(self, total: _Sum, predicate: str, other: Value) -> None:
        """Shrinks the interior to where the sum compares so with a fixed value."""
        is_unsigned, is_strict = predicate[0] == "u", predicate[2] == "t"
        is_negative, build = isinstance(other, Integer) and other.value < 0, self._build
        least: Value
        if predicate[1] == "l":
            least = ir.integer(I128, 0) if is_unsigned else _LEAST
            greatest = _GREATEST if is_unsigned and is_negative else self._wide(other, -is_strict)
        elif is_unsigned and is_negative:
            least, greatest = self._wide(other, int(is_strict)), ir.integer(I128, -1)
        else:
            least = self._wide(other, int(is_strict), "zext" if is_unsigned else "sext")
            greatest = _GREATEST
        ends = []
        for limit, rest in zip((least, greatest), total.rest, strict=True):
            end = build.binary("sub", limit, rest)
            for sign, term in total.terms:
                end = build.binary("sub" if sign > 0 else "add", end, self._wide(term))
            ends.append(end)
        self._first = build.intrinsic("llvm.smax", I128, self._first, ends[0])
        self._last = build.intrinsic("llvm.smin", I128, self._last, ends[1])

    def _compare(self, each: Instruction, total: _Sum, other: Value, is_swapped: bool) -> None:
        sign, order = each.predicate[:-2], each.predicate[-2:]
        order = SWAPPED[order] if is_swapped else order
        is_at_start = (
            isinstance(other, Integer)
            and not total.terms
            and other.value - total.rest[1] <= _WIDEST_EDGE
        )
        if not sign:
            outcome = order == "ne"
            self._require(total, "sgt" if is_at_start else "slt", other)
            if not is_at_start:  # the threads beyond it go the same way
                self._partial.add(each)
        else:
            is_less = order[0] == "l"
            outcome = not is_less if is_at_start else self._likely.get(each, is_less)
            outcome = self._passing.get(each, outcome)
            self._require(total, sign + (order if outcome else NEGATED[order]), other)
        self._settle(each, outcome)

    def _settle(self, each: Instruction, outcome: bool) -> None:
        self._outcomes[each] = outcome
        self._settled[each] = lambda *_: ir.TRUE if outcome else ir.FALSE

    def _always_passes(self, each: Instruction) -> bool:
        """The ranges know the guards around a check, which the interior will have lost."""
        a, b = (self._ranges.at(each, operand) for operand in each.operands)
        sign, order = each.predicate[:-2], each.predicate[-2:]
        failing = sign + (NEGATED[order] if self._passing[each] else order)
        return bool(a and b and not satisfying(a, failing, b))

    def _check_once(self, each: Instruction) -> None:
        ends = (self._first, _GREATEST) if self._passing[each] else (_GREATEST, self._first)
        self._first = self._build.select(self._fixed[each], *ends)
        self._settle(each, self._passing[each])

    def _separate(self, each: Instruction) -> None:
        """LLVM writes `x < 64 and y < 64` as `x | y < 64`."""
        union, limit = _made_by(each.operands[0], "or"), each.operands[1]
        if (
            union
            and isinstance(limit, Integer)
            and limit.value > 0
            and limit.value.bit_count() == 1
        ):
            for side, moving in enumerate(union.operands):
                if moving in self._sums:
                    self._require(self._sums[moving], "ult", limit)
                    self._settled[each] = lambda build, own, _, other=1 - side: build.compare(
                        "ult", own.operands[other], limit
                    )
                    return

    def _is_alternative(self, test: Instruction) -> bool:
        """Whether the row picks between it and another test, as a range does by the sign of its
        step. Guesses at both could leave no interior."""
        choice = _made_by(test.users[0], "select") if len(test.users) == 1 else None
        return bool(
            choice
            and choice.operands[0] in self._fixed
            and all(_made_by(side, "icmp") for side in choice.operands[1:])
        )

    def _visit(self, each: Instruction) -> None:
        operation = "add" if "disjoint" in each.flags else each.operation
        if each in self._passing and self._always_passes(each):
            self._settle(each, self._passing[each])
            return
        if self._can_hoist(each):
            self._hoist(each)
            if each in self._passing:
                self._check_once(each)
            return
        is_solvable = operation in ("add", "sub", "icmp", "llvm.usub.sat") or operation in _CLAMPS
        if not is_solvable or each.operands[0].type is not I64:
            return
        if operation == "add" and (x := _recombined(each)) and x in self._sums:
            self._sums[each] = self._sums[x]
            return
        if each.predicate == "ult":
            self._separate(each)
        is_swapped = each.operands[0] not in self._sums
        moving, other = each.operands[is_swapped], each.operands[not is_swapped]
        if (total := self._sums.get(moving)) is None:
            return
        if operation == "add" or (operation == "sub" and not is_swapped):
            self._add(each, total, 1 if operation == "add" else -1, other)
        elif operation == "icmp" and self._is_fixed(other) and not self._is_alternative(each):
            self._compare(each, total, other, is_swapped)
        elif operation in _CLAMPS and self._is_fixed(other):
            self._require(total, _CLAMPS[operation], other)
            self._settled[each], self._sums[each] = lambda _, *own: own[is_swapped], total
        elif operation == "llvm.usub.sat" and not is_swapped and self._is_fixed(other):
            self._require(total, "uge", other)  # this is LLVM's form of max(x - other, 0)
            self._settled[each] = lambda build, a, b, _: build.binary("sub", a, b, "nuw")
            self._add(each, total, -1, other)

    def _successors(self, block: Block) -> list[Block]:
        """Without a side that the interior never takes, whose guards must not shrink it."""
        branch = block.terminator
        if branch.opcode != "br" or len(block.successors) != 2:
            return block.successors
        return [
            side
            for side, outcome in zip(block.successors, (True, False), strict=True)
            if all(
                self._outcomes.get(test, needed) == needed
                for test, needed in comparisons(branch.operands[0], outcome)
            )
        ]

    def run(self, name: str) -> Interior:
        reached = {self._thread.blocks[0]}
        for block in self._ranges.dominance.order:
            if block in reached:
                for each in block:
                    self._visit(each)
                reached.update(self._successors(block))
        thread, copies = self._thread.clone(name)
        module = self._thread.module
        module.add(thread)
        for each, settle in self._settled.items():
            copy = copies[each]
            assert isinstance(copy, Instruction)
            copy.substitute(settle(Builder.before(module, copy), *copy.operands))
        guards = {
            each for each, way in entry_guards(self._thread) if self._outcomes.get(each) == way
        }
        # A thread that fails a check is the last, so it adds no work to the edges.
        settled = self._settled.keys() - self._passing.keys()
        is_all_work = bool(settled) and settled <= guards - self._partial
        return Interior(thread, self._first, self._last, is_all_work)


def find_interior(thread: Function, name: str, others: list[Value], build: Builder) -> Interior:
    """Adds to the module a copy of `thread`, whose first parameter is x. `build` gets the code that
    finds the ends of the interior from `others`, which stand for the other parameters."""
    return _Search(thread, others, build).run(name)


def is_whole_row(interior: Interior) -> bool:
    """Whether no guard or clamp depends on x in a way that can be solved."""
    return interior.first is _LEAST

"""Finds the interior of a row of threads: the run of x over which guards and clamps such as
`if 0 < x < n - 1` and `max(x - 1, 0)` all go the same way, so that its code needs none of them.

Which way is a guess, and a bad one only leaves the interior short. The run itself is exact: each
guard asks that a sum `x + ...` lie between two limits, which is solved for x in 128 bits. There
the true sum is a 64-bit number, and so equals the sum that wraps.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from .intervals import Interval, whole, within
from .listing import Block, Function, Instruction, is_number
from .ranges import NEGATED, SWAPPED, Ranges

_LEAST, _GREATEST = whole(64)
_WIDEST_EDGE = 8  # a comparison with a constant up to this is about the start of the row
_NEAR = (-1024, 1024)  # how far a term that varies, such as an inner loop's counter, may reach
_MOST_TERMS = 8

_CLAMPS = {"smax": "sge", "smin": "sle", "umax": "uge", "umin": "ule"}
_SHIFTS = {"shl", "ashr", "lshr"}
_HARMLESS = {"add", "sub", "mul", "and", "or", "xor", "sext", "zext", "trunc", "icmp", "select"}
_PROMISES = re.compile(r" (?:nuw|nsw|exact|disjoint|nneg|samesign)(?= )")


@dataclass(frozen=True)
class _Sum:
    """x, plus multiples of values that are fixed for the row, plus something in an interval."""

    terms: tuple[tuple[int, str], ...] = ()
    rest: Interval = (0, 0)


@dataclass(frozen=True)
class Interior:
    thread: Function  # right only for x from `first` to `last`
    code: list[str]  # computes those two from the thread's other parameters
    first: str  # of type i128
    last: str
    is_all_work: bool = False  # the threads outside it seem to return at once


class _Search:
    def __init__(self, thread: Function, x: str) -> None:
        self._thread, self._ranges = thread, Ranges(thread)
        self._fixed = {*thread.parameters, "true", "false"} - {x}
        self._sums = {x: _Sum()}
        self._names = (f"%limit.{number}" for number in itertools.count())
        self._code: list[str] = []
        self._first, self._last = str(_LEAST), str(_GREATEST)
        self._settled: dict[Instruction, str] = {}
        self._outcomes: dict[Instruction, bool] = {}
        self._partial: set[Instruction] = set()
        self._likely = dict(self._guesses())

    def _guesses(self) -> Iterator[tuple[Instruction, bool]]:
        """A branch probably goes to the side that has more code."""
        dominance, start, end = self._ranges.dominance, {}, {}
        place = 0
        for block in dominance.order:
            start[block], place = place, place + len(block.instructions)
            end[block] = place
        for block in dominance.order:
            if (branch := block.instructions[-1]).opcode == "br":
                taken, other = (
                    end[dominance.last_dominated[side]] - start[side]
                    if len(dominance.predecessors[side]) == 1
                    else 0
                    for side in map(self._thread.blocks.__getitem__, block.targets)
                )
                yield from self._ranges.comparisons(branch.operands[0], taken > other)

    def _entry_guards(self) -> Iterator[tuple[Instruction, bool]]:
        """What must hold for a thread to do anything at all."""
        block, predecessors = self._ranges.blocks[0], self._ranges.dominance.predecessors
        while len(predecessors[block]) <= 1 and all(each.opcode for each in block.instructions):
            sides = [self._thread.blocks[label] for label in block.targets]
            goes_on = [side.instructions[0].text != "ret void" for side in sides]
            if sorted(goes_on) != [False, True]:
                return
            yield from self._ranges.comparisons(block.instructions[-1].operands[0], goes_on[0])
            block = sides[goes_on.index(True)]

    def _is_fixed(self, operand: str) -> bool:
        return operand in self._fixed or is_number(operand)

    def _can_hoist(self, each: Instruction) -> bool:
        if each.opcode in _SHIFTS:
            return self._is_fixed(each.operands[0]) and is_number(each.operands[1])
        is_harmless = each.opcode in _HARMLESS or each.opcode in _CLAMPS
        return is_harmless and all(map(self._is_fixed, each.operands))

    def _emit(self, operation: str) -> str:
        name = next(self._names)
        self._code.append(f"{name} = {operation}")
        return name

    def _wide(self, operand: str, step: int = 0, extension: str = "sext") -> str:
        return self._emit(f"add i128 {self._emit(f'{extension} i64 {operand} to i128')}, {step}")

    def _add(self, each: Instruction, total: _Sum, sign: int, operand: str) -> None:
        if operand in self._fixed:
            if len(total.terms) < _MOST_TERMS:
                self._sums[each.result] = _Sum((*total.terms, (sign, operand)), total.rest)
        elif (term := self._ranges.at(each, operand, 64)) and (
            is_number(operand) or within(term, _NEAR)
        ):
            low, high = sorted(sign * end for end in term)
            self._sums[each.result] = _Sum(total.terms, (total.rest[0] + low, total.rest[1] + high))

    def _require(self, total: _Sum, predicate: str, other: str) -> None:
        """Shrinks the interior to where the sum compares so with a fixed value."""
        is_unsigned, is_strict = predicate[0] == "u", predicate[2] == "t"
        is_negative = other[0] == "-"
        if predicate[1] == "l":
            least = str(0 if is_unsigned else _LEAST)
            greatest = self._wide(other, -is_strict)
            if is_unsigned and is_negative:
                greatest = str(_GREATEST)
        elif is_unsigned and is_negative:
            least, greatest = self._wide(other, int(is_strict)), "-1"
        else:
            least = self._wide(other, int(is_strict), "zext" if is_unsigned else "sext")
            greatest = str(_GREATEST)
        ends = []
        for limit, rest in zip((least, greatest), total.rest, strict=True):
            end = self._emit(f"sub i128 {limit}, {rest}")
            for sign, term in total.terms:
                end = self._emit(f"{'sub' if sign > 0 else 'add'} i128 {end}, {self._wide(term)}")
            ends.append(end)
        self._first = self._emit(f"call i128 @llvm.smax.i128(i128 {self._first}, i128 {ends[0]})")
        self._last = self._emit(f"call i128 @llvm.smin.i128(i128 {self._last}, i128 {ends[1]})")

    def _compare(self, each: Instruction, total: _Sum, other: str, is_swapped: bool) -> None:
        sign, order = each.detail[:-2], each.detail[-2:]
        order = SWAPPED[order] if is_swapped else order
        is_at_start = (
            is_number(other) and not total.terms and int(other) - total.rest[1] <= _WIDEST_EDGE
        )
        if not sign:
            outcome = order == "ne"
            self._require(total, "sgt" if is_at_start else "slt", other)
            if not is_at_start:  # the threads beyond it go the same way
                self._partial.add(each)
        else:
            is_less = order[0] == "l"
            outcome = not is_less if is_at_start else self._likely.get(each, is_less)
            self._require(total, sign + (order if outcome else NEGATED[order]), other)
        self._outcomes[each] = outcome
        self._settled[each] = f"or i1 {str(outcome).lower()}, false"

    def _recombined(self, each: Instruction) -> str | None:
        """The x of (x - x % d) + x % d, which is block_idx * block_dim + thread_idx."""
        define = self._ranges.definitions.get
        for first, second in itertools.permutations(map(define, each.operands)):
            if first and second and (first.opcode, second.opcode) == ("sub", "urem"):
                x, twin = first.operands[0], define(first.operands[1])
                if twin and twin.opcode == "urem" and twin.operands == second.operands:
                    return x
        return None

    def _separate(self, each: Instruction) -> None:
        """LLVM writes `x < 64 and y < 64` as `x | y < 64`."""
        union, limit = self._ranges.definitions.get(each.operands[0]), each.operands[1]
        if union and union.opcode == "or" and limit.isdecimal() and int(limit).bit_count() == 1:
            for moving, other in itertools.permutations(union.operands):
                if moving in self._sums:
                    self._require(self._sums[moving], "ult", limit)
                    self._settled[each] = f"icmp ult i64 {other}, {limit}"
                    return

    def _visit(self, each: Instruction) -> None:
        if self._can_hoist(each):
            # Out from under its guards, it may overflow after all.
            self._code.append(_PROMISES.sub("", each.text.removesuffix(each.notes)))
            self._fixed.add(each.result)
            return
        if each.type != "i64" or len(each.operands) != 2:
            return
        if each.opcode == "add" and (x := self._recombined(each)) in self._sums:
            self._sums[each.result] = self._sums[x]
            return
        if each.detail == "ult":
            self._separate(each)
        is_swapped = each.operands[0] not in self._sums
        moving, other = reversed(each.operands) if is_swapped else each.operands
        if (total := self._sums.get(moving)) is None:
            return
        if each.opcode == "add" or (each.opcode == "sub" and not is_swapped):
            self._add(each, total, 1 if each.opcode == "add" else -1, other)
        elif each.opcode == "icmp" and self._is_fixed(other):
            self._compare(each, total, other, is_swapped)
        elif each.opcode in _CLAMPS and self._is_fixed(other):
            self._require(total, _CLAMPS[each.opcode], other)
            self._settled[each], self._sums[each.result] = f"add i64 {moving}, 0", total
        elif each.opcode == "usub.sat" and not is_swapped and self._is_fixed(other):
            self._require(total, "uge", other)  # this is LLVM's form of max(x - other, 0)
            self._settled[each] = f"sub nuw i64 {moving}, {other}"
            self._add(each, total, -1, other)

    def _successors(self, block: Block) -> list[str]:
        """Without a side that the interior never takes, whose guards must not shrink it."""
        branch = block.instructions[-1]
        if branch.opcode != "br":
            return block.targets
        return [
            label
            for label, outcome in zip(block.targets, (True, False), strict=True)
            if all(
                self._outcomes.get(test, needed) == needed
                for test, needed in self._ranges.comparisons(branch.operands[0], outcome)
            )
        ]

    def _copy(self, each: Instruction) -> Instruction:
        settled = self._settled.get(each)
        return Instruction(f"{each.result} = {settled}") if settled else each

    def run(self) -> Interior | None:
        reached = {self._ranges.blocks[0].label}
        for block in self._ranges.blocks:
            if block.label in reached:
                for each in block.instructions:
                    self._visit(each)
                reached.update(self._successors(block))
        if not self._settled:
            return None
        blocks = {
            label: Block(label, [*map(self._copy, block.instructions)])
            for label, block in self._thread.blocks.items()
        }
        thread = Function(self._thread.header, blocks, self._thread.declared)
        guards = {each for each, way in self._entry_guards() if self._outcomes.get(each) == way}
        is_all_work = self._settled.keys() <= guards - self._partial
        return Interior(thread, self._code, self._first, self._last, is_all_work)


def find_interior(thread: Function, x: str) -> Interior | None:
    """None if no guard or clamp depends on the parameter `x` in a way that can be solved."""
    return _Search(thread, x).run()

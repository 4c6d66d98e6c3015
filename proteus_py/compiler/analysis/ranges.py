"""Finds an interval for each integer of a function, at each place where it is used.

A comparison bounds its operands wherever its outcome is known: in the blocks that a branch on it
dominates, on the edge into a phi, in the arm of a select, and after an `assume`. Loops are solved
by widening until nothing grows, and then tightening again.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...ir import (
    FALSE,
    INTEGER_BINARY,
    TRUE,
    Block,
    Call,
    Function,
    Instruction,
    Integer,
    Parameter,
    Value,
)
from . import intervals
from .dominators import dominance
from .intervals import Interval, hull, whole
from .loops import find_loops

# These keep the time linear in the size of the function.
_MOST_SWEEPS = 24
_MOST_BOUNDS = 16
_DEEPEST_CONDITION = 8

NEGATED = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
SWAPPED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
CLAMPS = ("llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax")
_CASTS = ("sext", "zext", "trunc")
_TRACKED = INTEGER_BINARY | {*_CASTS, *CLAMPS, "llvm.usub.sat", "phi", "select"}


class _Bound(NamedTuple):
    value: Value
    predicate: str
    other: Value


def _declared(value: Value) -> Interval:
    """What holds of a value that is not computed here."""
    if isinstance(value, Integer) and value.type.bits > 1:
        return value.value, value.value
    if isinstance(value, Parameter):
        return value.attributes.bounds or whole(value.type.bits)
    if isinstance(value, Call):
        return value.result_attributes.bounds or whole(value.type.bits)
    return whole(value.type.bits)


def _counted(phi: Instruction, step: Instruction, bounds: Sequence[_Bound]) -> Interval | None:
    """The values that come round in a loop that ends on `i + 3 == 81`, as LLVM writes it."""
    starts = [value for value, _ in phi.incoming if value is not step]
    if len(phi.incoming) != 2 or len(starts) != 1 or step.operands[0] is not phi:
        return None
    for value, predicate, limit in bounds:
        numbers = [n.value for n in (starts[0], limit, step.operands[1]) if isinstance(n, Integer)]
        if value is step and predicate == "ne" and len(numbers) == 3:
            start, end, size = numbers
            if size > 0 and start < end and (end - start) % size == 0:
                return start, end - size
    return None


def comparisons(
    condition: Value, outcome: bool, with_pointers: bool = False, depth: int = 0
) -> Iterator[tuple[Instruction, bool]]:
    """The comparisons of integers whose outcome follows from that of the condition."""
    if not isinstance(condition, Instruction) or depth > _DEEPEST_CONDITION:
        return
    opcode, operands = condition.opcode, condition.operands
    parts, opposite = [], FALSE if outcome else TRUE
    if opcode == "icmp" and (with_pointers or operands[0].type.kind == "integer"):
        yield condition, outcome
    elif opcode == ("and" if outcome else "or"):
        parts = [(operand, outcome) for operand in operands]
    elif opcode == "xor" and operands[1] is TRUE:
        parts = [(operands[0], not outcome)]
    elif opcode == "select" and opposite in operands[1:]:
        choice, first, second = operands
        took_first = second is opposite
        parts = [(choice, took_first), (first if took_first else second, outcome)]
    for part, known in parts:
        yield from comparisons(part, known, with_pointers, depth + 1)


def _implied(condition: Value, outcome: bool) -> Iterator[_Bound]:
    for test, holds in comparisons(condition, outcome):
        (a, b), sign, order = test.operands, test.predicate[:-2], test.predicate[-2:]
        order = order if holds else NEGATED[order]
        for reading in "su" if sign and "samesign" in test.flags else [sign]:
            yield _Bound(a, reading + order, b)
            yield _Bound(b, reading + SWAPPED[order], a)
        if isinstance(a, Instruction) and a.opcode == "or" and sign + order in ("ult", "ule"):
            # LLVM writes `x < 64 and y < 64` as `x | y < 64`.
            yield from (_Bound(part, sign + order, b) for part in a.operands)


class Ranges:
    """It answers for the function as it was, so a pass asks before it replaces anything."""

    def __init__(self, function: Function) -> None:
        self.dominance = dominance(function)
        self.instructions = [each for block in self.dominance.order for each in block]
        self._places = {each: place for place, each in enumerate(self.instructions)}
        self._tracked: dict[Value, Instruction] = {
            each: each
            for each in self.instructions
            if each.operation in _TRACKED and each.type.kind == "integer" and each.type.bits > 1
        }
        self._edges: dict[tuple[Block, Block], list[_Bound]] = {}
        self._arms: dict[tuple[Value, bool], list[_Bound]] = {}
        self._bounds: dict[Value, list[tuple[range, _Bound]]] = defaultdict(list)
        for places, bounds in self._outcomes():
            for bound in bounds:
                if len(self._bounds[bound.value]) < _MOST_BOUNDS:
                    self._bounds[bound.value].append((places, bound))
        self._values: dict[Value, Interval | None] = dict.fromkeys(self._tracked)
        self._fixed: dict[Value, Interval] = {}
        # A sweep evaluates again only what has read a value that has changed since.
        self._evaluated: dict[Value, Interval | None] = {}
        self._readers: dict[Value, set[Value]] = defaultdict(set)
        self._reader: Value | None = None
        self._solve()
        self._reader = None

    def _on_edge(self, source: Block, target: Block) -> list[_Bound]:
        if (source, target) not in self._edges:
            branch, bounds = source.terminator, []
            if branch.opcode == "br" and len(set(targets := source.successors)) == 2:
                bounds = list(_implied(branch.operands[0], targets[0] is target))
            self._edges[source, target] = bounds
        return self._edges[source, target]

    def _outcomes(self) -> Iterator[tuple[range, Sequence[_Bound]]]:
        places, last = self._places, self.dominance.last_dominated
        for block in self.dominance.order:
            assert block.first
            dominated = range(places[block.first], places[last[block].terminator] + 1)
            before = self.dominance.predecessors[block]
            entries = [each for each in before if places[each.terminator] not in dominated]
            if len(entries) == 1:
                yield dominated, self._on_edge(entries[0], block)
            for each in block:
                if each.operation == "llvm.assume":
                    yield range(places[each], dominated.stop), [*_implied(each.operands[0], True)]

    def anywhere(self, value: Value) -> Interval | None:
        """The values that an integer can have; None if it is never computed."""
        if value in self._values:
            if self._reader:
                self._readers[value].add(self._reader)
            return self._values[value]
        return self._fixed.get(value) or self._fixed.setdefault(value, _declared(value))

    def at(self, user: Instruction, operand: Value, also: Sequence[_Bound] = ()) -> Interval | None:
        """The values that `operand` can have when `user` runs; None if it never runs."""
        interval, source = self.anywhere(operand), self._tracked.get(operand)
        if source is None and type(operand) is Integer:
            return interval
        if interval and source and source.opcode in ("sext", "zext"):
            # LLVM compares the value from before the extension.
            inner = source.operands[0]
            narrow, bits = self.at(user, inner, also), source.type.bits
            wide = narrow and intervals.cast(source.opcode, narrow, inner.type.bits, bits)
            interval = wide and intervals.meet(interval, wide)
        if operand in self._bounds:
            place = self._places[user]
            also = [*[bound for places, bound in self._bounds[operand] if place in places], *also]
        for value, predicate, other in also:
            if interval and value is operand:
                limits = self.anywhere(other)
                interval = limits and intervals.satisfying(interval, predicate, limits)
        return interval

    def _choices(self, each: Instruction) -> Iterator[Interval | None]:
        if each.opcode == "select":
            condition, *arms = each.operands
            for arm, outcome in zip(arms, (True, False), strict=True):
                if (bounds := self._arms.get((condition, outcome))) is None:
                    bounds = self._arms[condition, outcome] = list(_implied(condition, outcome))
                yield self.at(each, arm, bounds)
            return
        for value, source in each.incoming:
            if (branch := source.terminator) in self._places:
                bounds = self._on_edge(source, each.block)
                interval = self.at(branch, value, bounds)
                # LLVM turns a loop's `i + 1 <= n` into `i < n`, which bounds the sum through `i`.
                if interval and (step := self._tracked.get(value)) and step.opcode == "add":
                    again = self._compute(step, branch, bounds)
                    interval = again and intervals.meet(interval, again)
                    if interval and (counted := _counted(each, step, bounds)):
                        interval = intervals.meet(interval, counted)
                yield interval

    def _evaluate(self, each: Instruction) -> Interval | None:
        if each not in self._evaluated:
            self._reader = each if self._has_loops else None
            if each.opcode in ("phi", "select"):
                choices = list(filter(None, self._choices(each)))
                self._evaluated[each] = hull(*choices) if choices else None
            else:
                self._evaluated[each] = self._compute(each, each, ())
        return self._evaluated[each]

    def _assign(self, each: Instruction, interval: Interval | None) -> None:
        if interval != self._values[each]:
            self._values[each] = interval
            for reader in self._readers.pop(each, ()):
                self._evaluated.pop(reader, None)

    def _compute(
        self, each: Instruction, user: Instruction, also: Sequence[_Bound]
    ) -> Interval | None:
        bits, operands, flags = each.type.bits, each.operands, each.flags
        a = self.at(user, operands[0], also)
        if len(operands) == 1:
            if a and "nneg" in flags:
                a = intervals.meet(a, (0, a[1]))
            return a and intervals.cast(each.opcode, a, operands[0].type.bits, bits)
        b = self.at(user, operands[1], also)
        operation = "add" if "disjoint" in flags else each.operation.removeprefix("llvm.")
        may_wrap = "nsw" not in flags and "disjoint" not in flags
        return a and b and intervals.binary(operation, a, b, bits, may_wrap)

    def _grow(self, is_widening: bool) -> bool:
        grew = False
        for each in self._tracked.values():
            if each in self._evaluated:
                continue
            old, new = self._values[each], self._evaluate(each)
            if new is None or (old and intervals.within(new, old)):
                continue
            if old and is_widening and each.opcode == "phi":
                least, greatest = whole(each.type.bits)
                low = old[0] if new[0] >= old[0] else 0 if new[0] >= 0 else least
                new = low, old[1] if new[1] <= old[1] else greatest
            self._assign(each, hull(old, new) if old else new)
            grew = True
        return grew

    def _solve(self) -> None:
        self._has_loops = bool(find_loops(self.dominance))
        if not self._has_loops:  # every value comes after all that it depends on
            self._grow(is_widening=False)
            return
        if all(self._grow(is_widening=sweep > 0) for sweep in range(_MOST_SWEEPS)):
            self._values = {each: whole(each.type.bits) for each in self._tracked}
            self._evaluated.clear()
        for _ in range(3):
            for each in self._tracked.values():
                old, new = self._values[each], self._evaluate(each)
                self._assign(each, old if old == new else old and new and intervals.meet(old, new))

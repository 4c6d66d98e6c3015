"""Finds an interval for each integer of a function, at each place where it is used.

A comparison bounds its operands wherever its outcome is known: in the blocks that a branch on it
dominates, on the edge into a phi, in the arm of a select, and after an `assume`. Loops are solved
by widening until nothing grows, and then tightening again.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import intervals
from .dominators import dominance
from .intervals import Interval, hull, whole
from .listing import Block, Function, Instruction, is_number

# These keep the time linear in the size of the function.
_MOST_SWEEPS = 24
_MOST_BOUNDS = 16
_DEEPEST_CONDITION = 8

NEGATED = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
SWAPPED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_UNTRACKED = {"", "icmp", "sitofp", "uitofp", "fptosi.sat", "fptoui.sat", "getelementptr"}


class _Bound(NamedTuple):
    value: str
    predicate: str
    other: str


def _result_bits(instruction: Instruction) -> int:
    is_cast = instruction.opcode in ("sext", "zext", "trunc")
    return int(instruction.detail[1:]) if is_cast else instruction.bits


def _counted(phi: Instruction, step: Instruction, bounds: Sequence[_Bound]) -> Interval | None:
    """The values that come round in a loop that ends on `i + 3 == 81`, as LLVM writes it."""
    starts = [operand for operand in phi.operands if operand != step.result]
    if len(phi.operands) != 2 or len(starts) != 1 or step.operands[0] != phi.result:
        return None
    for value, predicate, limit in bounds:
        numbers = starts[0], limit, step.operands[1]
        if (value, predicate) == (step.result, "ne") and all(map(is_number, numbers)):
            start, end, size = map(int, numbers)
            if size > 0 and start < end and (end - start) % size == 0:
                return start, end - size
    return None


class Ranges:
    def __init__(self, function: Function) -> None:
        self._function, self.dominance = function, dominance(function)
        self.blocks = self.dominance.order
        listed = [(block, each) for block in self.blocks for each in block.instructions]
        self._places = {each: place for place, (_, each) in enumerate(listed)}
        self.definitions = {each.result: each for _, each in listed if each.result}
        self._tracked = {
            name: each
            for name, each in self.definitions.items()
            if each.opcode not in _UNTRACKED and _result_bits(each) > 1
        }
        self._edges: dict[tuple[Block, Block], list[_Bound]] = {}
        self._blocks = {each: block for block, each in listed}
        self._bounds: dict[str, list[tuple[range, _Bound]]] = defaultdict(list)
        for places, bounds in self._outcomes():
            for bound in bounds:
                if len(self._bounds[bound.value]) < _MOST_BOUNDS:
                    self._bounds[bound.value].append((places, bound))
        self._values: dict[str, Interval | None] = dict.fromkeys(self._tracked)
        # A sweep evaluates again only what has read a value that has changed since.
        self._evaluated: dict[str, Interval | None] = {}
        self._readers: dict[str, set[str]] = defaultdict(set)
        self._reader = ""
        self._solve()

    def comparisons(
        self, condition: str, outcome: bool, depth: int = 0
    ) -> Iterator[tuple[Instruction, bool]]:
        """Those whose outcome follows from that of the condition."""
        test = self.definitions.get(condition)
        if test is None or depth > _DEEPEST_CONDITION:
            return
        parts, opposite = [], "false" if outcome else "true"
        if test.opcode == "icmp":
            yield test, outcome
        elif test.opcode == ("and" if outcome else "or"):
            parts = [(operand, outcome) for operand in test.operands]
        elif test.opcode == "xor" and test.operands[1] == "true":
            parts = [(test.operands[0], not outcome)]
        elif test.opcode == "select" and opposite in test.operands[1:]:
            choice, first, second = test.operands
            took_first = second == opposite
            parts = [(choice, took_first), (first if took_first else second, outcome)]
        for part, known in parts:
            yield from self.comparisons(part, known, depth + 1)

    def _implied(self, condition: str, outcome: bool) -> Iterator[_Bound]:
        for test, holds in self.comparisons(condition, outcome):
            sign, order = test.detail[:-2], test.detail[-2:]
            order = order if holds else NEGATED[order]
            for reading in "su" if sign and "samesign" in test.flags else [sign]:
                yield _Bound(test.operands[0], reading + order, test.operands[1])
                yield _Bound(test.operands[1], reading + SWAPPED[order], test.operands[0])
            union = self.definitions.get(test.operands[0])
            if union and union.opcode == "or" and sign + order in ("ult", "ule"):
                # LLVM writes `x < 64 and y < 64` as `x | y < 64`.
                yield from (_Bound(part, sign + order, test.operands[1]) for part in union.operands)

    def _on_edge(self, source: Block, target: Block) -> list[_Bound]:
        if (source, target) not in self._edges:
            branch, bounds = source.instructions[-1], []
            if branch.opcode == "br" and len(set(targets := source.targets)) == 2:
                bounds = list(self._implied(branch.operands[0], targets[0] == target.label))
            self._edges[source, target] = bounds
        return self._edges[source, target]

    def _outcomes(self) -> Iterator[tuple[range, Sequence[_Bound]]]:
        for block in self.blocks:
            end = self._places[self.dominance.last_dominated[block].instructions[-1]] + 1
            dominated = range(self._places[block.instructions[0]], end)
            before = self.dominance.predecessors[block]
            entries = [b for b in before if self._places[b.instructions[0]] not in dominated]
            if len(entries) == 1:
                yield dominated, self._on_edge(entries[0], block)
            for each in block.instructions:
                if each.opcode == "assume":
                    yield range(self._places[each], end), [*self._implied(each.operands[0], True)]

    def _anywhere(self, operand: str, bits: int) -> Interval | None:
        if operand in self._values:
            self._readers[operand].add(self._reader)
            return self._values[operand]
        if operand[0] != "%" and is_number(operand):
            return int(operand), int(operand)
        return self._function.declared.get(operand) or whole(bits)

    def at(
        self, user: Instruction, operand: str, bits: int, also: Sequence[_Bound] = ()
    ) -> Interval | None:
        """The values that `operand` can have when `user` runs; None if it never runs."""
        interval, source = self._anywhere(operand, bits), self._tracked.get(operand)
        if interval and source and source.opcode in ("sext", "zext"):
            # LLVM compares the value from before the extension.
            narrow = self.at(user, source.operands[0], source.bits, also)
            wide = narrow and intervals.cast(source.opcode, narrow, source.bits, bits)
            interval = wide and intervals.meet(interval, wide)
        if operand in self._bounds:
            place = self._places[user]
            also = [*[bound for places, bound in self._bounds[operand] if place in places], *also]
        for value, predicate, other in also:
            if interval and value == operand:
                limits = self._anywhere(other, bits)
                interval = limits and intervals.satisfying(interval, predicate, limits)
        return interval

    def _choices(self, each: Instruction) -> Iterator[Interval | None]:
        if each.opcode == "select":
            condition, *arms = each.operands
            for arm, outcome in zip(arms, (True, False), strict=True):
                yield self.at(each, arm, each.bits, list(self._implied(condition, outcome)))
            return
        for operand, label in zip(each.operands, each.sources, strict=True):
            source = self._function.blocks[label]
            if (branch := source.instructions[-1]) in self._places:
                bounds = self._on_edge(source, self._blocks[each])
                interval = self.at(branch, operand, each.bits, bounds)
                # LLVM turns a loop's `i + 1 <= n` into `i < n`, which bounds the sum through `i`.
                if interval and (step := self._tracked.get(operand)) and step.opcode == "add":
                    again = self._compute(step, branch, bounds)
                    interval = again and intervals.meet(interval, again)
                    if interval and (counted := _counted(each, step, bounds)):
                        interval = intervals.meet(interval, counted)
                yield interval

    def _evaluate(self, each: Instruction) -> Interval | None:
        if (name := each.result) not in self._evaluated:
            self._reader = name
            if each.opcode in ("phi", "select"):
                choices = list(filter(None, self._choices(each)))
                self._evaluated[name] = hull(*choices) if choices else None
            else:
                self._evaluated[name] = self._compute(each, each, ())
        return self._evaluated[name]

    def _assign(self, name: str, interval: Interval | None) -> None:
        if interval != self._values[name]:
            self._values[name] = interval
            for reader in self._readers.pop(name, ()):
                self._evaluated.pop(reader, None)

    def _compute(
        self, each: Instruction, user: Instruction, also: Sequence[_Bound]
    ) -> Interval | None:
        bits, operands = each.bits, each.operands
        a = self.at(user, operands[0], bits, also)
        if len(operands) == 1:
            if a and "nneg" in each.flags:
                a = intervals.meet(a, (0, a[1]))
            return a and intervals.cast(each.opcode, a, bits, _result_bits(each))
        b = self.at(user, operands[1], bits, also)
        opcode = "add" if "disjoint" in each.flags else each.opcode
        may_wrap = "nsw" not in each.flags and "disjoint" not in each.flags
        return a and b and intervals.binary(opcode, a, b, bits, may_wrap)

    def _grow(self, is_widening: bool) -> bool:
        grew = False
        for name, each in self._tracked.items():
            if name in self._evaluated:
                continue
            old, new = self._values[name], self._evaluate(each)
            if new is None or (old and intervals.within(new, old)):
                continue
            if old and is_widening and each.opcode == "phi":
                least, greatest = whole(each.bits)
                low = old[0] if new[0] >= old[0] else 0 if new[0] >= 0 else least
                new = low, old[1] if new[1] <= old[1] else greatest
            self._assign(name, hull(old, new) if old else new)
            grew = True
        return grew

    def _solve(self) -> None:
        if not self.dominance.latches():  # every value comes after all that it depends on
            self._grow(is_widening=False)
            return
        if all(self._grow(is_widening=sweep > 0) for sweep in range(_MOST_SWEEPS)):
            self._values = {name: whole(_result_bits(each)) for name, each in self._tracked.items()}
            self._evaluated.clear()
        for _ in range(3):
            for name, each in self._tracked.items():
                old, new = self._values[name], self._evaluate(each)
                self._assign(name, old if old == new else old and new and intervals.meet(old, new))

    def of(self, instruction: Instruction) -> Interval | None:
        """The values of its result; None if it never runs."""
        return self._anywhere(instruction.result, instruction.bits)

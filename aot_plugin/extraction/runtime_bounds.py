"""Bounds on the integers and addresses in a host function, as code for its stub to run.

The bounds follow from the arguments, and from the counts of the loops. They are computed in 128
bits, where nothing wraps round, and hold if all of the `conditions` do.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, reduce
from typing import NamedTuple

from proteus_py import ir
from proteus_py.compiler.analysis.ranges import NEGATED, SWAPPED, comparisons
from proteus_py.ir.types import I64, I128, PTR

_NO_WRAP = {"nsw", "nuw", "inbounds", "nusw"}


class Unbounded(Exception):
    """A value depends on more than what is known at the call."""


class Term(NamedTuple):
    """A value of the stub, if any, plus a number."""

    value: ir.Value | None
    number: int = 0


class Interval(NamedTuple):
    low: Term
    high: Term  # it is included


class _Count(NamedTuple):
    rounds: Term  # at most how often a loop goes back to its start
    counter: ir.Instruction
    values: Interval  # of the counter


def constant(number: int) -> Interval:
    return Interval(Term(None, number), Term(None, number))


def bits_of(type_: ir.Type) -> int:
    if type_ is not PTR and not (type_.kind == "integer" and type_.bits <= 64):
        raise Unbounded
    return type_.bits or 64


class Arithmetic:
    """Writes instructions of the stub, and each of them only once."""

    def __init__(self, build: ir.Builder) -> None:
        self.binary, self._cast = cache(build.binary), cache(build.cast)
        self._compare, self._select = cache(build.compare), cache(build.select)
        self.conditions: list[ir.Value] = []

    def _computed(self, term: Term) -> ir.Value:
        if term.value and term.number:
            return self.binary("add", term.value, term.number, "nsw")
        return term.value or ir.integer(I128, term.number)

    def _wide(self, value: ir.Value) -> ir.Value:
        return self._cast("ptrtoint" if value.type is PTR else "sext", value, I128)

    def _narrow(self, value: Interval) -> list[ir.Value]:
        return [self._cast("trunc", self._computed(t), I64) for t in self.require_fit(value, 64)]

    def given(self, value: ir.Value) -> Interval:
        return Interval(term := Term(self._wide(value)), term)

    def at_most(self, a: Term, b: Term) -> ir.Value:
        if a.value is b.value:
            return ir.TRUE if a.number <= b.number else ir.FALSE
        return self._compare("sle", self._computed(a), self._computed(b))

    def require_natural(self, value: Interval) -> Interval:
        self.conditions.append(self.at_most(Term(None), value.low))
        return value

    def require_fit(self, value: Interval, bits: int) -> Interval:
        self.conditions.append(self.at_most(Term(None, -(1 << bits - 1)), value.low))
        self.conditions.append(self.at_most(value.high, Term(None, (1 << bits - 1) - 1)))
        return value

    def extreme(self, which: str, terms: Iterable[Term]) -> Term:
        """`which` is "min" or "max"."""
        best: dict[ir.Value | None, int] = {}
        for value, number in terms:
            best[value] = (min if which == "min" else max)(number, best.get(value, number))

        def choose(a: Term, b: Term) -> Term:
            first, second = (a, b) if which == "min" else (b, a)
            return Term(self._select(self.at_most(a, b), *map(self._computed, (first, second))))

        return reduce(choose, map(Term._make, best.items()))

    def union(self, intervals: Iterable[Interval]) -> Interval:
        lows, highs = zip(*intervals, strict=True)
        return Interval(self.extreme("min", lows), self.extreme("max", highs))

    def add(self, first: Interval, second: Interval) -> Interval:
        def one(a: Term, b: Term) -> Term:
            both = a.value and b.value and self.binary("add", a.value, b.value)
            return Term(both or a.value or b.value, a.number + b.number)

        return Interval(*map(one, first, second))

    def scale(self, value: Interval, factor: int) -> Interval:
        def one(a: Term) -> Term:
            if factor in (0, 1) or not a.value:
                return Term(a.value if factor else None, a.number * factor)
            return Term(self.binary("mul", a.value, factor), a.number * factor)

        return Interval(*map(one, value if factor >= 0 else reversed(value)))

    def multiply(self, first: Interval, second: Interval) -> Interval:
        for a, b in ((first, second), (second, first)):
            if (factor := number_of(b)) is not None:
                return self.scale(a, factor)
        x, y = ([*map(self._wide, self._narrow(side))] for side in (first, second))
        products = [Term(self.binary("mul", a, b)) for a in x for b in y]
        return self.union(Interval(each, each) for each in products)

    def divide(self, opcode: str, value: Interval, by: int) -> Interval:
        """`opcode` is sdiv or ashr, and `by` is positive."""
        return Interval(
            *(Term(self._wide(self.binary(opcode, n, by))) for n in self._narrow(value))
        )


def number_of(value: Interval) -> int | None:
    return value.low.number if value.low == value.high and not value.low.value else None


class Intervals:
    """Of the values in one call of a function. `leaf` gives those of parameters, variables and
    loads, or raises Unbounded."""

    def __init__(
        self, math: Arithmetic, layout: ir.DataLayout, leaf: Callable[[ir.Value], Interval]
    ) -> None:
        self._math, self._layout, self._leaf = math, layout, leaf
        self._known: dict[tuple[ir.Value, ir.Value | None], Interval | None] = {}

    def of(self, value: ir.Value, base: ir.Value | None = None) -> Interval:
        """With a `base`, of what has been added to that to give the value."""
        if value is base:
            return constant(0)
        if (value, base) not in self._known:
            self._known[value, base] = None  # which a value that depends on itself then finds
            self._known[value, base] = self._compute(value, base)
        if (found := self._known[value, base]) is None:
            raise Unbounded
        return found

    def _compute(self, value: ir.Value, base: ir.Value | None) -> Interval:
        math, bits = self._math, bits_of(value.type)
        if not isinstance(value, ir.Instruction | ir.Expression) or value.opcode == "load":
            if base:
                raise Unbounded
            if value is ir.NULL:
                return constant(0)
            return constant(value.value) if isinstance(value, ir.Integer) else self._leaf(value)
        if value.opcode == "getelementptr":
            step, scaled = self._layout.steps(value)
            start = math.add(self.of(value.operands[0], base), constant(step))
            return reduce(math.add, (math.scale(self.of(i), size) for i, size in scaled), start)
        if not isinstance(value, ir.Instruction):
            raise Unbounded
        if value.opcode == "phi":
            return self._of_phi(value, base)
        if value.opcode == "select":
            return math.union([self.of(each, base) for each in value.operands[1:]])
        if value.opcode in ("add", "sub") or "disjoint" in value.flags:
            found = self._of_sum(value, base)
            return found if base or "nsw" in value.flags else math.require_fit(found, bits)
        if base:
            raise Unbounded
        return self._of_operation(value, bits)

    def _of_sum(self, sum_: ir.Instruction, base: ir.Value | None) -> Interval:
        (a, b), math = sum_.operands, self._math
        if sum_.opcode == "sub":
            return math.add(self.of(a, base), math.scale(self.of(b), -1))
        with suppress(Unbounded):
            return math.add(self.of(a, base), self.of(b))
        return math.add(self.of(b, base), self.of(a))

    def _of_operation(self, each: ir.Instruction, bits: int) -> Interval:
        math, operation = self._math, each.operation
        first, second, *_ = (*each.operands, None, None)
        number = second.value if isinstance(second, ir.Integer) else -1
        if first is None:
            raise Unbounded
        if operation == "and" and number >= 0:
            return Interval(Term(None), Term(None, number))
        if operation == "zext" and first.type.bits <= 16:
            return Interval(Term(None), Term(None, (1 << first.type.bits) - 1))
        if operation in ("urem", "srem") and second:
            most = math.add(math.require_natural(self.of(second)), constant(-1))
            with suppress(Unbounded):
                if operation == "srem":  # it has the sign of the first operand
                    return Interval(
                        math.extreme("min", [Term(None), self.of(first).low]), most.high
                    )
            return Interval(
                Term(None) if operation == "urem" else math.scale(most, -1).low, most.high
            )
        value = self.of(first)
        is_unsigned = operation in ("zext", "udiv", "lshr", "llvm.umin", "llvm.umax")
        if is_unsigned and "nneg" not in each.flags:
            math.require_natural(value)
        if operation in ("sext", "zext", "freeze", "ptrtoint") and first.type.bits != 1:
            return value if bits == 64 or operation != "ptrtoint" else math.require_fit(value, bits)
        if operation in ("sdiv", "udiv", "ashr", "lshr") and number > 0:
            return math.divide("sdiv" if "div" in operation else "ashr", value, number)
        if operation in ("llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax") and second:
            other = math.require_natural(self.of(second)) if is_unsigned else self.of(second)
            pairs = zip(value, other, strict=True)
            return Interval(*(math.extreme(operation[-3:], pair) for pair in pairs))
        if operation == "xor" and second is ir.integer(each.type, -1):
            return math.add(math.scale(value, -1), constant(-1))
        if operation == "and" and isinstance(second, ir.Integer):  # it clears at most these bits
            return math.require_fit(
                math.add(value, Interval(Term(None, number + 1), Term(None))), bits
            )
        if operation == "shl" and number >= 0:
            value = math.scale(value, 1 << number)
        elif operation == "mul" and second:
            value = math.multiply(value, self.of(second))
        elif operation != "trunc":
            raise Unbounded
        return value if "nsw" in each.flags and bits < 64 else math.require_fit(value, bits)

    def _recurrence(self, phi: ir.Instruction) -> tuple[ir.Value, ir.Block, Interval] | None:
        """Its first value, the block that ends each round of its loop, and what a round adds."""
        edges = phi.incoming
        for (start, _), (following, latch) in (edges, edges[::-1]) if len(edges) == 2 else ():
            with suppress(Unbounded):
                return start, latch, self.of(following, phi)
        return None

    def _of_phi(self, phi: ir.Instruction, base: ir.Value | None) -> Interval:
        math = self._math
        if not (recurrence := self._recurrence(phi)):
            return math.union([self.of(value, base) for value, _ in phi.incoming])
        start, latch, step = recurrence
        first, (rounds, counter, counted) = self.of(start, base), self._repeats(phi.block, latch)
        if counter is phi and not base:  # this is tighter where the start or the end varies
            return math.require_fit(counted, bits_of(phi.type))
        found = math.add(first, math.multiply(Interval(Term(None), rounds), step))
        return found if base else math.require_fit(found, bits_of(phi.type))

    def _repeats(self, header: ir.Block, latch: ir.Block) -> _Count:
        branch = latch.terminator
        if branch.opcode == "br" and len(branch.operands) == 3:
            for test in _tests(branch.operands[0], branch.operands[1] is header):
                for phi in (each for each in header if each.opcode == "phi"):
                    with suppress(Unbounded):
                        return self._count(phi, latch, *test)
        raise Unbounded

    def _count(
        self, phi: ir.Instruction, latch: ir.Block, predicate: str, tested: ir.Value, end: ir.Value
    ) -> _Count:
        """For a loop that goes on while a counter has not reached its end."""
        math, relation, bits = self._math, predicate[-2:], bits_of(tested.type)
        may_wrap = bits < 64
        if isinstance(tested, ir.Instruction) and tested.opcode == "trunc":
            tested = tested.operands[0]
        elif following := next((v for v, block in phi.incoming if block is latch), None):
            may_wrap &= _NO_WRAP.isdisjoint(getattr(following, "flags", ()))
        lead, recurrence = self.of(tested, phi), self._recurrence(phi)
        step = number_of(recurrence[2]) if recurrence and recurrence[1] is latch else None
        if not recurrence or not step or relation[0] not in ("nl" if step > 0 else "ng"):
            raise Unbounded
        first, last = math.add(self.of(recurrence[0]), lead), self.of(end)
        distance = math.scale(math.add(last, math.scale(first, -1)), 1 if step > 0 else -1)
        is_inclusive = relation in ("le", "ge")
        overshoot = step if is_inclusive else step - (1 if step > 0 else -1)
        overshoot *= relation != "ne"
        if relation == "ne" and may_wrap:
            if abs(step) != 1:
                raise Unbounded
            math.require_natural(distance)
        elif relation != "ne":
            reached = math.union([first, last, math.add(last, constant(overshoot))])
            if predicate[0] == "u":
                math.require_natural(reached)
            if may_wrap:
                math.require_fit(reached, bits)
        rounds = math.add(distance, constant(is_inclusive + abs(step) - 1))
        most = (rounds if abs(step) == 1 else math.divide("sdiv", rounds, abs(step))).high
        start = self.of(recurrence[0])
        final = math.add(math.add(last, constant(overshoot)), math.scale(lead, -1))
        if step > 0:
            values = Interval(start.low, math.extreme("max", [start.high, final.high]))
        else:
            values = Interval(math.extreme("min", [start.low, final.low]), start.high)
        return _Count(math.extreme("max", [Term(None), most]), phi, values)


def _tests(condition: ir.Value, outcome: bool) -> Iterator[tuple[str, ir.Value, ir.Value]]:
    """The comparisons that hold where a condition has this outcome, each in both directions."""
    for test, holds in comparisons(condition, outcome, with_pointers=True):
        (a, b), sign, relation = test.operands, test.predicate[:-2], test.predicate[-2:]
        relation = relation if holds else NEGATED[relation]
        yield sign + relation, a, b
        yield sign + SWAPPED[relation], b, a

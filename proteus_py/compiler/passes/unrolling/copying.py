"""Copies a function by partial evaluation, with each loop unrolled on trial."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .... import ir
from ....ir import Block, Function, Instruction, Value
from ...analysis.addresses import derived_pointers
from ...analysis.loops import Loop
from ...analysis.partial_values import Partial, Place, Rule, Rules, inputs_of
from .nest import SCOPE, SMALL, Nest, exit_tests

_MOST_FOR_TABLES = 20_000  # instructions that will remain, in all of a function's unrolled loops
_MOST_EVALUATED = 500_000  # for one loop, with the instructions that fold away

_State = tuple[Partial, Value]  # what is known of a value, and its copy unless its bits are known


class Goals(NamedTuple):
    """What it is worth unrolling for."""

    tables: Mapping[Hashable, bytes]  # with their contents
    arrays: set[Value]  # allocas
    most_for_arrays: int  # the limit on unrolled code that reads no table


class _Step(NamedTuple):
    instruction: Instruction
    inputs: Sequence[Value]
    rule: Rule


@dataclass(frozen=True)
class _Arrival:
    """The copy of a block that is still to be filled, with the edges that lead there so far."""

    block: Block = field(default_factory=Block)
    edges: tuple[tuple[Block, list[_State]], ...] = ()  # each with what it gives to each phi


class _Known(dict[Value, Partial]):
    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def __missing__(self, value: Value) -> Partial:
        known = self[value] = self._rules.of_outside(value)
        return known


class _OverBudgetError(Exception):
    pass


def _is_defined(state: _State) -> bool:
    return isinstance(state[0], int) or state[1].spelling not in ("undef", "poison")


def _materialized(type_: ir.Type, state: _State) -> Value:
    known, copy = state
    if not isinstance(known, int):
        return copy
    bits = ir.integer(ir.types.integer(type_.bits), known)
    return bits if type_.kind == "integer" else ir.Expression("bitcast", type_, [bits])


class Copy:
    """`blocks` can take the place of the function's. `loops` are those to try."""

    def __init__(self, function: Function, nest: Nest, loops: set[Loop], goals: Goals) -> None:
        self._nest, self._loops, self._goals = nest, loops, goals
        self._rules = Rules(function.module, goals.tables)
        self._steps: dict[Block, list[_Step]] = {}
        self._tests = {loop: list(exit_tests(loop)) for loop in loops}
        self._phis = {block: block.phis for block in function.blocks}
        # Both are by the original value, and for the latest time that it was met.
        self._known = _Known(self._rules)
        self._copies: dict[Value, Value] = {}
        self._arrivals = {function.blocks[0]: _Arrival()}
        self._originals: dict[Hashable, Value] = {}  # of the copies of the arrays
        self._fixed: set[Value] = set()  # the pointers to a known element of one of those
        self._accesses: list[Place] = []
        self._trials: list[Loop] = []  # the loops that are being unrolled, from the outside in
        self._size = self._evaluated = 0  # of unrolled code
        self._has_tables = False
        self.blocks: list[Block] = []
        self.gains: list[Hashable] = []  # the tables and arrays that loops were unrolled for
        self._copy_items(nest.items[None])

    def _state(self, value: Value) -> _State:
        return self._known[value], self._copies.get(value, value)

    def _value(self, value: Value) -> Value:
        is_own = isinstance(value, Instruction)
        return _materialized(value.type, self._state(value)) if is_own else value

    def _define(self, each: Instruction, made: Instruction, known: Partial | None) -> None:
        self._known[each] = Place(made, 0) if known is None else known
        self._copies[each] = made
        if isinstance(known, Place) and known.root in self._originals:
            self._fixed.add(made)

    def _copy_items(self, items: Sequence[Block | Loop]) -> None:
        for item in items:
            if isinstance(item, Block):
                if item in self._arrivals:
                    self._copy_block(item)
            elif item.header in self._arrivals and not self._unrolled(item):
                self._copy_loop(item)

    def _copy_block(self, block: Block) -> None:
        arrival = self._arrivals.pop(block)
        for number, phi in enumerate(self._phis[block]):
            given = [states[number] for _, states in arrival.edges]
            defined = list(filter(_is_defined, given))
            known, copy = (defined or given)[0]
            is_same = all(other == known for other, _ in defined)
            if len(given) == 1 or (is_same and isinstance(known, int)):
                self._known[phi], self._copies[phi] = known, copy
            else:
                made = arrival.block.insert(phi.clone())
                self._set_incoming(made, arrival, number)
                self._define(phi, made, known if is_same and defined == given else None)
        self._fill(arrival.block, block)

    def _set_incoming(self, phi: Instruction, arrival: _Arrival, number: int) -> None:
        edges = ((_materialized(phi.type, states[number]), b) for b, states in arrival.edges)
        phi.set_operands(itertools.chain.from_iterable(edges))

    def _copy_loop(self, loop: Loop) -> None:
        """As a loop."""
        into, phis = self._arrivals[loop.header].block, []
        for phi in self._phis[loop.header]:
            phis.append(into.insert(phi.clone()))
            self._define(phi, phis[-1], None)
        self._fill(into, loop.header)
        self._copy_items(self._nest.items[loop][1:])
        arrival = self._arrivals.pop(loop.header)
        for number, phi in enumerate(phis):
            self._set_incoming(phi, arrival, number)

    def _steps_of(self, block: Block) -> list[_Step]:
        if block not in self._steps:
            own = (each for each in block if each.opcode != "phi" and each is not block.last)
            self._steps[block] = [
                _Step(each, inputs_of(each), self._rules.rule_for(each))
                for each in own
                if each.opcode[0] != "#"  # a debug record may name a value of another iteration
            ]
        return self._steps[block]

    def _fill(self, into: Block, block: Block) -> None:
        self.blocks.append(into)
        known, steps, is_unrolled = self._known, self._steps_of(block), bool(self._trials)
        # What a loop declares of its pointers holds only within one iteration.
        drops_scopes = not self._nest.scoped.isdisjoint(self._trials)
        for each, inputs, rule in steps:
            operands = [known[value] for value in inputs]
            if each.opcode == "select" and isinstance(operands[0], int):
                known[each], self._copies[each] = self._state(inputs[2 - operands[0]])
                continue
            result = rule(operands)
            if is_unrolled and not self._is_access(each, operands):
                self._size += result is None
            if isinstance(result, int):
                known[each] = result
            elif not (drops_scopes and each.operation == SCOPE):
                made = into.insert(each.clone({v: self._value(v) for v in each.operands}))
                if each in self._goals.arrays:
                    self._originals[made] = each
                    result = Place(made, 0)
                if drops_scopes:
                    made.attach("noalias", None)
                self._define(each, made, result)
        self._branch(into, block)
        self._evaluated += len(steps) + 1
        most = _MOST_FOR_TABLES if self._has_tables else self._goals.most_for_arrays
        if is_unrolled and (self._size > most or self._evaluated > _MOST_EVALUATED):
            raise _OverBudgetError

    def _is_access(self, each: Instruction, operands: Sequence[Partial]) -> bool:
        """Whether it accesses a known element of a table or an array, which it then notes."""
        if each.opcode not in ("load", "store") or not isinstance(place := operands[-1], Place):
            return False
        if place.root in self._goals.tables:
            self._has_tables = True
        elif place.root not in self._originals:
            return False
        self._accesses.append(place)
        return True

    def _taken(self, branch: Instruction) -> Value | None:
        """The one block that a conditional branch goes to."""
        if branch.opcode not in ("br", "switch") or len(branch.operands) == 1:
            return None
        test, *others = branch.operands
        if not isinstance(bits := self._known[test], int):
            return None
        if branch.opcode == "br":
            return others[not bits]
        cases = zip(others[1::2], others[2::2], strict=True)
        return next((target for case, target in cases if self._known[case] == bits), others[0])

    def _edge(self, source: Block, original: Block, target: Block) -> Block:
        arrival = self._arrivals.get(target) or _Arrival()
        given = (phi.operands[phi.operands.index(original) - 1] for phi in self._phis[target])
        edge = source, list(map(self._state, given))
        self._arrivals[target] = _Arrival(arrival.block, (*arrival.edges, edge))
        return arrival.block

    def _branch(self, into: Block, block: Block) -> None:
        branch = block.terminator
        taken = self._taken(branch)
        operands = [
            self._edge(into, block, each) if isinstance(each, Block) else self._value(each)
            for each in ([taken] if taken else branch.operands)
        ]
        if taken:
            made = Instruction("br", branch.type, operands)
            made.metadata = {kind: n for kind, n in branch.metadata.items() if kind != "prof"}
        else:
            (made := branch.clone()).set_operands(operands)
        if "llvm.loop" in made.metadata and any(block in loop.latches for loop in self._trials):
            made.attach("llvm.loop", None)
        into.insert(made)
        self._size += bool(self._trials) and len(operands) > 1

    def _iterate(self, loop: Loop) -> bool:
        """Copies all of its iterations. Returns False as soon as that shows itself pointless."""
        size, tests = self._size, self._tests[loop]
        first: set[Place] = set()  # what the first iteration that accessed anything did
        gains: set[Hashable] = set()
        for iteration in itertools.count():
            accesses = len(self._accesses)
            for test in tests:
                self._known.pop(test, None)
            self._copy_items(self._nest.items[loop])
            if accessed := set(self._accesses[accesses:]):
                first = first or accessed
                gains.update(place.root for place in accessed ^ first)
            if iteration and self._size - size > SMALL and not gains and accessed == first:
                return False
            if loop.header not in self._arrivals:
                break
            if not any(isinstance(self._known.get(test), int) for test in tests):
                return False
        self.gains += gains
        return True

    def _unrolled(self, loop: Loop) -> bool:
        """Whether it has copied the loop unrolled. If not, all is as it was."""
        if loop not in self._loops:
            return False
        arrivals, size, has_tables = dict(self._arrivals), self._size, self._has_tables
        blocks, accesses, gains = len(self.blocks), len(self._accesses), len(self.gains)
        if is_outermost := not self._trials:
            self._evaluated = 0
        self._trials.append(loop)
        try:
            if self._iterate(loop):
                return True
        except _OverBudgetError:
            if not is_outermost:
                raise
        finally:
            self._trials.pop()
        self.discard(blocks)
        del self._accesses[accesses:], self.gains[gains:]
        self._arrivals, self._size, self._has_tables = arrivals, size, has_tables
        return False

    def discard(self, first: int = 0) -> None:
        for block in self.blocks[first:]:
            for each in block:
                each.erase()
        del self.blocks[first:]

    def wasted(self) -> set[Value]:
        """The arrays that loops were unrolled for, though they stay in memory."""
        return {
            self._originals[array]
            for array in self._originals.keys() & self.gains
            if isinstance(array, Value)
            and any(p not in self._fixed and p.users for p in derived_pointers([array]))
        }

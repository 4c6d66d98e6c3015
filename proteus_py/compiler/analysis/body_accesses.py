"""Finds what the front end's IR of one thread reads and writes, without LLVM.

It walks each function once for each call, with integers as linear forms. Given the values of a
launch it yields exact addresses; given none, it tells which values those would depend on.
"""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...ir import (
    INTEGER_BINARY,
    Block,
    Call,
    DataLayout,
    Function,
    Instruction,
    Integer,
    Type,
    Value,
)
from . import intervals
from .dominators import Dominance, dominance
from .intervals import Interval
from .linear_forms import Atom, Bounds, Form
from .ranges import CLAMPS, comparisons

FIRST_ATOM = 1 << 10  # the caller numbers its own atoms below this

_MOST_STEPS = 200_000
_PURE = ("llvm.", "proteus.math.", "proteus.fast.", "proteus.widen.", "proteus.narrow.")
_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_ORDERS = {
    "eq": operator.eq,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


@dataclass(frozen=True)
class Pointer:
    arrays: frozenset[int] = frozenset()  # it points into one of these; with none, to own memory
    offset: Form | None = None  # in bytes


class Touch(NamedTuple):
    array: int
    offset: Form | None
    size: int
    writes: bool


class OpaqueError(Exception):
    """The code has an effect that is not an access. The text goes on from "it"."""


def _whole(type_: Type) -> Interval:
    return (0, 1) if type_.bits == 1 else intervals.whole(type_.bits)


def _constant(number: int) -> Form:
    return Form((), int(number))


class Walk:
    """A value is a Form, a Pointer, a dict of a struct's fields, or None if nothing is known."""

    def __init__(self, bounds: Bounds, arrays: Iterable[int]) -> None:
        self.bounds, self._anywhere = bounds, Pointer(frozenset(arrays))
        self.touches: dict[Touch, None] = {}
        self.failures: list[int] = []  # the sites that it may reach
        self._sources: dict[Atom, frozenset[Atom]] = {}
        self._dominance: dict[Function, Dominance] = {}
        self.steps = 0  # the instructions that it has met

    def sources(self, forms: Iterable[object]) -> frozenset[Atom]:
        """Those of the caller's atoms that the forms were computed from."""
        atoms = (atom for form in forms if isinstance(form, Form) for atom, _ in form.terms)
        return frozenset().union(*(self._sources.get(atom, (atom,)) for atom in atoms))

    def _between(self, interval: Interval, *made_of: object) -> Form:
        sources = self.sources(made_of)
        if interval[0] == interval[1]:
            return _constant(interval[0])
        atom = Atom(FIRST_ATOM + len(self._sources), interval)
        self._sources[atom] = sources
        return Form.of(atom)

    def _unknown(self, type_: Type, *made_of: object) -> Any:
        if type_.kind == "integer":
            return self._between(_whole(type_), *made_of)
        return self._anywhere if type_.kind == "pointer" else None

    def _either(self, type_: Type, values: Sequence[Any], *made_of: object) -> Any:
        if all(each == values[0] for each in values):
            return values[0]
        if type_.kind == "integer":
            return self._between(intervals.hull(*map(self.bounds.of, values)), *values, *made_of)
        if type_.kind == "pointer":
            arrays = frozenset().union(*(each.arrays for each in values))
            offsets = [each.offset for each in values]
            is_known = None not in offsets and all(each.arrays == arrays for each in values)
            hull = is_known and intervals.hull(*map(self.bounds.of, offsets))
            return Pointer(arrays, self._between(hull, *offsets, *made_of) if hull else None)
        return None

    def _binary(self, name: str, each: Instruction, a: Form, b: Form) -> Form:
        type_, exact = each.type, None
        if name in ("add", "sub"):
            exact = a.plus(b, 1 if name == "add" else -1)
        elif name == "mul" and not (a.terms and b.terms):
            exact = a.times(b.constant) if a.terms else b.times(a.constant)
        elif name == "shl" and not b.terms and 0 <= b.constant < type_.bits:
            exact = a.times(1 << b.constant)
        elif name in _BITWISE and not (a.terms or b.terms):
            exact = _constant(_BITWISE[name](a.constant, b.constant))
        elif name in ("smin", "smax"):
            low, high = self.bounds.of(a.plus(b, -1))
            if low >= 0 or high <= 0:
                exact = a if (high <= 0) == (name == "smin") else b
        elif type_.bits == 1 and name in ("and", "or") and _constant(name == "or") in (a, b):
            exact = _constant(name == "or")
        if exact and ("nsw" in each.flags or self._fits(exact, type_)):
            return exact
        if type_.bits == 1 or not (self._fits(a, type_) and self._fits(b, type_)):
            return self._between(_whole(type_), a, b)
        result = intervals.binary(name, self.bounds.of(a), self.bounds.of(b), type_.bits, True)
        return self._between(result, a, b)

    def _fits(self, form: Form, type_: Type) -> bool:
        return intervals.within(self.bounds.of(form), _whole(type_))

    def _compare(self, predicate: str, a: Form, b: Form) -> Form:
        if predicate[0] == "u" and min(self.bounds.of(a)[0], self.bounds.of(b)[0]) < 0:
            return self._between((0, 1), a, b)
        low, high = self.bounds.of(a.plus(b, -1))
        test = _ORDERS["eq" if predicate == "ne" else predicate[-2:]]
        gaps = (low, high, min(max(low, 0), high))
        outcomes = [int(test(gap, 0) != (predicate == "ne")) for gap in gaps]
        return self._between((min(outcomes), max(outcomes)), a, b)

    def _touch(self, pointer: Pointer, size: int, writes: bool) -> None:
        for array in pointer.arrays:
            self.touches[Touch(array, pointer.offset, size, writes)] = None

    def _call(self, call: Call, given: list[Any]) -> Any:
        callee = call.callee
        if isinstance(callee, Function) and callee.is_defined:
            return self.run(callee, given[:-1])
        if call.operation in CLAMPS:
            return self._binary(call.operation.removeprefix("llvm."), call, *given[:2])
        if callee.name == "proteus.fail":
            self.failures.append(given[1].constant)
        elif callee.name == "proteus.print":
            raise OpaqueError("prints")
        elif callee.name.startswith("proteus.") and not callee.name.startswith(_PURE):
            raise OpaqueError("works together with other threads")
        elif not callee.name.startswith(_PURE) or any(type(v) is Pointer for v in given[:-1]):
            raise OpaqueError("calls code that is not Python")
        return self._unknown(call.type)

    def _compute(self, each: Instruction, given: list[Any], layout: DataLayout) -> Any:
        opcode, type_ = each.opcode, each.type
        if isinstance(each, Call):
            return self._call(each, given)
        if opcode in INTEGER_BINARY:
            return self._binary(opcode, each, *given)
        if opcode == "icmp" and isinstance(given[0], Form) and each.operands[0].type.bits > 1:
            return self._compare(each.predicate, *given)
        if opcode == "select":
            if given[0].terms:
                return self._either(type_, given[1:], given[0])
            return given[1 if given[0].constant else 2]
        if opcode in ("sext", "zext", "trunc"):
            is_negated = opcode == "sext" and each.operands[0].type.bits == 1
            number = given[0].times(-1) if is_negated else given[0]
            if self._fits(number, type_) and (opcode != "zext" or self.bounds.of(number)[0] >= 0):
                return number
        elif opcode == "getelementptr":
            constant, scaled = layout.steps(each)
            offset = given[0].offset and given[0].offset.plus(_constant(constant))
            for index, scale in scaled:
                offset = offset and offset.plus(given[each.operands.index(index)], scale)
            return Pointer(given[0].arrays, offset)
        elif opcode == "insertvalue":
            return {**(given[0] or {}), each.indices: given[1]}
        elif opcode == "extractvalue" and each.indices in (given[0] or ()):
            return given[0][each.indices]
        elif opcode == "alloca":
            return Pointer()
        elif opcode in ("load", "store", "atomicrmw", "cmpxchg"):
            moved = each if opcode == "load" else each.operands[opcode != "store"]
            self._touch(given[opcode == "store"], layout.stored_size(moved.type), opcode != "load")
            return self._unknown(type_)
        elif opcode == "fence":
            raise OpaqueError("works together with other threads")
        return self._unknown(type_, *given)

    def _read(self, value: Value, known: dict[Value, Any]) -> Any:
        if value in known:
            return known[value]
        if isinstance(value, Integer):
            low, high = _whole(value.type)  # the front end may spell one without its sign
            return _constant((value.value - low) % (high - low + 1) + low)
        is_constant_pointer = value.type.kind == "pointer" and not isinstance(value, Instruction)
        return Pointer() if is_constant_pointer else self._unknown(value.type)

    def _counter(self, phi: Instruction, known: dict[Value, Any], graph: Dominance) -> Any:
        """A value at the head of a loop. A `for` over a range tests its counter at the end."""
        (start, _), (following, latch), *others = phi.incoming
        if others or not isinstance(following, Instruction) or following.opcode != "add":
            return self._unknown(phi.type)
        counter, step = following.operands
        if counter is not phi or not isinstance(step, Integer) or "nsw" not in following.flags:
            return self._unknown(phi.type)
        target = phi.block
        while len(latch.successors) == 1 and len(graph.predecessors[latch]) == 1:
            target, (latch,) = latch, graph.predecessors[latch]
        branch = latch.terminator
        is_test = branch.opcode == "br" and len(set(latch.successors)) == 2 and step.value
        outcome = latch.successors[0] is target
        for test, holds in comparisons(branch.operands[0], outcome) if is_test else ():
            tested, limit = test.operands
            if holds and tested is following and test.predicate == ("slt", "sgt")[step.value < 0]:
                first, last = self._read(start, known), self._read(limit, known)
                distance = self.bounds.of(last.plus(first, -1).times(-1 if step.value < 0 else 1))
                rounds = max(distance[1] - 1, 0) // abs(step.value)
                return first.plus(self._between((0, rounds), first, last), step.value)
        return self._unknown(phi.type)

    def run(self, function: Function, arguments: Sequence[Any]) -> Any:
        if function not in self._dominance:
            self._dominance[function] = dominance(function)
        graph, layout = self._dominance[function], DataLayout(function.module)
        place = {block: number for number, block in enumerate(graph.order)}
        known: dict[Value, Any] = dict(zip(function.parameters, arguments, strict=True))
        entered: dict[Block, set[Block]] = {graph.order[0]: set()}
        results = []
        for block in (block for block in graph.order if block in entered):
            is_head = any(place[each] >= place[block] for each in graph.predecessors[block])
            heads = {phi: self._counter(phi, known, graph) for phi in block.phis if is_head}
            known.update(heads.items())
            for each in (each for each in block if each not in heads):
                self.steps += 1
                if self.steps > _MOST_STEPS:
                    raise OpaqueError("is too long to analyze")
                if each.opcode == "phi":
                    live = [self._read(v, known) for v, b in each.incoming if b in entered[block]]
                    known[each] = self._either(each.type, live)
                    continue
                given = [self._read(operand, known) for operand in each.operands]
                if each is not block.terminator:
                    known[each] = self._compute(each, given, layout)
                    continue
                targets = block.successors
                if each.opcode == "ret":
                    results += given
                elif each.opcode == "br" and len(targets) == 2 and not given[0].terms:
                    targets = [targets[not given[0].constant]]
                for target in targets:
                    entered.setdefault(target, set()).add(block)
        return self._either(function.result, results) if results else None

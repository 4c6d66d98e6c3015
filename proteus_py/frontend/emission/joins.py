"""Notes the types that numbers take where paths meet.

Running one path cannot show what the others would have brought, so the interpreter has to be told.
Nor can it tell a literal from any other number, so the math on literals is noted too, which has
Python's bits. Nothing is noted unless it asks.
"""

import ast
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from ..model import ir
from ..model.types import Scalar, Tuple, Type, at_run_time
from .emitter import Emitter

RESULT = "the result"  # the variable that carries the value of an expression along its paths

# Moments, in relation to a node.
BEFORE, AFTER, VALUE, RETURN = "before", "after", "value", "return"

Point = tuple[object, ...]


def point(file: str, node: ast.stmt | ast.expr, moment: str) -> Point:
    """The same for every parse of the file."""
    span = (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
    return file, type(node), span, moment


def call_key(name: str, numbers: Iterable[Any]) -> tuple[str, ...]:
    """It keeps the two zeros apart."""
    return name, *(float(number).hex() for number in numbers)


class Meeting(NamedTuple):
    """One lowering of a point. A function has one for each signature, and a loop over a tuple one
    for each item."""

    joined: dict[str, Type]
    variables: dict[str, Type]  # all of them, which tells the meetings of a point apart


def _changes(before: Type, after: Type) -> bool:
    """Integers keep their values where paths meet."""
    if isinstance(before, Tuple) and isinstance(after, Tuple):
        return any(map(_changes, before.items, after.items))
    return isinstance(after, Scalar) and not after.is_integer and at_run_time(before) != after


class _Sighting(NamedTuple):
    emitter: Emitter
    block: ir.Block
    types: dict[str, Type]
    variables: dict[str, Type]


class Joins:
    def __init__(self) -> None:
        self.constants: dict[tuple[str, ...], float] = {}  # by `call_key`
        self._converted: defaultdict[object, set[str]] = defaultdict(set)  # by the function's node
        self._variables: defaultdict[Emitter, dict[str, Type]] = defaultdict(dict)
        self._seen: defaultdict[Point, list[_Sighting]] = defaultdict(list)

    def convert(self, e: Emitter, name: str) -> None:
        self._converted[e.definition.node].add(name)

    def see(self, e: Emitter, node: ast.stmt | ast.expr, moment: str, result: Type | None) -> None:
        own = {name: v.type for name, v in e.variables.items() if name in e.definition.locals}
        self._variables[e] = self._variables[e] | own
        sighting = _Sighting(e, e.ir.block, {RESULT: result} if result else own, self._variables[e])
        self._seen[point(e.definition.file, node, moment)].append(sighting)

    def _meeting(self, sighting: _Sighting) -> Meeting:
        names = self._converted[sighting.emitter.definition.node]
        joined = {n: type_ for n, type_ in sighting.types.items() if n in names}
        return Meeting({n: t for n, t in joined.items() if t.parts}, sighting.variables)

    def meetings(self) -> dict[Point, list[Meeting]]:
        """Of the points at which a number may have to change its type."""
        # A loop drops the blocks of its attempts before the last.
        kept = {id(block) for e in self._variables for block in e.function.blocks}
        found = {
            at: [self._meeting(sighting) for sighting in seen if id(sighting.block) in kept]
            for at, seen in self._seen.items()
        }
        return {at: own for at, own in found.items() if any(meeting.joined for meeting in own)}


_active: ContextVar[Joins | None] = ContextVar("joins", default=None)


@contextlib.contextmanager
def noting() -> Iterator[Joins]:
    token = _active.set(joins := Joins())
    try:
        yield joins
    finally:
        _active.reset(token)


def note_conversion(e: Emitter, name: str, before: Type, after: Type) -> None:
    if (joins := _active.get()) and _changes(before, after):
        joins.convert(e, name)


def note_constant(name: str, numbers: Iterable[Any], result: object) -> None:
    if (joins := _active.get()) and type(result) is float:
        joins.constants[call_key(name, numbers)] = result


def note_statement(e: Emitter, node: ast.stmt, is_done: bool) -> None:
    if joins := _active.get():
        joins.see(e, node, AFTER if is_done else BEFORE, None)


def note_value(e: Emitter, type_: Type) -> None:
    if joins := _active.get():
        joins.see(e, e.node, VALUE, type_)


def note_return(e: Emitter, type_: Type) -> None:
    if joins := _active.get():
        joins.see(e, e.definition.node, RETURN, type_)

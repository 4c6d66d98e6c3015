"""Notes the types that numbers take where paths meet.

Running one path cannot show what the others would have brought, so this is the one thing that the
interpreter has to be told. Nothing is noted unless it asks.
"""

import ast
import contextlib
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .emitter import Emitter
from .types import Scalar, Tuple, Type

RESULT = "the result"  # the variable that carries the value of an expression along its paths

# Moments, in relation to a node.
BEFORE, AFTER, VALUE, RETURN = "before", "after", "value", "return"

Point = tuple[object, ...]


def point(file: str, node: ast.stmt | ast.expr, moment: str) -> Point:
    """The same for every parse of the file."""
    span = (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
    return file, type(node), span, moment


@dataclass(frozen=True)
class Meeting:
    """One lowering of a point. A function has one for each signature, and a loop over a tuple one
    for each item."""

    joined: dict[str, Type]
    variables: dict[str, Type]  # all of them, which tells the meetings of a point apart


def _has_float(type_: Type) -> bool:
    if isinstance(type_, Tuple):
        return any(map(_has_float, type_.items))
    return isinstance(type_, Scalar) and not type_.is_integer


class Joins:
    def __init__(self) -> None:
        self._converted: defaultdict[object, set[str]] = defaultdict(set)  # by the function's node
        self._seen: dict[tuple[Point, Any], tuple[Any, dict[str, Type], Type | None]] = {}
        self._owners: dict[Point, object] = {}

    def convert(self, e: Emitter, name: str) -> None:
        self._converted[e.definition.node].add(name)

    def see(self, e: Emitter, node: ast.stmt | ast.expr, moment: str, result: Type | None) -> None:
        at = point(e.definition.file, node, moment)
        variables = {name: value.type for name, value in e.variables.items()}
        self._owners[at] = e.definition.node
        self._seen[at, (id(e.ir.block), id(e.loops[-1]) if e.loops else 0)] = (
            (e.function, e.ir.block, e.loops[-1:]),
            variables,
            result,
        )

    def meetings(self) -> dict[Point, list[Meeting]]:
        """Of the points at which a number may have to change its type."""
        found: defaultdict[Point, list[Meeting]] = defaultdict(list)
        functions = {id(function): function for (function, _, _), _, _ in self._seen.values()}
        # A loop drops the blocks of its attempts before the last.
        kept = {id(block) for function in functions.values() for block in function.blocks}
        for (at, _), ((_, block, _), variables, result) in self._seen.items():
            if id(block) in kept:
                names = self._converted[self._owners[at]]
                types = {n: variables[n] for n in names if n in variables and n != RESULT}
                if result:
                    types = {RESULT: result} if RESULT in names else {}
                joined = {name: type_ for name, type_ in types.items() if _has_float(type_)}
                found[at].append(Meeting(joined, variables))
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
    if (joins := _active.get()) and before != after and _has_float(after):
        joins.convert(e, name)


def note_statement(e: Emitter, node: ast.stmt, is_done: bool) -> None:
    if joins := _active.get():
        joins.see(e, node, AFTER if is_done else BEFORE, None)


def note_value(e: Emitter, type_: Type) -> None:
    if joins := _active.get():
        joins.see(e, e.node, VALUE, type_)


def note_return(e: Emitter, type_: Type) -> None:
    if joins := _active.get():
        joins.see(e, e.definition.node, RETURN, type_)

"""Which parts of the objects around it a function reads.

A launch passes only those parts, and afresh each time. So `self.dt` and `state["dt"]` are arguments
like any other capture, though a kernel could not take the whole of `self` or `state`.
"""

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from .definitions import Definition

_Step = tuple[bool, str]  # whether it is a key, not an attribute; and the name
_Path = tuple[_Step, ...]


class Excerpt(tuple[Any, ...]):
    """The base of the classes that stand for an object or a dict."""

    _fields: tuple[str, ...]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self._fields.index(key))


class Usage(NamedTuple):
    """As runtime/python/arguments.c reads it."""

    kind: type[Excerpt]
    is_keyed: bool
    parts: tuple["Usage | None", ...]
    fetch: Callable[[Any], Any]  # gives a tuple of the parts, or the one part


@functools.cache
def _kind(names: tuple[str, ...]) -> type[Excerpt]:
    members = {name: property(operator.itemgetter(name)) for name in names}
    return type("object", (Excerpt,), {**members, "_fields": names})


def _usage(paths: list[_Path]) -> Usage | None:
    if not all(paths) or len({path[0][0] for path in paths}) != 1:
        return None
    steps = sorted({path[0] for path in paths})
    is_keyed, names = steps[0][0], tuple(name for _, name in steps)
    if any(name.startswith("__") or name == "_fields" for name in names):
        return None
    parts = (_usage([path[1:] for path in paths if path[0] == step]) for step in steps)
    getter = operator.itemgetter if is_keyed else operator.attrgetter
    return Usage(_kind(names), is_keyed, tuple(parts), getter(*names))


def _step(node: ast.AST, owner: ast.AST) -> _Step | None:
    match node:
        case ast.Attribute(ctx=ast.Load()):
            return False, node.attr
        case ast.Subscript(slice=ast.Constant(str(key)), ctx=ast.Load()) if node.value is owner:
            return True, key
    return None


def usages(definition: Definition) -> dict[str, Usage | None]:
    """By the names in the function. None for one whose value is used as a whole."""
    nodes = [node for statement in definition.body for node in ast.walk(statement)]
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    paths: dict[str, list[_Path]] = {}
    for name in (node for node in nodes if isinstance(node, ast.Name)):
        path: _Path = ()
        node: ast.AST = name
        while step := _step(parents[node], node):
            path, node = (*path, step), parents[node]
        paths.setdefault(name.id, []).append(path)
    return {name: _usage(own) for name, own in paths.items()}

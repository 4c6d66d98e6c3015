"""Which names a function binds, and where each is used for the last time."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

FunctionNode = ast.FunctionDef | ast.Lambda


# The fields that can hold a node with a name in it, in the order of `ast.iter_child_nodes`.
_FIELDS = {
    class_: tuple(name for name in class_._fields if name not in ("ctx", "op", "ops", "id", "attr"))
    for class_ in vars(ast).values()
    if isinstance(class_, type) and issubclass(class_, ast.AST)
} | {ast.Constant: ()}
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")


def _bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    return node.name if isinstance(node, ast.FunctionDef | ast.MatchAs | ast.MatchStar) else None


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in the scope of `nodes`: of an inner function, only its defaults."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, FunctionNode):
            pending += filter(None, [*node.args.defaults, *node.args.kw_defaults])
        else:
            for field in _FIELDS[type(node)]:
                if isinstance(child := getattr(node, field, None), ast.AST):
                    pending.append(child)
                elif type(child) is list:
                    pending += [each for each in child if isinstance(each, ast.AST)]


def walk_statements(statement: ast.stmt) -> list[ast.AST]:
    """As `ast.walk`, but it enters no expression."""
    found: list[ast.AST] = [statement]
    for node in found:
        for field in _BLOCKS:
            found += getattr(node, field, ())
    return found


def mentioned_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Those in inner functions too."""
    names = set()
    for node in walk_scope(nodes):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, FunctionNode):
            names.update(inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
    return names


def assigned_names(nodes: list[Any]) -> dict[str, None]:
    """The names that `nodes` bind in their own scope, in a fixed order."""
    return dict.fromkeys(filter(None, map(_bound_by, walk_scope(nodes))))


class _Position(NamedTuple):
    statement: ast.stmt
    block_start: int  # the number of the first statement beside it
    outer: "_Position | None"


def _split(statement: ast.stmt) -> tuple[list[ast.AST], list[list[ast.stmt]]]:
    """What a statement evaluates itself, and the blocks in it."""
    if isinstance(statement, ast.If | ast.While):
        return [statement.test], [statement.body, statement.orelse]
    if isinstance(statement, ast.For):
        return [statement.target, statement.iter], [statement.body, statement.orelse]
    return [statement], []


def last_uses(body: list[ast.stmt], parameters: Iterable[str]) -> dict[ast.stmt, list[str]]:
    """For a statement, the names that appear neither after it nor outside its block.

    Forgetting them keeps each branch from handling all the variables of a long function.
    """
    first = dict.fromkeys(parameters, 0)
    last: dict[str, _Position] = {}
    kept: set[str] = set()  # an inner function may read them at any time
    blocks: list[tuple[Iterator[ast.stmt], int | None, _Position | None]] = [(iter(body), 0, None)]
    number = 0
    while blocks:
        statements, start, outer = blocks.pop()
        if (statement := next(statements, None)) is None:
            continue
        position = _Position(statement, number if start is None else start, outer)
        own, inner = _split(statement)
        for node in walk_scope(own):
            if isinstance(node, FunctionNode):
                kept.update(n.id for n in ast.walk(node) if isinstance(n, ast.Name))
            if name := node.id if isinstance(node, ast.Name) else _bound_by(node):
                first.setdefault(name, number)
                last[name] = position
        blocks.append((statements, position.block_start, outer))
        blocks += ((iter(block), None, position) for block in reversed(inner))
        number += 1
    ends: dict[ast.stmt, list[str]] = {}
    for name, position in last.items():
        while position.outer and position.block_start > first[name]:
            position = position.outer
        if name not in kept:
            ends.setdefault(position.statement, []).append(name)
    return ends

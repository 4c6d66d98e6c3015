"""Lowers statements. Each lowering returns whether the path goes on after it."""

import ast
import sys
from collections.abc import Callable
from typing import Any

from ..captures.closures import close
from ..emission.emitter import Edge, Emitter, Loop
from ..emission.flow import RESULT, fork, leave, resume
from ..emission.joins import note_statement
from ..emission.print_and_fail import fail
from ..model.types import Array, Record, Scalar, options_of
from ..model.values import NONE, Value, known, make_tuple, static
from ..operations import arrays
from ..refusal import Refusal
from . import members
from .expressions import SYMBOLS, decide, evaluate, inner_function, operate, spread
from .iteration import Cursor, iteration
from .loops import build_loop
from .patterns import match

_FEW_VARIABLES = 64  # with so few, finding those that are dead costs more than it saves

_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.Try: ("`try`", "test for the problem with `if`"),
    ast.With: ("`with`", "do that outside the kernel"),
    ast.Import: ("`import`", "import at the top of the module"),
    ast.ImportFrom: ("`import`", "import at the top of the module"),
    ast.Global: ("`global`", "write to an array that is passed as an argument"),
    ast.Nonlocal: ("`nonlocal`", "return the new value; for a total, use a reducer or pj.atomic"),
    ast.ClassDef: ("`class`", "define the class outside the kernel"),
    ast.TryStar: ("`try`", "test for the problem with `if`"),
    ast.AsyncFunctionDef: ("`async`", "write a plain function"),
}


def execute(e: Emitter, statements: list[ast.stmt]) -> list[Edge]:
    """Returns the path that reaches the end, if there is one."""
    for node in statements:
        e.move_to(node)
        note_statement(e, node, is_done=False)
        lower = _LOWERINGS.get(type(node))
        if lower is None:
            what, remedy = _UNSUPPORTED.get(type(node), ("this statement", "rewrite it"))
            raise Refusal(f"a kernel cannot have {what}", remedy)
        if not lower(e, node):
            return []
        note_statement(e, node, is_done=True)
        # A round of an unrolled loop may read what the one before it assigned.
        if len(e.variables) > _FEW_VARIABLES and not any(loop.is_unrolled for loop in e.loops):
            for name in e.definition.last_uses.get(node, ()):
                e.variables.pop(name, None)
    return [leave(e)]


def _execute_from(e: Emitter, edges: list[Edge], statements: list[ast.stmt]) -> list[Edge]:
    if not statements:
        return edges
    return execute(e, statements) if resume(e, edges) else []


def _unpack(e: Emitter, targets: list[ast.expr], value: Value) -> None:
    stars = [at for at, target in enumerate(targets) if isinstance(target, ast.Starred)]
    items = members.unpacked(e, value, None if stars else len(targets))
    if stars and len(items) >= len(targets) - 1:
        rest = slice(stars[0], len(items) - len(targets) + stars[0] + 1)
        items[rest] = [make_tuple(items[rest])]
    if len(items) != len(targets):
        raise Refusal(f"cannot unpack {len(items)} values into {len(targets)}", "make them agree")
    for target, item in zip(targets, items, strict=True):
        _assign(e, target.value if isinstance(target, ast.Starred) else target, item)


def _record(e: Emitter, target: ast.Attribute) -> Value:
    owner = evaluate(e, target.value)
    if not isinstance(owner.type, Record):
        raise Refusal(
            f"cannot assign to an attribute of {owner.type}",
            "make a new value, or use an element of a structured array",
        )
    return owner


def _item(e: Emitter, target: ast.expr) -> tuple[Value, Value]:
    """What is indexed, and the index."""
    e.move_to(target)
    if isinstance(target, ast.Attribute):
        return _record(e, target), static(target.attr)
    assert isinstance(target, ast.Subscript)
    return evaluate(e, target.value), evaluate(e, target.slice)


def _assign(e: Emitter, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        e.variables[target.id] = value
    elif isinstance(target, ast.Tuple | ast.List):
        _unpack(e, target.elts, value)
    else:
        members.assign_item(e, *_item(e, target), value)


def _assignment(e: Emitter, node: ast.Assign | ast.AnnAssign) -> bool:
    if node.value:
        value = evaluate(e, node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            _assign(e, target, value)
    return True


def _require_same_kind(array: Array, result: Value) -> None:
    to = array.element
    for own in options_of(result.type):
        if isinstance(to, Scalar) and "buifc".index(own.kind) > "buifc".index(to.kind):
            raise Refusal(
                f"NumPy does not put {own} into an array of {to} in place", "assign to its `[()]`"
            )


def _augmented(e: Emitter, node: ast.AugAssign) -> bool:
    symbol = SYMBOLS[type(node.op)]
    if isinstance(node.target, ast.Name):
        before = evaluate(e, node.target)
        after = operate(e, symbol, before, evaluate(e, node.value), in_place=True)
        if type(before.type) is Array:  # it is 0-d, and changes in place
            _require_same_kind(before.type, after)
            arrays.store(e, before, after)
        else:
            _assign(e, node.target, after)
    else:
        owner, index = _item(e, node.target)
        before = members.subscript(e, owner, index)
        after = operate(e, symbol, before, evaluate(e, node.value), in_place=True)
        members.assign_item(e, owner, index, after)
    return True


def _if(e: Emitter, node: ast.If) -> bool:
    """Takes a chain of `elif` in a loop, since generated ones can be very long."""
    ends: list[Edge] = []
    while True:
        e.move_to(node.test)
        yes, no = decide(e, node.test)
        ends += _execute_from(e, yes, node.body)
        if not (no and len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If)):
            return resume(e, ends + _execute_from(e, no, node.orelse))
        resume(e, no)
        node = node.orelse[0]


def _match(e: Emitter, node: ast.Match) -> bool:
    subject = evaluate(e, node.subject)
    going, ends = [leave(e)], []
    for case in node.cases:
        if resume(e, going):
            e.move_to(node)
            matched, going = match(e, case.pattern, subject)
            if case.guard and resume(e, matched):
                matched, failed = decide(e, case.guard)
                going += failed
            ends += _execute_from(e, matched, case.body)
    return resume(e, ends + going)


def _while(e: Emitter, node: ast.While) -> bool:
    def one_round(loop: Loop) -> tuple[list[Edge], list[Edge]]:
        e.move_to(node.test)
        yes, no = decide(e, node.test)
        return _execute_from(e, yes, node.body) + loop.continues, no

    finished, breaks = build_loop(e, node, [], one_round)
    return resume(e, _execute_from(e, finished, node.orelse) + breaks)


def _unrolled(e: Emitter, node: ast.For, items: list[Value]) -> tuple[list[Edge], list[Edge]]:
    going, breaks = [leave(e)], []
    for item in items:
        if resume(e, going):
            e.loops.append(loop := Loop(is_unrolled=True))
            _assign(e, node.target, item)
            going = execute(e, node.body) + loop.continues
            breaks += e.loops.pop().breaks
    return going, breaks


def _walked(e: Emitter, node: ast.For, cursor: Cursor) -> tuple[list[Edge], list[Edge]]:
    """The test is at the bottom, so what a loop that surely runs assigns is known after it."""
    state = f"loop {len(e.loops)}"

    def one_round(loop: Loop) -> tuple[list[Edge], list[Edge]]:
        e.move_to(node.target)
        _assign(e, node.target, cursor.item(e.variables[state]))
        if not resume(e, execute(e, node.body) + loop.continues):
            return [], []
        e.move_to(node.iter)
        e.variables[state], more = cursor.advance(e.variables[state])
        return fork(e, more)

    entered, skipped = fork(e, cursor.is_filled)
    if not resume(e, entered):
        return skipped, []
    e.variables[state] = cursor.state
    finished, breaks = build_loop(e, node, [state], one_round)
    for edge in finished + breaks:
        del edge.variables[state]
    return skipped + finished, breaks


def _for(e: Emitter, node: ast.For) -> bool:
    e.move_to(node.iter)
    walk = iteration(e, node.iter)
    finished, breaks = (
        _unrolled(e, node, walk) if isinstance(walk, list) else _walked(e, node, walk)
    )
    return resume(e, _execute_from(e, finished, node.orelse) + breaks)


def _jump(e: Emitter, node: ast.Break | ast.Continue) -> bool:
    loop = e.loops[-1]
    (loop.breaks if isinstance(node, ast.Break) else loop.continues).append(leave(e))
    return False


def _return(e: Emitter, node: ast.Return) -> bool:
    value = close(e, evaluate(e, node.value), for_good=True) if node.value else NONE
    if e.unit.is_kernel and len(e.unit.stack) == 1 and known(value) is not None:
        raise Refusal("a kernel cannot return a value", "write it to an array, or use @pj.function")
    e.returns.append(Edge(e.ir.block, {RESULT: value}))
    return False


def _fail_with(e: Emitter, summary: str, values: list[Value]) -> None:
    summary += "".join(f": {known(value)}" for value in values if isinstance(known(value), str))
    values = [value for value in values if not isinstance(known(value), str)]
    fail(e, summary, lambda *objects: ": ".join(map(str, [summary, *objects])), *values)


def _assert(e: Emitter, node: ast.Assert) -> bool:
    if sys.flags.optimize:
        return True
    holds, fails = decide(e, node.test)
    if resume(e, fails):
        summary = f"assertion `{ast.unparse(node.test)}` failed"
        _fail_with(e, summary, [evaluate(e, node.msg)] if node.msg else [])
    return resume(e, holds)


def _raise(e: Emitter, node: ast.Raise) -> bool:
    named, arguments = (
        (node.exc.func, node.exc.args) if isinstance(node.exc, ast.Call) else (node.exc, [])
    )
    class_ = known(evaluate(e, named)) if named else None
    if not (isinstance(class_, type) and issubclass(class_, BaseException)):
        raise Refusal("a kernel can raise only a new exception", "write raise ValueError('why')")
    _fail_with(e, class_.__name__, spread(e, arguments))
    return False


def _define(e: Emitter, node: ast.FunctionDef) -> bool:
    if node.decorator_list:
        raise Refusal("a function inside a kernel takes no decorator", "leave the decorator out")
    e.variables[node.name] = inner_function(e, node)
    return True


def _delete(e: Emitter, node: ast.Delete) -> bool:
    for target in node.targets:
        if not isinstance(target, ast.Name):
            raise Refusal("a kernel can delete only variables", "leave it out")
        e.variables.pop(target.id, None)
    return True


def _expression(e: Emitter, node: ast.Expr) -> bool:
    evaluate(e, node.value)
    return True


_LOWERINGS: dict[type, Callable[[Emitter, Any], bool]] = {
    ast.Assign: _assignment,
    ast.AnnAssign: _assignment,
    ast.AugAssign: _augmented,
    ast.If: _if,
    ast.Match: _match,
    ast.Delete: _delete,
    ast.While: _while,
    ast.For: _for,
    ast.Break: _jump,
    ast.Continue: _jump,
    ast.Return: _return,
    ast.Assert: _assert,
    ast.Raise: _raise,
    ast.FunctionDef: _define,
    ast.Expr: _expression,
    ast.Pass: lambda e, node: True,
}

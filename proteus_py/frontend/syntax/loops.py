"""Builds loops. The types at a loop's head are found by lowering its body until they settle."""

import ast
from collections.abc import Callable, Hashable

from ..captures.closures import has_inner
from ..emission.emitter import Edge, Emitter, Loop
from ..emission.flow import arrive, joined_type, leave
from ..model.types import Local, Type, Unusable, at_run_time, join, origins_in
from ..model.values import IR_TYPES, Value

_STALE = Unusable(
    "may be a local array from an earlier round of the loop, whose memory is used again",
    "make the arrays before the loop",
)


def _at_head(e: Emitter, type_: Type, loop: ast.stmt) -> Type:
    for origin in origins_in(type_):
        if isinstance(origin, Local) and any(origin.node is node for node in ast.walk(loop)):
            return _STALE
    return type_


def _what_decides(loop: ast.stmt, names: set[str], variables: dict[str, Value]) -> Hashable:
    """A loop that is met again with these settles alike. Without remembering that, a nest of loops
    would be lowered a number of times that doubles with its depth."""
    if any(has_inner(variables[name].type) for name in names if name in variables):
        names = set(variables)
    return loop, frozenset((name, variables[name].type) for name in names if name in variables)


def build_loop(
    e: Emitter,
    node: ast.For | ast.While,
    state: list[str],
    one_round: Callable[[Loop], tuple[list[Edge], list[Edge]]],
) -> tuple[list[Edge], list[Edge]]:
    """`one_round` lowers the loop once, and returns the paths that go round again and those that
    are finished. This returns the finished paths, and those that break."""
    entry = leave(e)
    assigned, mentioned = e.definition.names_in(node)
    changing = [*state, *assigned]
    key = _what_decides(node, {*changing, *mentioned}, entry.variables)
    types = e.loop_types.get(key) or {
        name: at_run_time(entry.variables[name].type)
        for name in changing
        if name in entry.variables
    }
    blocks, returns, stack_bytes = len(e.function.blocks), len(e.returns), e.stack_bytes
    while True:
        head = e.function.append_basic_block()
        e.ir.position_at_end(head)
        phis = {
            name: Value(type_, tuple(e.ir.phi(IR_TYPES[part]) for part in type_.parts))
            for name, type_ in types.items()
        }
        e.variables = entry.variables | phis
        e.loops.append(loop := Loop())
        again, finished = one_round(loop)
        e.loops.pop()
        settled = {
            name: join(type_, _at_head(e, joined_type(name, again), node)) if again else type_
            for name, type_ in types.items()
        }
        if settled == types:
            break
        types, e.stack_bytes = settled, stack_bytes
        del e.function.blocks[blocks:], e.returns[returns:]
    e.loop_types[key] = types
    for edge in (entry, *again):
        for name, value in arrive(e, edge, types, head).items():
            for phi, part in zip(phis[name].parts, value.parts, strict=True):
                phi.add_incoming(part, edge.block)
    return finished, loop.breaks

"""What a `for` statement can walk over."""

import ast
import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..emission.conversions import (
    convert,
    exact_index,
    index_operand,
    may_be_large,
    narrowed,
    widened,
)
from ..emission.emitter import Emitter
from ..emission.flow import Condition, both, either, negate, truth
from ..emission.guards import examined, own_method
from ..emission.print_and_fail import fail_if
from ..library import ranges
from ..model import ir
from ..model.types import INT, Array, Record
from ..model.values import (
    IR_TYPES,
    UNKNOWN,
    Value,
    integer,
    is_sequence,
    items_of,
    kind_of,
    known,
    make_tuple,
    static,
)
from ..operations import arrays
from ..operations.arithmetic import binary
from ..operations.comparisons import compare
from ..refusal import Refusal
from . import members
from .expressions import evaluate, spread


class Cursor(NamedTuple):
    """The loop keeps the state in a variable, and passes it to the two functions."""

    state: Value
    is_filled: Condition
    item: Callable[[Value], Value]
    advance: Callable[[Value], tuple[Value, Condition]]  # the next state, and whether it is one


# A list is walked by lowering the body once for each item, so that their types may differ.
Iteration = Cursor | list[Value]

_UNEQUAL = "the arguments of zip() differ in length"
_WITH_OVERFLOW = ir.structure(["i64", "i1"])


def _range(e: Emitter, start: Value, stop: Value, step: Value) -> Cursor:
    def within(at: Value) -> Condition:
        if known(step) is not UNKNOWN:
            return truth(e, compare(e, "<" if known(step) > 0 else ">", at, stop))
        x, limit = index_operand(e, at), index_operand(e, stop)
        rising: Any = truth(e, compare(e, ">", step, static(0)))
        return e.ir.select(rising, e.ir.icmp_signed("<", x, limit), e.ir.icmp_signed(">", x, limit))

    def advance(at: Value) -> tuple[Value, Condition]:
        x, by = index_operand(e, at), index_operand(e, step)
        after = Value(INT, (e.ir.add(x, by, flags=["nsw"]),))
        if known(step) in (1, -1):
            return after, within(after)
        checked = e.external("llvm.sadd.with.overflow.i64", _WITH_OVERFLOW, x, by)
        # Unlike `and`, a select does not look at the sum that has overflowed.
        overflows, goes_on = e.ir.extract_value(checked, 1), within(after)
        goes_on = IR_TYPES["i1"](goes_on) if isinstance(goes_on, bool) else goes_on
        return after, e.ir.select(overflows, IR_TYPES["i1"](0), goes_on)

    return Cursor(start, within(start), lambda at: at, advance)


def _between_ends(e: Emitter, numbers: Value, backward: bool) -> Cursor:
    """Stops at the last item, since what lies beyond it may not fit in 64 bits."""
    start, _, step = bounds = items_of(numbers)
    ends = [convert(e, start, INT), e.call(ranges.last_bits, numbers)]
    first, last = ends[::-1] if backward else ends
    is_large = may_be_large(*bounds)

    def advance(at: Value) -> tuple[Value, Condition]:
        move = e.ir.sub if backward else e.ir.add
        after = move(at.first, index_operand(e, step), flags=[] if is_large else ["nsw"])
        order = "!=" if is_large or known(step) is UNKNOWN else "><"[known(step) < 0]
        return Value(INT, (after,)), truth(e, compare(e, order, at, last))

    return Cursor(
        first, truth(e, numbers), lambda at: e.call(ranges.item_with, numbers, at), advance
    )


def _over_range(e: Emitter, numbers: Value, backward: bool) -> Cursor:
    start, stop, step = items_of(numbers)
    if may_be_large(stop) and _is_modest(start) and known(step) == 1 and not backward:
        # No loop lives to count that far, so this one's variable stays a plain int.
        stop = convert(e, e.call(min, stop, static(INT.limits[1])), INT)
    if backward or may_be_large(start, stop, step):
        return _between_ends(e, numbers, backward)
    return _range(e, start, stop, step)


def _is_modest(number: Value) -> bool:
    return known(number) is not UNKNOWN and abs(known(number)) < 1 << 62


def _indexed(e: Emitter, owner: Value, count: Value, backward: bool = False) -> Cursor:
    ends = (binary(e, "-", count, static(1)), static(-1)) if backward else (static(0), count)
    cursor = _range(e, *ends, static(-1 if backward else 1))
    return Cursor(
        cursor.state, cursor.is_filled, lambda at: members.subscript(e, owner, at), cursor.advance
    )


def _over(e: Emitter, value: Value, backward: bool = False) -> Iteration:
    if backward and (own_method(e, value, "__reversed__") or own_method(e, value, "__getitem__")):
        raise Refusal(f"a kernel cannot reverse a {value.type}", "loop over a range, and index it")
    if (
        is_sequence(value)
        or isinstance(kind_of(value), np.dtype)
        or isinstance(value.type, Record)
        or isinstance(known(value), enum.EnumType)
    ):
        return members.unpacked(e, value)[:: -1 if backward else 1]
    if kind_of(value) is range:
        return _over_range(e, value, backward)
    if isinstance(value.type, Array) and value.type.ndim:
        return _indexed(e, value, integer(arrays.shape_of(value)[0]), backward)
    raise Refusal(f"cannot loop over {value.type}", "loop over a range, an array or a tuple")


def _zip(e: Emitter, walks: list[Iteration], strict: bool = False) -> Iteration:
    lists = [walk for walk in walks if isinstance(walk, list)]

    def every(conditions: list[Condition]) -> Condition:
        holds = functools.reduce(functools.partial(both, e), conditions)
        if strict:
            some = functools.reduce(functools.partial(either, e), conditions)
            fail_if(e, both(e, some, negate(e, holds)), _UNEQUAL)
        return holds

    if strict and len(set(map(len, lists))) > 1:
        raise Refusal(_UNEQUAL, "make them agree, or leave out `strict`")
    if len(lists) == len(walks) or not all(lists):
        every([bool(walk) if isinstance(walk, list) else walk.is_filled for walk in walks])
        return [make_tuple(items) for items in zip(*lists, strict=False)]
    cursors = [
        _indexed(e, make_tuple(walk), static(len(walk))) if isinstance(walk, list) else walk
        for walk in walks
    ]

    def item(state: Value) -> Value:
        return make_tuple(c.item(own) for c, own in zip(cursors, items_of(state), strict=True))

    def advance(state: Value) -> tuple[Value, Condition]:
        steps = [c.advance(own) for c, own in zip(cursors, items_of(state), strict=True)]
        return make_tuple(after for after, _ in steps), every([more for _, more in steps])

    filled = every([cursor.is_filled for cursor in cursors])
    return Cursor(make_tuple(cursor.state for cursor in cursors), filled, item, advance)


def _enumerate(e: Emitter, walk: Iteration, start: Value) -> Iteration:
    first = exact_index(e, start, "the start")
    is_large = may_be_large(first) or not (first.parts or _is_modest(first))

    def counted(count: Value) -> Value:
        if is_large:
            return narrowed(e, e.ir.add(widened(e, first), widened(e, count)))[0]
        return count if known(first) == 0 else binary(e, "+", first, count, e.options.debug)

    if isinstance(walk, list):
        return [make_tuple([counted(static(n)), item]) for n, item in enumerate(walk)]

    def advance(at: Value) -> tuple[Value, Condition]:
        return Value(INT, (e.ir.add(at.first, at.first.type(1), flags=["nsw"]),)), True

    if _is_modest(first):
        return _zip(e, [Cursor(first, True, lambda at: at, advance), walk])
    return _zip(e, [Cursor(static(0), True, counted, advance), walk])


def iteration(e: Emitter, node: ast.expr) -> Iteration:
    """Iterators can be used up, so they are allowed only here, where that cannot be seen."""
    if isinstance(node, ast.List):
        return spread(e, node.elts)
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.args):
        return _over(e, evaluate(e, node))
    callee, keywords = known(evaluate(e, node.func)), {k.arg: k.value for k in node.keywords}
    first, *rest = node.args
    if callee is zip and set(keywords) <= {"strict"}:
        walks = [iteration(e, argument) for argument in node.args]
        strict = keywords and examined(e, evaluate(e, keywords["strict"]), "`strict`")
        return _zip(e, walks, bool(strict))
    if callee is enumerate and set(keywords) <= {"start"} and len(rest) + len(keywords) <= 1:
        walk = iteration(e, first)
        return _enumerate(e, walk, *(spread(e, [*rest, *keywords.values()]) or [static(0)]))
    if callee is reversed and not rest and not keywords:
        return _over(e, evaluate(e, first), backward=True)
    return _over(e, evaluate(e, node))

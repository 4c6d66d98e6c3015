"""Lowers expressions."""

import ast
import contextlib
import functools
from collections.abc import Callable
from types import ModuleType, UnionType
from typing import Any

import numpy as np

from ..captures import captured
from ..emission.emitter import Edge, Emitter
from ..emission.flow import carry, collect, fork, leave, negate, resume, truth, usable
from ..emission.guards import own_method
from ..model.objects import Formatted, example, require_plain
from ..model.types import UNASSIGNED, Array, Static
from ..model.values import (
    NONE,
    UNKNOWN,
    Value,
    boolean,
    is_sequence,
    items_of,
    known,
    make_tuple,
    require_known,
    static,
)
from ..operations import clamps, flags, tuples
from ..operations.arithmetic import OPERATORS, binary, unary
from ..operations.arrays import element_if_0d
from ..operations.comparisons import compare
from ..refusal import Refusal
from ..source.annotations import expected_in
from ..source.reads import is_library, is_library_class
from ..source.routine import Inner
from ..source.scopes import FunctionNode
from . import members

SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|",
    ast.BitXor: "^", ast.MatMult: "@", ast.USub: "-", ast.UAdd: "+", ast.Invert: "~",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in",
}  # fmt: skip

_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.List: ("a list", "use a tuple, or pj.local_array"),
    ast.ListComp: ("a list comprehension", "fill a pj.local_array in a loop"),
    ast.GeneratorExp: ("a generator expression", "write a loop"),
    ast.Dict: ("a dict", "use a named tuple, or an array"),
    ast.DictComp: ("a dict comprehension", "use a named tuple, or an array"),
    ast.Set: ("a set", "use a tuple"),
    ast.SetComp: ("a set comprehension", "use a tuple"),
    ast.Starred: ("`*` here", "write out the arguments"),
}


def evaluate(e: Emitter, node: ast.expr) -> Value:
    outer = e.node
    e.move_to(node)
    lower = _LOWERINGS.get(type(node))
    if lower is None:
        what, remedy = _UNSUPPORTED.get(type(node), ("this expression", "rewrite it without that"))
        raise Refusal(f"a kernel cannot have {what}", remedy)
    value = lower(e, node)
    e.move_to(outer)
    return value


def _operand(e: Emitter, node: ast.expr) -> Value:
    return element_if_0d(e, evaluate(e, node))


def decide(e: Emitter, node: ast.expr) -> tuple[list[Edge], list[Edge]]:
    """The paths on which a condition holds, and those on which it does not."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return decide(e, node.operand)[::-1]
    if not isinstance(node, ast.BoolOp):
        return fork(e, truth(e, _operand(e, node)))
    order = 1 if isinstance(node.op, ast.And) else -1
    going, settled = [leave(e)], []
    for operand in node.values:
        if resume(e, going):
            going, stopped = decide(e, operand)[::order]
            settled += stopped
    return (going, settled) if order == 1 else (settled, going)


def _name(e: Emitter, node: ast.Name) -> Value:
    value = e.variables.get(node.id)
    if value is None and node.id not in e.definition.locals:
        return captured.look_up(e, e.closure.outer, node.id)
    return usable(value or Value(UNASSIGNED), f"`{node.id}`")


def _literal(node: ast.expr, depth: int = 8) -> int | None:
    """The exact value of integer literals and operators, such as (1 << 64) - 1."""
    if isinstance(node, ast.Constant):
        return node.value if type(node.value) is int else None
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and depth:
        return (number := _literal(node.operand, depth - 1)) and -number
    if not isinstance(node, ast.BinOp) or not depth:
        return None
    symbol = SYMBOLS[type(node.op)]
    if (b := _literal(node.right, depth - 1)) is None or (
        a := _literal(node.left, depth - 1)
    ) is None:
        return None
    if symbol in ("+", "-", "*") or (
        symbol in ("<<", "**") and 0 <= b <= 1024 and abs(a) < 1 << 64
    ):
        return int(OPERATORS[symbol](a, b))
    return None


def operate(e: Emitter, symbol: str, a: Value, b: Value, in_place: bool = False) -> Value:
    """A binary operator on values of any types."""
    a, b = element_if_0d(e, a), element_if_0d(e, b)
    name = "matmul" if symbol == "@" else OPERATORS[symbol].__name__.strip("_")
    if method := (in_place and own_method(e, a, f"__i{name}__")) or own_method(e, a, f"__{name}__"):
        return e.call(method, a, b)
    if method := own_method(e, b, f"__r{name}__"):
        return e.call(method, b, a)
    if symbol == "+" and is_sequence(a) and is_sequence(b):
        return make_tuple(items_of(a) + items_of(b))
    if symbol == "*" and is_sequence(a) != is_sequence(b):
        items, count = (a, b) if is_sequence(a) else (b, a)
        if type(known(count)) is not int:
            raise Refusal("a tuple can be repeated only by a literal int", "use pj.local_array")
        return tuples.repeat(items, known(count))
    if symbol in ("&", "|", "^") and (combined := flags.combine(e, symbol, a, b)):
        return combined
    if symbol == "|" and all(isinstance(known(side), type | UnionType) for side in (a, b)):
        return static(known(a) | known(b))
    if isinstance(a.type, Static) and isinstance(a.type.value, str):
        raise Refusal(f"a kernel cannot apply `{symbol}` to a str", "print an f-string")
    if symbol == "@" or isinstance(a.type, Array) or isinstance(b.type, Array):
        raise Refusal(f"a kernel cannot apply `{symbol}` to whole arrays", "loop over the elements")
    return binary(e, symbol, a, b, e.options.debug)


def _binary(e: Emitter, node: ast.BinOp) -> Value:
    """Walks down the left operands in a loop, since generated sums can be very long."""
    chain: list[ast.BinOp] = []
    first: ast.expr = node
    while isinstance(first, ast.BinOp) and _literal(first) is None:
        chain.append(first)
        first = first.left
    value = static(_literal(first)) if isinstance(first, ast.BinOp) else evaluate(e, first)
    for link in reversed(chain):
        e.move_to(link)
        value = operate(e, SYMBOLS[type(link.op)], value, evaluate(e, link.right))
    return value


def _unary(e: Emitter, node: ast.UnaryOp) -> Value:
    if (number := _literal(node)) is not None:
        return static(number)
    value = _operand(e, node.operand)
    if isinstance(node.op, ast.Not):
        return boolean(negate(e, truth(e, value)))
    return operate_on(e, SYMBOLS[type(node.op)], value)


def operate_on(e: Emitter, symbol: str, value: Value) -> Value:
    """A unary operator on a value of any type."""
    if method := own_method(e, value, {"-": "__neg__", "+": "__pos__", "~": "__invert__"}[symbol]):
        return e.call(method, value)
    if symbol == "~" and (inverse := flags.invert(e, value)):
        return inverse
    return unary(e, symbol, value, e.options.debug)


def _short_circuit(e: Emitter, operands: list[Callable[[], Value]], goes_on_if: bool) -> Value:
    ends: list[Edge] = []
    for operand in operands[:-1]:
        value = operand()
        going, stopped = fork(e, truth(e, element_if_0d(e, value)))[:: 1 if goes_on_if else -1]
        ends += carry(stopped, value)
        if not resume(e, going):
            return collect(e, ends)
    value = operands[-1]()
    return collect(e, ends + carry([leave(e)], value))


def _boolean(e: Emitter, node: ast.BoolOp) -> Value:
    operands = [functools.partial(evaluate, e, operand) for operand in node.values]
    return _short_circuit(e, list(operands), isinstance(node.op, ast.And))


def _compare(e: Emitter, node: ast.Compare) -> Value:
    values = [evaluate(e, node.left)]

    def link(op: ast.cmpop, right: ast.expr) -> Value:
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Set):
            right = ast.copy_location(ast.Tuple(right.elts), right)
        values.append(evaluate(e, right))
        a, b = values[-2:]
        if not isinstance(op, ast.Is | ast.IsNot):
            a, b = element_if_0d(e, a), element_if_0d(e, b)
        return compare(e, SYMBOLS[type(op)], a, b)

    links = zip(node.ops, node.comparators, strict=True)
    return _short_circuit(e, [functools.partial(link, *pair) for pair in links], True)


def _conditional(e: Emitter, node: ast.IfExp) -> Value:
    ends: list[Edge] = []
    for edges, branch in zip(decide(e, node.test), (node.body, node.orelse), strict=True):
        if resume(e, edges):
            value = evaluate(e, branch)
            ends += carry([leave(e)], value)
    return collect(e, ends)


def spread(e: Emitter, nodes: list[ast.expr]) -> list[Value]:
    values: list[Value] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += members.unpacked(e, evaluate(e, node.value))
        else:
            values.append(evaluate(e, node))
    return values


def _apply(e: Emitter, node: ast.Call, is_clamped: bool = False) -> clamps.Saturated:
    callee = evaluate(e, node.func)
    if clamps.is_extreme(known(callee)) and clamps.may_clamp(node):
        return clamps.extreme(e, callee, [_clamped(e, argument) for argument in node.args])
    arguments, keywords = spread(e, node.args), {}
    for keyword in node.keywords:
        if keyword.arg is None:
            raise Refusal("a kernel cannot pass `**` arguments", "name each one")
        keywords[keyword.arg] = evaluate(e, keyword.value)
    if is_clamped and clamps.is_conversion(known(callee)) and len(arguments) == 1 and not keywords:
        return clamps.converted(e, known(callee), element_if_0d(e, *arguments))
    return clamps.Saturated(e.unit.call(e, callee, arguments, keywords))


def _clamped(e: Emitter, node: ast.expr) -> clamps.Saturated:
    """An argument of min() or max()."""
    if not isinstance(node, ast.Call):
        return clamps.Saturated(_operand(e, node))
    outer = e.node
    e.move_to(node)
    number = _apply(e, node, is_clamped=True)
    e.move_to(outer)
    return number


def _is_of_library(value: object) -> bool:
    if isinstance(value, ModuleType):
        return is_library(value.__name__)
    return value is Any or (isinstance(value, type) and is_library_class(value))


def _annotation_name(e: Emitter, name: str, is_alone: bool) -> object:
    """Python evaluates the rest of the annotation, and no log has what that reads of the object."""
    with contextlib.suppress(Refusal):
        if (value := known(_name(e, ast.Name(name)))) is not UNKNOWN:
            is_constant = type(value) is int or isinstance(value, np.dtype) or _is_of_library(value)
            e.unit.outside.is_repeatable &= is_alone or is_constant
            return value
    raise NameError(name)


def inner_function(e: Emitter, node: FunctionNode) -> Value:
    parameters = [*node.args.posonlyargs, *node.args.args]
    defaults = [
        *zip(parameters[::-1], node.args.defaults[::-1], strict=False),
        *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
    ]
    values = {f"={p.arg}": evaluate(e, default) for p, default in defaults if default}
    expected = expected_in(node, functools.partial(_annotation_name, e))
    return make_tuple(values.values(), Inner(e.definition.nested(node), tuple(values), expected))


def _walrus(e: Emitter, node: ast.NamedExpr) -> Value:
    value = evaluate(e, node.value)
    e.variables[node.target.id] = value
    return value


def _slice(e: Emitter, node: ast.Slice) -> Value:
    bounds = (node.lower, node.upper, node.step)
    return make_tuple((evaluate(e, bound) if bound else NONE for bound in bounds), slice)


def _f_string(e: Emitter, node: ast.JoinedStr) -> Value:
    template, items = "", []
    for piece in node.values:
        if not isinstance(piece, ast.FormattedValue):
            template += known(evaluate(e, piece)).replace("{", "{{").replace("}", "}}")
            continue
        items.append(_operand(e, piece.value))
        require_plain(items[-1].type, "print")
        form = (
            require_known(evaluate(e, piece.format_spec), "a format") if piece.format_spec else ""
        )
        e.unit.outside.examine(known(items[-1]))
        e.unit.outside.is_repeatable &= not form.endswith("n")  # which follows the locale
        conversion = f"!{chr(piece.conversion)}" if piece.conversion >= 0 else ""
        template += f"{{{conversion}:{form}}}"
    whole = make_tuple(items, Formatted(template))
    try:
        text = example(whole.type)
    except (TypeError, ValueError, LookupError) as error:
        raise Refusal(f"this f-string is wrong: {error}", "use a format for that type") from None
    return whole if whole.parts else static(text)


_LOWERINGS: dict[type, Callable[[Emitter, Any], Value]] = {
    ast.Constant: lambda e, node: static(node.value),
    ast.Name: _name,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Call: lambda e, node: clamps.exact(e, _apply(e, node)),
    ast.Lambda: inner_function,
    ast.NamedExpr: _walrus,
    ast.Slice: _slice,
    ast.JoinedStr: _f_string,
    ast.Tuple: lambda e, node: make_tuple(spread(e, node.elts)),
    ast.Attribute: lambda e, node: members.attribute(e, evaluate(e, node.value), node.attr),
    ast.Subscript: lambda e, node: members.subscript(
        e, evaluate(e, node.value), evaluate(e, node.slice)
    ),
}

"""Branches and merges. Variables are SSA values, so a merge is where types are joined."""

import enum
import functools
from collections.abc import Callable, Sequence

from ..library import ranges
from ..model.types import (
    BOOL,
    INT,
    UNASSIGNED,
    Array,
    Member,
    Mixed,
    Static,
    Tuple,
    Type,
    Unusable,
    join,
)
from ..model.values import IR_TYPES, Operand, Value, i64
from ..refusal import Refusal
from .conversions import as_number, coerce, convert, has_type
from .emitter import Edge, Emitter
from .guards import own_method, watched_answer
from .joins import RESULT as RESULT
from .joins import note_conversion, note_return, note_value

# A Python bool where the answer is known while compiling.
Condition = Operand | bool


def truth(e: Emitter, value: Value) -> Condition:
    type_ = value.type
    if isinstance(type_, Static):
        return watched_answer(e, bool, type_.value)
    if method := own_method(e, value, "__bool__"):
        return truth(e, e.call(method, value))
    if isinstance(type_, Tuple) and type_.kind is range:
        return truth(e, e.call(ranges.is_filled, value))
    if isinstance(type_, Tuple) and own_method(e, value, "__len__"):
        return truth(e, e.call(len, value))
    if isinstance(type_, Tuple) and type_.is_sequence:
        return bool(type_.items)
    if isinstance(type_, Array):
        raise Refusal("an array has no truth value", "test its `.size`, or one element")
    if isinstance(type_, Tuple):
        return True
    if isinstance(type_, Member):
        if type_.by_value and issubclass(type_.enum, int | enum.Flag):
            return convert(e, Value(INT, value.parts), BOOL).first
        false = (i64(type_.number(member)) for member in type_.enum if not member)
        tests = (e.ir.icmp_signed("!=", value.first, number) for number in false)
        return functools.reduce(functools.partial(both, e), tests, True)
    return convert(e, value, BOOL).first


def negate(e: Emitter, condition: Condition) -> Condition:
    return not condition if isinstance(condition, bool) else e.ir.not_(condition)


def both(e: Emitter, a: Condition, b: Condition) -> Condition:
    if isinstance(a, bool):
        return a and b
    return b and a if isinstance(b, bool) else e.ir.and_(a, b)


def either(e: Emitter, a: Condition, b: Condition) -> Condition:
    if isinstance(a, bool):
        return a or b
    return b or a if isinstance(b, bool) else e.ir.or_(a, b)


def leave(e: Emitter) -> Edge:
    """Ends the current path here, for a later merge."""
    return Edge(e.ir.block, e.variables)


def fork(e: Emitter, condition: Condition) -> tuple[list[Edge], list[Edge]]:
    """The paths on which the condition holds, and those on which it does not."""
    if isinstance(condition, bool):
        return ([leave(e)], []) if condition else ([], [leave(e)])
    yes, no = e.function.append_basic_block(), e.function.append_basic_block()
    e.ir.cbranch(condition, yes, no)
    return [Edge(yes, e.variables)], [Edge(no, dict(e.variables))]


def arrive(e: Emitter, edge: Edge, types: dict[str, Type], block: Operand) -> dict[str, Value]:
    """Takes `edge` to `block`, and returns the variables in `types` as it brings them."""
    e.ir.position_at_end(edge.block)
    for name, type_ in types.items():
        if type_.parts:
            note_conversion(e, name, edge.variables[name].type, type_)
    brought = {
        name: coerce(e, edge.variables[name], type_) if type_.parts else Value(type_)
        for name, type_ in types.items()
    }
    e.ir.branch(block)
    return brought


def joined_type(name: str, edges: Sequence[Edge]) -> Type:
    values = (edge.variables.get(name) for edge in edges)
    return functools.reduce(join, (value.type if value else UNASSIGNED for value in values))


def resume(e: Emitter, edges: Sequence[Edge]) -> bool:
    """Goes on where `edges` meet. Returns False if there are none, and so nowhere to go on."""
    if len(edges) <= 1:
        for edge in edges:
            e.ir.position_at_end(edge.block)
            e.variables = edge.variables
    else:
        _merge(e, edges)
    if edges and edges is e.returns:
        note_return(e, e.variables[RESULT].type)
    return bool(edges)


def _merge(e: Emitter, edges: Sequence[Edge]) -> None:
    first = edges[0].variables
    types = {
        name: joined_type(name, edges)
        for name in dict.fromkeys(
            name
            for edge in edges[1:]
            for name, value in first.items()
            if edge.variables.get(name) is not value
        )
    }
    block = e.function.append_basic_block()
    arrivals = [arrive(e, edge, types, block) for edge in edges]
    e.ir.position_at_end(block)
    e.variables = first
    for name, type_ in types.items():
        columns = zip(*(arrival[name].parts for arrival in arrivals), strict=True)
        first[name] = Value(type_, tuple(_phi(e, column, edges) for column in columns))


def _phi(e: Emitter, operands: Sequence[Operand], edges: Sequence[Edge]) -> Operand:
    if all(operand is operands[0] for operand in operands):
        return operands[0]
    phi = e.ir.phi(operands[0].type)
    phi.incomings = [(operand, edge.block) for operand, edge in zip(operands, edges, strict=True)]
    return phi


def usable(value: Value, name: str) -> Value:
    if isinstance(value.type, Unusable):
        raise Refusal(f"{name} {value.type.why}", value.type.remedy)
    return value


def carry(edges: list[Edge], value: Value) -> list[Edge]:
    for edge in edges:
        edge.variables[RESULT] = value
    return edges


def collect(e: Emitter, edges: Sequence[Edge]) -> Value:
    """Merges paths that carry a value."""
    resume(e, edges)
    result = usable(e.variables.pop(RESULT), RESULT)
    note_value(e, result.type)
    return result


def choose(
    e: Emitter, condition: Condition, then: Callable[[], Value], otherwise: Callable[[], Value]
) -> Value:
    """Evaluates one of two operations, which must not use variables."""
    variables, e.variables, ends = e.variables, {}, []
    for edges, make in zip(fork(e, condition), (then, otherwise), strict=True):
        if resume(e, edges):
            value = make()
            ends += carry([leave(e)], value)
    result = collect(e, ends)
    e.variables = variables
    return result


def select(e: Emitter, condition: Condition, then: Value, otherwise: Value) -> Value:
    if isinstance(condition, bool):
        return then if condition else otherwise
    type_ = usable(Value(join(then.type, otherwise.type)), RESULT).type
    for value in (then, otherwise):
        note_conversion(e, RESULT, value.type, type_)
    note_value(e, type_)
    pairs = zip(coerce(e, then, type_).parts, coerce(e, otherwise, type_).parts, strict=True)
    return Value(type_, tuple(e.ir.select(condition, *pair) for pair in pairs))


def for_each_type(e: Emitter, operation: Callable[..., Value], *numbers: Value) -> Value:
    """Applies `operation` to numbers of one type each: for a Mixed, to the one that it has."""
    numbers = tuple(map(as_number, numbers))
    for position, number in enumerate(numbers):
        if isinstance(number.type, Mixed):
            return _by_tag(e, operation, numbers, position, number.type)
    return operation(*numbers)


def _by_tag(
    e: Emitter, operation: Callable[..., Value], numbers: Sequence[Value], at: int, type_: Mixed
) -> Value:
    bits = numbers[at].parts[1]
    option, *rest = type_.options

    def own() -> Value:
        settled = Value(option, (e.ir.trunc(bits, IR_TYPES[option.parts[0]]),))
        return for_each_type(e, operation, *numbers[:at], settled, *numbers[at + 1 :])

    if not rest:
        return own()
    has_it = has_type(e, numbers[at], option)
    return choose(e, has_it, own, lambda: _by_tag(e, operation, numbers, at, Mixed(tuple(rest))))

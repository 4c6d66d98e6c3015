"""Indexes and repeats tuples."""

import numbers
import struct

from ..emission.conversions import coerce, index_operand
from ..emission.emitter import Emitter
from ..emission.flow import select
from ..emission.guards import examined
from ..emission.print_and_fail import fail_if
from ..model import ir
from ..model.types import INT, LARGE_INT, Mixed, Scalar, Tuple, Type, at_run_time
from ..model.values import (
    UNKNOWN,
    Operand,
    Value,
    i64,
    items_of,
    kind_of,
    known,
    make_tuple,
    static,
)
from ..refusal import Refusal
from . import arrays

_MOST_REPEATED = 1 << 16
_MOST_SELECTED = 8  # beyond it, a load from a table is faster than comparing
_FORMATS = {"i8": "b", "i16": "h", "i32": "i", "i64": "q", "float": "f", "double": "d"}


def repeat(value: Value, count: int) -> Value:
    if len(items_of(value)) * count > _MOST_REPEATED:
        raise Refusal("this tuple is too long", "use an array")
    return make_tuple(items_of(value) * count)


def _table(e: Emitter, type_: Tuple) -> tuple[Type, list[Operand]]:
    """For literals of one type, that type and a constant array for each of its parts."""
    if id(type_) not in e.unit.tables:
        types = set(map(at_run_time, type_.items))
        element, *others = [Mixed((INT, LARGE_INT))] if types == {INT, LARGE_INT} else types
        columns = []
        if not others and isinstance(element, Scalar | Mixed) and "i1" not in element.parts:
            rows = [coerce(e, Value(item), element).parts for item in type_.items]
            if all(isinstance(part, ir.Constant) for row in rows for part in row):
                for number, part in enumerate(element.parts):
                    column = [row[number].constant for row in rows]
                    columns.append(struct.pack(f"{len(rows)}{_FORMATS[part]}", *column))
        e.unit.tables[id(type_)] = type_, element, list(map(e.unit.constant, columns))
    return e.unit.tables[id(type_)][1:]


def _at_run_time(e: Emitter, value: Value, type_: Tuple, at: Operand) -> Value:
    """An index out of bounds gives the last item."""
    count = len(type_.items)
    if count > _MOST_SELECTED and not value.parts:
        element, columns = _table(e, type_)
        if columns:
            at = e.ir.select(e.ir.icmp_unsigned("<", at, i64(count)), at, i64(count - 1))
            parts = (
                e.ir.load(e.ir.gep(column, at, part, inbounds=True), typ=part)
                for column, part in zip(columns, map(ir.Type, element.parts), strict=True)
            )
            return Value(element, tuple(parts))
    *others, result = items_of(value)
    for number, other in enumerate(others):
        result = select(e, e.ir.icmp_signed("==", at, i64(number)), other, result)
    return result


def check_index(e: Emitter, index: Value, count: Value, what: str) -> None:
    extent = index_operand(e, count)
    fail_if(
        e,
        e.ir.icmp_unsigned(">=", arrays.position(e, index, extent), extent),
        "index out of bounds",
        lambda i, n: f"index {i} is out of bounds for a {what} of {n}",
        index,
        count,
    )


def item(e: Emitter, value: Value, index: Value) -> Value:
    type_ = value.type
    assert isinstance(type_, Tuple)
    if kind_of(index) is slice:
        bounds = [examined(e, bound, "a slice of a tuple") for bound in items_of(index)]
        if bounds[2] == 0 or not all(b is None or isinstance(b, numbers.Integral) for b in bounds):
            raise Refusal("this is not a valid slice", "use integers, and a step other than 0")
        return make_tuple(items_of(value)[slice(*bounds)])
    count, index = len(type_.items), arrays.element_if_0d(e, index)
    at, number = arrays.position(e, index, i64(count)), known(index)
    if not count or (number is not UNKNOWN and not -count <= number < count):
        raise Refusal(f"this index is outside a tuple of {count}", "use one within it")
    if number is not UNKNOWN:
        return items_of(value)[int(number)] if value.parts else Value(type_.items[int(number)])
    if e.options.debug:
        check_index(e, index, static(count), "tuple")
    return _at_run_time(e, value, type_, at)

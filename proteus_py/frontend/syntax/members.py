"""Attributes, items and iteration of known length, for values of every type."""

import enum
import functools
import inspect
from types import FunctionType

import numpy as np

from ..captures import captured
from ..emission.conversions import as_number, complex_parts, convert, type_of
from ..emission.emitter import Emitter
from ..emission.guards import own_method, watch_member
from ..emission.print_and_fail import fail_if
from ..language.stub import Vector
from ..library import operators as library
from ..library import ranges
from ..model import ir
from ..model.types import (
    BOOL,
    INT,
    Array,
    Member,
    Record,
    Scalar,
    Static,
    Tuple,
    field_names,
    options_of,
)
from ..model.values import (
    UNKNOWN,
    Value,
    i64,
    integer,
    is_sequence,
    items_of,
    kind_of,
    known,
    make_tuple,
    static,
)
from ..operations import arrays, tuples
from ..operations.arithmetic import binary
from ..refusal import Refusal
from ..remedies import remedy_for, remedy_for_number
from ..source.excerpts import Excerpt
from ..source.routine import Method

_NUMBER_METHODS = {
    "conjugate": complex.conjugate,
    "conj": complex.conjugate,
    "bit_count": int.bit_count,
    "bit_length": int.bit_length,
    "is_integer": float.is_integer,
    "view": np.generic.view,
    "astype": np.generic.astype,
    "item": np.generic.item,
}
_ARRAY_METHODS = {
    "fill": library.fill,
    "ravel": library.ravel,
    "view": np.ndarray.view,
    "reshape": np.ndarray.reshape,
}


def method(function: object, receiver: Value) -> Value:
    return make_tuple([static(function), receiver], Method)


def size_along(e: Emitter, vector: str, axis: str) -> Value:
    """One of the vectors in abi.VECTORS."""
    e.require_kernel()
    if vector == "block_dim" and e.unit.pinned_block:
        return static(e.unit.pinned_block["xyz".index(axis)])
    return integer(e.slot(f"{vector}.{axis}"))


def _of_array(e: Emitter, array: Value, type_: Array, name: str) -> Value | None:
    element = type_.element
    shape = [integer(extent) for extent in arrays.shape_of(array)]
    if name in field_names(element) and (
        isinstance(type_, Record) or not hasattr(np.ndarray, name)
    ):
        return arrays.subscript(e, array, static(name))
    match name:
        case "shape":
            return make_tuple(shape)
        case "strides":
            return make_tuple(map(integer, arrays.strides_of(array)))
        case "ndim" | "itemsize":
            return static(getattr(type_, name))
        case "dtype":
            return static(element.dtype if isinstance(element, Scalar) else element)
        case "size" | "nbytes":
            start = static(1 if name == "size" else type_.itemsize)
            return functools.reduce(functools.partial(binary, e, "*"), shape, start)
        case "T":
            return arrays.view(type_, array.first, arrays.axes_of(array)[::-1])
    return method(_ARRAY_METHODS[name], array) if name in _ARRAY_METHODS else None


def _of_number(e: Emitter, number: Value, name: str) -> Value | None:
    type_ = type_of(number)
    if name in ("real", "imag"):
        if type_.kind == "c":
            return complex_parts(e, number)[name == "imag"]
        if type_ is BOOL:
            return convert(e, number, INT) if name == "real" else static(0)
        return as_number(number) if name == "real" else convert(e, static(0), type_)
    if name == "dtype" and not type_.weak:
        return static(type_.dtype)
    return method(_NUMBER_METHODS[name], number) if name in _NUMBER_METHODS else None


def _of_class(e: Emitter, instance: Value, class_: type, name: str) -> Value | None:
    member = inspect.getattr_static(class_, name, None)
    if isinstance(member, property) and isinstance(member.fget, FunctionType):
        watch_member(e, class_, name)
        return e.call(member.fget, instance)
    if member is None:
        return None
    found = captured.attribute(e, class_, name)
    is_method = isinstance(member, FunctionType) or hasattr(member, "_routine")
    return make_tuple([found, instance], Method) if is_method else found


def attribute(e: Emitter, owner: Value, name: str) -> Value:
    type_, found = owner.type, None
    if isinstance(type_, Array):
        found = _of_array(e, owner, type_, name)
    elif isinstance(type_, Tuple) and name in field_names(type_.kind):
        found = items_of(owner)[field_names(type_.kind).index(name)]
    elif isinstance(type_, Tuple) and isinstance(type_.kind, type):
        found = _of_class(e, owner, type_.kind, name)
    elif isinstance(type_, Member) and name == "value" and type_.by_value:
        found = Value(INT, owner.parts)
    elif isinstance(type_, Member) and name == "value":
        values = make_tuple(captured.capture(e, member.value, name) for member in type_.enum)
        found = tuples.item(e, values, Value(INT, owner.parts))
    elif isinstance(type_, Member) and name not in ("name", "value"):
        found = _of_class(e, owner, type_.enum, name)
    elif isinstance(known(owner), Vector) and name in ("x", "y", "z"):
        found = size_along(e, known(owner).name, name)
    elif options_of(type_):
        found = _of_number(e, owner, name)
    if found is None and isinstance(type_, Static):
        found = captured.attribute(e, type_.value, name)
    if found is None:
        raise Refusal(f"{type_} has no attribute `{name}` in a kernel", _instead_of(owner, name))
    return found


def _instead_of(owner: Value, name: str) -> str:
    type_ = owner.type
    kind = type_.element if isinstance(type_, Array) else kind_of(owner)
    fields = () if isinstance(kind, Scalar) else field_names(kind)
    remedy = f"its fields are {', '.join(fields)}" if fields else "see the language reference"
    if isinstance(type_, Array):
        return remedy_for(name, remedy)
    return remedy_for_number(name, remedy) if options_of(type_) else remedy


def subscript(e: Emitter, owner: Value, index: Value) -> Value:
    if isinstance(owner.type, Array):
        return arrays.subscript(e, owner, index)
    if Excerpt in getattr(kind_of(owner), "__bases__", ()):
        return attribute(e, owner, known(index))
    if own := own_method(e, owner, "__getitem__"):
        return e.call(own, owner, index)
    is_record = isinstance(kind_of(owner), np.dtype)
    if is_record and isinstance(known(index), str):
        return attribute(e, owner, known(index))
    if is_record or is_sequence(owner):
        return tuples.item(e, owner, index)
    if kind_of(owner) is range:
        if e.options.debug and kind_of(index) is not slice:
            tuples.check_index(e, index, e.call(len, owner), "range")
        return e.call(ranges.subscript, owner, index)
    if isinstance(owner.type, Static) and hasattr(owner.type.value, "__getitem__"):
        if known(index) is UNKNOWN:
            raise Refusal(
                f"a key of a {owner.type} must be known while compiling", "use a tuple or an array"
            )
        return captured.entry(e, owner.type.value, known(index))
    raise Refusal(f"cannot index {owner.type}", "index an array or a tuple")


def assign_item(e: Emitter, owner: Value, index: Value, value: Value) -> None:
    if own := own_method(e, owner, "__setitem__"):
        e.call(own, owner, index, value)
    elif isinstance(owner.type, Array):
        arrays.store(e, arrays.locate(e, owner, index)[0], value)
    else:
        raise Refusal(
            f"cannot assign to an item of {owner.type}", "use an array, or pj.local_array"
        )


def unpacked(e: Emitter, value: Value, count: int | None = None) -> list[Value]:
    """The items of something whose length is known, or is `count` if all is well."""
    type_ = value.type
    if own_method(e, value, "__iter__"):
        raise Refusal(f"a kernel cannot call the `__iter__` of {type_}", "use its fields by name")
    if is_sequence(value) or isinstance(kind_of(value), np.dtype):
        return items_of(value)
    if isinstance(type_, Static) and isinstance(type_.value, enum.EnumType):
        return list(map(static, type_.value))
    if isinstance(type_, Record):
        return [arrays.subscript(e, value, static(name)) for name in field_names(type_.element)]
    if kind_of(value) is range and not value.parts:
        return [static(number) for number in range(*map(known, items_of(value)))]
    if isinstance(type_, Array) and type_.ndim:
        extent = arrays.shape_of(value)[0]
        if isinstance(extent, ir.Constant):
            count = extent.constant
        elif count is not None:
            wrong = e.ir.icmp_signed("!=", extent, i64(count))
            fail_if(e, wrong, f"expected an array of length {count} to unpack")
        if count is not None:
            return [arrays.subscript(e, value, static(at)) for at in range(count)]
    raise Refusal(f"cannot unpack {type_} here", "unpack a tuple")

"""Indexing, views, loads and stores."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ...core.layout import dense_strides
from ..emission.conversions import convert, index_operand
from ..emission.emitter import Emitter
from ..emission.print_and_fail import fail_if
from ..library import operators as library
from ..library import ranges
from ..model.types import (
    Array,
    Captured,
    Element,
    Local,
    Origin,
    Record,
    Scalar,
    component,
    element_of,
    field_names,
    options_of,
)
from ..model.values import (
    IR_TYPES,
    UNKNOWN,
    Operand,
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
from ..refusal import Refusal
from .overflow import to_element


def array_type(value: Value) -> Array:
    if not isinstance(value.type, Array):
        raise Refusal(f"expected an array, not {value.type}", "pass an array there")
    return value.type


def shape_of(array: Value) -> tuple[Operand, ...]:
    return array.parts[1 : 1 + array_type(array).ndim]


def strides_of(array: Value) -> tuple[Operand, ...]:
    return array.parts[1 + array_type(array).ndim :]


def view(type_: Array, pointer: Operand, axes: Sequence[tuple[Operand, Operand]]) -> Value:
    """`axes` are pairs of an extent and a stride."""
    parts = (pointer, *(extent for extent, _ in axes), *(stride for _, stride in axes))
    return Value(Array(type_.element, len(axes), type_.origins, type_.alignment), parts)


def axes_of(array: Value) -> list[tuple[Operand, Operand]]:
    return list(zip(shape_of(array), strides_of(array), strict=True))


def dense_axes(shape: Sequence[int], itemsize: int) -> list[tuple[Operand, Operand]]:
    return list(zip(map(i64, shape), map(i64, dense_strides(shape, itemsize)), strict=True))


def dense(
    element: Element, shape: Sequence[int], pointer: Operand, origin: Origin | None = None
) -> Value:
    type_ = Array(element, len(shape), frozenset([] if origin is None else [origin]))
    type_ = replace(type_, alignment=math.gcd(8, type_.itemsize))
    return view(type_, pointer, dense_axes(shape, type_.itemsize))


def position(e: Emitter, index: Value, extent: Operand) -> Operand:
    """A negative index counts from the end."""
    operand = index_operand(e, index)
    if all(option.kind == "u" for option in options_of(index.type)):
        return operand
    wrapped = e.ir.add(operand, extent, flags=["nsw"])
    if known(index) is not UNKNOWN:
        return wrapped if known(index) < 0 else operand
    return e.ir.select(e.ir.icmp_signed("<", operand, i64(0)), wrapped, operand)


def _checked_position(e: Emitter, array: Value, axis: int, index: Value) -> Operand:
    index = element_if_0d(e, index)
    if isinstance(index.type, Array) or is_sequence(index):
        raise Refusal("a kernel has no fancy indexing", "loop over the indices")
    if options_of(index.type) and all(option.kind == "b" for option in options_of(index.type)):
        raise Refusal("NumPy takes a bool index as a mask", "convert it with int()")
    extent = shape_of(array)[axis]
    at = position(e, index, extent)
    if e.options.debug:
        fail_if(
            e,
            e.ir.icmp_unsigned(">=", at, extent),
            "index out of bounds",
            lambda i, shape: f"index {i} is out of bounds for axis {axis} of shape {shape}",
            index,
            make_tuple(map(integer, shape_of(array))),
        )
    return at


def _advance(e: Emitter, pointer: Operand, count: Operand, stride: Operand) -> Operand:
    return e.offset(pointer, e.ir.mul(count, stride, flags=["nsw"]))


def _expand(indices: list[Value], type_: Array) -> list[Value]:
    """Replaces an ellipsis by whole slices."""
    used = sum(known(index) is not None and known(index) is not ... for index in indices)
    dots = [at for at, index in enumerate(indices) if known(index) is ...]
    if used > type_.ndim or len(dots) > 1:
        raise Refusal(f"too many indices for a {type_}", f"give it {type_.ndim} at most")
    whole = [make_tuple([static(None)] * 3, slice)] * (type_.ndim - used)
    return [*indices[: dots[0]], *whole, *indices[dots[0] + 1 :]] if dots else indices + whole


def _field(e: Emitter, array: Value, name: str) -> Value:
    type_ = array_type(array)
    if isinstance(type_.element, Scalar) or name not in field_names(type_.element):
        raise Refusal(f"a {type_} has no field `{name}`", "name a field of its dtype")
    assert type_.element.fields
    dtype, offset, *_ = type_.element.fields[name]
    own = Array(element_of(dtype.base), 0, type_.origins, math.gcd(type_.alignment, offset))
    if dtype.shape:
        own = replace(own, alignment=math.gcd(own.alignment, own.itemsize))
    axes = [*axes_of(array), *dense_axes(dtype.shape, own.itemsize)]
    return view(own, e.offset(array.first, offset), axes)


def locate(e: Emitter, array: Value, index: Value) -> tuple[Value, bool]:
    """The view that `index` selects, and whether NumPy would give its one element instead."""
    type_ = array_type(array)
    if isinstance(type_, Record) and type(known(index)) is int:
        names = field_names(type_.element)
        if -len(names) <= known(index) < len(names):
            index = static(names[known(index)])
    if isinstance(known(index), str):
        field = _field(e, array, known(index))
        return field, isinstance(type_, Record) and not array_type(field).ndim
    indices = items_of(index) if is_sequence(index) else [index]
    pointer, axes, axis = array.first, [], 0
    for item in _expand(indices, type_):
        if known(item) is None:
            axes.append((i64(1), i64(0)))
            continue
        extent, stride = axes_of(array)[axis]
        if kind_of(item) is not slice:
            pointer = _advance(e, pointer, _checked_position(e, array, axis, item), stride)
        elif all(known(bound) is None for bound in items_of(item)):
            axes.append((extent, stride))
        else:
            selected = e.call(ranges.slice_axis, integer(extent), *items_of(item))
            start, count, step = (index_operand(e, part) for part in items_of(selected))
            pointer = _advance(e, pointer, start, stride)
            axes.append((count, e.ir.mul(stride, step)))
        axis += 1
    return view(type_, pointer, axes), not axes and not any(known(i) is ... for i in indices)


def _pieces(e: Emitter, cell: Value) -> list[tuple[Operand, str, int]]:
    """The address, IR type and alignment of each part of the number in a 0-d array."""
    type_ = array_type(cell)
    element = type_.element
    assert isinstance(element, Scalar)
    size = component(element).size if element.kind == "c" else element.size
    return [
        (
            e.offset(cell.first, number * size) if number else cell.first,
            "i8" if part == "i1" else part,
            min(size, type_.alignment),
        )
        for number, part in enumerate(element.parts)
    ]


def load(e: Emitter, cell: Value) -> Value:
    type_ = array_type(cell)
    if not isinstance(type_.element, Scalar):
        return Value(Record(type_.element, 0, type_.origins, type_.alignment), cell.parts)
    parts = [e.ir.load(at, typ=IR_TYPES[part], align=align) for at, part, align in _pieces(e, cell)]
    if type_.element.kind == "b":
        parts = [e.ir.icmp_signed("!=", parts[0], parts[0].type(0))]
    return Value(type_.element, tuple(parts))


def element_if_0d(e: Emitter, value: Value) -> Value:
    """Where a number is wanted, NumPy takes a 0-d array for one."""
    return load(e, value) if type(value.type) is Array and not value.type.ndim else value


def note_write(e: Emitter, array: Value) -> None:
    for origin in array_type(array).origins:
        if isinstance(origin, Captured):
            raise Refusal(
                f"`{origin.name}` is captured from outside, which makes it a constant",
                "pass it as an argument to write to it",
            )
        e.unit.written.setdefault(origin, e.place)


def _store_record(e: Emitter, cell: Value, value: Value) -> None:
    """By position, as NumPy does."""
    names = field_names(array_type(cell).element)
    if isinstance(value.type, Record):
        items = [_field(e, value, name) for name in field_names(value.type.element)]
    else:
        items = items_of(value) if kind_of(value) is not None else [value] * len(names)
    if len(items) != len(names):
        raise Refusal(
            f"a record of {len(names)} fields cannot take {value.type}", "give each field"
        )
    for name, item in zip(names, items, strict=True):
        store(e, _field(e, cell, name), item)


def _assign_array(e: Emitter, target: Value, source: Value) -> None:
    to, from_ = array_type(target), array_type(source)
    if from_.ndim > to.ndim:
        raise Refusal(
            f"cannot assign a {from_} to {to.ndim} axes", "index it, or assign to a slice"
        )
    # Taking the address of a local array would keep it out of registers.
    is_own = any(t.origins and all(isinstance(o, Local) for o in t.origins) for t in (to, from_))
    if is_own and not to.origins & from_.origins:
        e.call(library.copy, target, source)
    else:
        addresses = (e.ir.ptrtoint(array.first, IR_TYPES["i64"]) for array in (target, source))
        e.call(library.move, target, source, integer(e.ir.sub(*addresses)))


def store(e: Emitter, target: Value, value: Value) -> None:
    """Assigns to every element of a view."""
    note_write(e, target)
    type_ = array_type(target)
    is_array, value = type(value.type) is Array, element_if_0d(e, value)
    if is_array and isinstance(value.type, Scalar) and isinstance(type_.element, Scalar):
        value = convert(e, value, type_.element)  # between arrays, NumPy lets integers wrap
    if type(value.type) is Array:
        _assign_array(e, target, value)
    elif type_.ndim:
        by_item = is_sequence(value) and isinstance(type_.element, Scalar)
        e.call(library.assign_items if by_item else library.fill, target, value)
    elif isinstance(type_.element, Scalar):
        parts = to_element(e, value, type_.element).parts
        for part, (at, stored, align) in zip(parts, _pieces(e, target), strict=True):
            e.ir.store(e.ir.zext(part, IR_TYPES[stored]), at, align=align)
    else:
        _store_record(e, target, value)


def subscript(e: Emitter, array: Value, index: Value) -> Value:
    selected, is_element = locate(e, array, index)
    return load(e, selected) if is_element else selected

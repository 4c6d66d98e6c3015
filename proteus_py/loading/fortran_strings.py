"""NumPy pads a string with zeros and Fortran with blanks, so an array of them is copied."""

from dataclasses import replace

from ..frontend.emission.emitter import Emitter
from ..frontend.library import operators as library
from ..frontend.library import strings
from ..frontend.model import types
from ..frontend.model.types import Array, Type, string_record
from ..frontend.model.values import Value, i64, integer
from ..frontend.operations.arrays import array_type, axes_of, shape_of, view
from .fortran_arrays import allocate_in_order


def is_strings(given: Type) -> bool:
    return isinstance(given, Array) and given.element == string_record(given.itemsize)


def _characters(array: Value, length: int) -> Value:
    """A view of the first characters of each string, along one more axis."""
    type_ = replace(array_type(array), element=types.U8, alignment=1)
    return view(type_, array.first, [*axes_of(array), (i64(length), i64(1))])


def _repad(e: Emitter, dense: Value, old: int, new: int) -> None:
    length, count = array_type(dense).itemsize, i64(1)
    for extent in shape_of(dense):
        count = e.ir.mul(count, extent)
    rows = view(array_type(dense), dense.first, [(count, i64(length))])
    e.call(strings.repad, _characters(rows, length), integer(i64(old)), integer(i64(new)))


def copy_in(e: Emitter, array: Value, declared: int) -> Value:
    """On the heap, in Fortran's order. `declared` is the length of a string, or 0 for any."""
    own = array_type(array).itemsize
    type_ = replace(array_type(array), element=string_record(declared or own), alignment=1)
    copy = allocate_in_order(e, type_, shape_of(array))
    e.call(library.copy, _characters(copy, own), _characters(array, own))
    _repad(e, copy, 0, ord(" "))
    return copy


def copy_out(e: Emitter, array: Value, copy: Value) -> None:
    length = array_type(array).itemsize
    _repad(e, copy, ord(" "), 0)
    e.call(library.copy, _characters(array, length), _characters(copy, length))

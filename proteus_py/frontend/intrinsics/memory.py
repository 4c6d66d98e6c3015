"""Shared and local arrays, and new views of an array's memory."""

import math
from dataclasses import replace

import numpy as np

from ...core.abi import shared_offset
from .. import language
from ..emission.conversions import index_operand
from ..emission.emitter import Emitter
from ..emission.flow import negate, truth
from ..emission.print_and_fail import fail_if
from ..library import operators as library
from ..model.types import INT, Array, Element, Local
from ..model.values import (
    IR_TYPES,
    UNKNOWN,
    Value,
    i64,
    integer,
    is_sequence,
    items_of,
    known,
    make_tuple,
    static,
)
from ..operations import arrays
from ..operations.arithmetic import binary
from ..operations.overflow import require_fit
from ..refusal import Refusal
from ..syntax.members import attribute
from .casts import element_named_by
from .registry import lowers

_MOST_SHARED_BYTES = 16 << 20  # far more than any GPU has, which a launch finds out


def _extents(e: Emitter, shape: Value) -> list[Value]:
    given = items_of(shape) if is_sequence(shape) else [shape]
    for extent in given:
        require_fit(e, extent, INT, any_integer=True)
    literal = (static(int(known(n))) if isinstance(known(n), np.integer) else n for n in given)
    return [integer(index_operand(e, extent, "an extent")) for extent in literal]


def _with_shape(e: Emitter, cell: Value, extents: list[Value]) -> Value:
    """A view in C order that starts where `cell` does."""
    type_ = arrays.array_type(cell)
    axes, stride = [], static(type_.itemsize)
    for extent in reversed(extents):
        axes.append((index_operand(e, extent), index_operand(e, stride)))
        stride = binary(e, "*", stride, extent)
    return arrays.view(type_, cell.first, axes[::-1])


def _size(e: Emitter, extents: list[Value], element: Element) -> int:
    numbers = [known(extent) for extent in extents]
    if any(number is UNKNOWN for number in numbers):
        if e.unit.pinned_block:
            raise Refusal(
                "the shape of this array must be known while compiling",
                "build it from literals, globals, pj.block_dim and arguments named in `specialize`"
                " or marked with pj.jit_variable",
            )
        e.unit.wants_pins = True
        return 1
    if any(number < 0 for number in numbers):
        raise Refusal(f"the shape {tuple(numbers)} has a negative extent", "pass none below 0")
    return max(int(math.prod(numbers)) * Array(element, 0).itemsize, 1)


@lowers(language.local_array)
def _local_array(e: Emitter, shape: Value, dtype: Value) -> Value:
    extents, element = _extents(e, shape), element_named_by(e, dtype)
    memory = e.allocate(_size(e, extents, element))
    return _with_shape(
        e, arrays.dense(element, (), memory, Local(e.function.name, e.node)), extents
    )


@lowers(language.shared_array)
def _shared_array(e: Emitter, shape: Value, dtype: Value) -> Value:
    e.require_kernel()
    e.unit.blockwise = True
    element = element_named_by(e, dtype)
    if known(shape) is None or (type(known(shape)) is int and known(shape) == 0):
        cell = arrays.dense(element, (), e.slot("dynamic_shared", "ptr"))
        count = e.ir.udiv(e.slot("dynamic_shared_bytes"), i64(arrays.array_type(cell).itemsize))
        return _with_shape(e, cell, [integer(count)])
    extents = _extents(e, shape)
    size = _size(e, extents, element)
    # As in CUDA, each call in the source is one array, however often it runs.
    key = (e.node, size, str(element))
    e.unit.shared[key] = size
    if sum(e.unit.shared.values()) > _MOST_SHARED_BYTES:
        raise Refusal(
            f"a shared array of {size} bytes is too large", "pass a scratch array instead"
        )
    slot = e.offset(e.thread, shared_offset(list(e.unit.shared).index(key)))
    return _with_shape(e, arrays.dense(element, (), e.ir.load(slot, typ=IR_TYPES["ptr"])), extents)


@lowers(np.ndarray.reshape)
def _reshape(e: Emitter, array: Value, first: Value, *others: Value) -> Value:
    extents = [extent for shape in (first, *others) for extent in _extents(e, shape)]
    shape = e.call(library.resolved_shape, attribute(e, array, "size"), make_tuple(extents))
    scattered = negate(e, truth(e, e.call(library.is_dense, array)))
    fail_if(e, scattered, "reshape() and ravel() in a kernel need a contiguous array")
    return _with_shape(e, array, items_of(shape))


@lowers(np.ndarray.view)
def _view(e: Emitter, array: Value, dtype: Value) -> Value:
    old, axes = arrays.array_type(array), arrays.axes_of(array)
    new = replace(old, element=element_named_by(e, dtype))
    new = replace(new, alignment=math.gcd(old.alignment, old.itemsize, new.itemsize))
    if new.itemsize == old.itemsize:
        return arrays.view(new, array.first, axes)
    if not axes:
        raise Refusal("a 0-d array can be viewed only at its own size", "name a dtype of that size")
    extent, stride = map(integer, axes[-1])
    size = binary(e, "*", extent, static(old.itemsize))
    problem = truth(
        e, e.call(library.cannot_view, extent, stride, static(old.itemsize), static(new.itemsize))
    )
    fail_if(e, problem, "view() needs a contiguous last axis that the new type divides")
    count = index_operand(e, binary(e, "//", size, static(new.itemsize)))
    return arrays.view(new, array.first, [*axes[:-1], (count, i64(new.itemsize))])

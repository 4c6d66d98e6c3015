"""Gives an array to a Fortran procedure: by its address, or through a descriptor."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..core.fortran import ASSUMED_SIZE, EXTENT, LOWER_BOUND, STRIDE, dimension_word
from ..core.native import CType
from ..frontend.emission.emitter import Emitter
from ..frontend.emission.print_and_fail import fail_if
from ..frontend.library import operators as library
from ..frontend.model.types import Array
from ..frontend.model.values import IR_TYPES, Operand, Value, i64, integer, make_tuple
from ..frontend.operations.arrays import array_type, axes_of, shape_of, view

_CFI_VERSION = 20240719
_CHARACTER = 40
_TYPE_CODES = {
    **{f"integer({1 << n})": 7 + n for n in range(4)},
    **{f"unsigned({1 << n})": 45 + n for n in range(4)},
    "logical(1)": 39,
    "logical(2)": 13,
    "logical(4)": 14,
    "logical(8)": 15,
    "real(2)": 25,
    "real(3)": 26,
    "real(4)": 27,
    "real(8)": 28,
    "complex(4)": 34,
    "complex(8)": 35,
}


def evaluate(e: Emitter, formula: Sequence[str], known: Mapping[str, Operand]) -> Operand | None:
    """`known` are the integers that an extent may be declared with."""
    stack: list[Operand] = []
    for token in formula:
        if token in ("+", "-", "*", "max()", "min()"):
            right, left = stack.pop(), stack.pop()
            if arithmetic := {"+": e.ir.add, "-": e.ir.sub, "*": e.ir.mul}.get(token):
                stack.append(arithmetic(left, right))
            else:
                is_left = e.ir.icmp_signed(">" if token == "max()" else "<", left, right)
                stack.append(e.ir.select(is_left, left, right))
        elif token in known:
            stack.append(known[token])
        elif token.lstrip("-").isdecimal():
            stack.append(i64(int(token)))
        else:
            return None
    return stack[0] if stack else None


def check_extents(e: Emitter, name: str, array: Value, wanted: Sequence[Operand | None]) -> None:
    """The last may be longer. None stands for an extent that the procedure assumes."""
    shape, is_bad, is_used = shape_of(array), IR_TYPES["i1"](0), IR_TYPES["i1"](1)
    for axis, (given, extent) in enumerate(zip(shape, wanted, strict=True), 1):
        if extent is not None:
            is_wrong = e.ir.icmp_signed("<" if axis == len(shape) else "!=", given, extent)
            is_bad = e.ir.or_(is_bad, is_wrong)
            is_used = e.ir.and_(is_used, e.ir.icmp_signed(">", extent, i64(0)))
    declared = [given if n is None else n for given, n in zip(shape, wanted, strict=True)]
    fail_if(
        e,
        any(extent is not None for extent in wanted) and e.ir.and_(is_bad, is_used),
        f"`{name}` does not have its declared shape",
        lambda given, own: f"`{name}` has the shape {given}, but is declared with {own} here",
        *(make_tuple(list(map(integer, extents))) for extents in (shape, declared)),
    )


def _axes_in_order(
    e: Emitter, itemsize: int, shape: Sequence[Operand]
) -> tuple[list[tuple[Operand, Operand]], Operand]:
    """The extents with the strides of Fortran's order, and the bytes of such an array."""
    axes, size = [], i64(itemsize)
    for extent in shape:
        axes.append((extent, size))
        size = e.ir.mul(size, extent)
    return axes, size


def _dense_axes(e: Emitter, array: Value) -> tuple[list[tuple[Operand, Operand]], Operand]:
    return _axes_in_order(e, array_type(array).itemsize, shape_of(array))


def check_order(e: Emitter, name: str, array: Value) -> None:
    (dense, size), gaps = _dense_axes(e, array), IR_TYPES["i1"](0)
    for (extent, stride), (_, wanted) in zip(axes_of(array), dense, strict=True):
        is_long = e.ir.icmp_signed(">", extent, i64(1))
        gaps = e.ir.or_(gaps, e.ir.and_(is_long, e.ir.icmp_signed("!=", stride, wanted)))
    message = f"`{name}` has gaps, or is not in Fortran's order; pass np.asfortranarray({name})"
    fail_if(e, e.ir.and_(gaps, e.ir.icmp_signed("!=", size, i64(0))), message)


def checked_address(e: Emitter, name: str, array: Value) -> Operand:
    """The compiler checks each access through this against the end of the array."""
    reason = f"it went outside `{name}`, which has an assumed size; pass a larger array"
    size, text = _dense_axes(e, array)[1], e.unit.constant(reason.encode() + b"\0")
    return e.external(ASSUMED_SIZE, "ptr", array.first, size, text)


def allocate_in_order(e: Emitter, type_: Array, shape: Sequence[Operand]) -> Value:
    """Zeros, on the heap."""
    axes, size = _axes_in_order(e, type_.itemsize, shape)
    memory = e.external("calloc", "ptr", e.ir.add(size, i64(1)), i64(1))
    fail_if(e, e.ir.icmp_unsigned("==", memory, IR_TYPES["ptr"](None)), "out of memory")
    return view(replace(type_, origins=frozenset()), memory, axes)


def copy_in_order(e: Emitter, array: Value) -> Value:
    """A folded table is in C's order, and then the optimizer removes the copy."""
    copy = allocate_in_order(e, array_type(array), shape_of(array))
    e.call(library.copy, copy, array)
    return copy


def descriptor_of(e: Emitter, array: Value, element: CType) -> Operand:
    rank = array_type(array).ndim
    memory = e.allocate(dimension_word(rank, 0))
    code = _CHARACTER if element.name.startswith("character") else _TYPE_CODES[element.name]
    tags, size = struct.pack("iBBxx", _CFI_VERSION, rank, code), array_type(array).itemsize
    words = {0: array.first, 8: i64(size), 16: i64(int.from_bytes(tags, "little"))}
    for axis, (extent, stride) in enumerate(axes_of(array)):
        for word, value in ((LOWER_BOUND, i64(1)), (EXTENT, extent), (STRIDE, stride)):
            words[dimension_word(axis, word)] = value
    for offset, value in words.items():
        e.ir.store(value, e.offset(memory, offset), align=8)
    return memory

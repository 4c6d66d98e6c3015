"""Atomic operations."""

import functools

from .. import arrays
from ..arithmetic import unary
from ..convert import convert, require_fit
from ..emitter import Emitter
from ..language import atomic
from ..refusal import Refusal
from ..types import BF16, Local, Scalar
from ..values import IR_TYPES, NONE, Operand, Value
from .registry import lowers

_ORDER = 'syncscope("device") monotonic'

# LLVM's name for each operation, by the kind of the element.
_OPERATIONS = {
    "add": {"i": "add", "u": "add", "f": "fadd", "c": "fadd"},
    "sub": {"i": "sub", "u": "sub", "f": "fadd", "c": "fadd"},
    "min": {"i": "min", "u": "umin", "f": "fmin"},
    "max": {"i": "max", "u": "umax", "f": "fmax"},
    "and_": dict.fromkeys("iu", "and"),
    "or_": dict.fromkeys("iu", "or"),
    "xor": dict.fromkeys("iu", "xor"),
    "exchange": dict.fromkeys("iuf", "xchg"),
    "inc": {"u": "uinc_wrap"},
    "dec": {"u": "udec_wrap"},
}


def _element(e: Emitter, name: str, array: Value, index: Value, kinds: str) -> tuple[Value, Scalar]:
    cell, is_element = arrays.locate(e, array, index)
    type_ = arrays.array_type(cell)
    element = type_.element
    if not is_element:
        raise Refusal(f"atomic.{name} works on one element", "give an index for every axis")
    if not isinstance(element, Scalar) or element.kind not in kinds:
        raise Refusal(f"there is no atomic.{name} for {element}", "use an array of another type")
    if type_.alignment < element.size // len(element.parts):
        raise Refusal("this field is not aligned", "make the dtype with align=True")
    if any(isinstance(origin, Local) for origin in type_.origins):
        raise Refusal("a local array has no atomic operations", "read and write it plainly")
    if name != "load":
        arrays.note_write(e, cell)
    e.unit.communicates = True
    return cell, element


def _operands(e: Emitter, value: Value, element: Scalar) -> tuple[Operand, ...]:
    require_fit(value, element)
    return convert(e, value, element).parts


def _update(name: str, e: Emitter, array: Value, index: Value, value: Value) -> Value:
    cell, element = _element(e, name, array, index, "".join(_OPERATIONS[name]))
    operation = _OPERATIONS[name][element.kind]
    if name == "sub" and operation == "fadd":  # a GPU has no instruction for it
        value = unary(e, "-", convert(e, value, element))
    operands = _operands(e, value, element)
    if element.bits == 16 and operation == "fadd":
        function = f"proteus.atomic.add.{'bf16' if element is BF16 else 'f16'}"
        return Value(element, (e.external(function, "i16", cell.first, *operands),))
    if element.bits == 16 and operation in ("fmin", "fmax"):
        raise Refusal(f"there is no atomic.{name} for {element}", "use an array of float32")
    # The two halves of a complex number are added one after the other.
    size = element.size // len(operands)
    pointers = (e.offset(cell.first, number * size) for number in range(len(operands)))
    pairs = zip(pointers, operands, strict=True)
    return Value(element, tuple(e.ir.atomic_rmw(operation, *pair, _ORDER) for pair in pairs))


for _name in _OPERATIONS:
    lowers(getattr(atomic, _name))(functools.partial(_update, _name))


@lowers(atomic.compare_and_swap)
def _compare_and_swap(
    e: Emitter, array: Value, index: Value, expected: Value, value: Value
) -> Value:
    cell, element = _element(e, "compare_and_swap", array, index, "iuf")
    bits = IR_TYPES[f"i{element.bits}"]
    old, new = (e.ir.bitcast(*_operands(e, number, element), bits) for number in (expected, value))
    found = e.ir.extract_value(e.ir.cmpxchg(cell.first, old, new, _ORDER, "monotonic"), 0)
    return Value(element, (e.ir.bitcast(found, IR_TYPES[element.parts[0]]),))


@lowers(atomic.load)
def _load(e: Emitter, array: Value, index: Value) -> Value:
    cell, element = _element(e, "load", array, index, "iuf")
    part = e.ir.load_atomic(cell.first, _ORDER, element.size, typ=IR_TYPES[element.parts[0]])
    return Value(element, (part,))


@lowers(atomic.store)
def _store(e: Emitter, array: Value, index: Value, value: Value) -> Value:
    cell, element = _element(e, "store", array, index, "iuf")
    e.ir.store_atomic(*_operands(e, value, element), cell.first, _ORDER, element.size)
    return NONE

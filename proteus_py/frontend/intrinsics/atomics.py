"""Atomic operations."""

import functools
import operator

from ..emission.conversions import convert, resize
from ..emission.emitter import Emitter
from ..language import atomic
from ..library import atomics as library
from ..model.types import BF16, Local, Scalar
from ..model.values import IR_TYPES, NONE, Operand, Value, static
from ..operations import arrays
from ..operations.arithmetic import unary
from ..operations.overflow import require_fit, to_element
from ..refusal import Refusal
from .registry import lowers

_ORDER = 'syncscope("device") monotonic'

# LLVM's name for each operation, by the kind of the element.
_OPERATIONS = {
    "add": {"i": "add", "u": "add", "f": "fadd", "c": "fadd"},
    "sub": {"i": "sub", "u": "sub", "f": "fadd", "c": "fadd"},
    "min": {"i": "min", "u": "umin", "f": "fmin"},
    "max": {"i": "max", "u": "umax", "f": "fmax"},
    "and_": dict.fromkeys("biu", "and"),
    "or_": dict.fromkeys("biu", "or"),
    "xor": dict.fromkeys("biu", "xor"),
    "exchange": dict.fromkeys("biuf", "xchg"),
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
    """As they are in memory, where a bool takes a byte."""
    parts = to_element(e, value, element).parts
    return (resize(e, parts[0], False, "i8"),) if element.kind == "b" else parts


def _found(e: Emitter, element: Scalar, *parts: Operand) -> Value:
    if element.kind == "b":
        return Value(element, (e.ir.icmp_unsigned("!=", parts[0], parts[0].type(0)),))
    return Value(element, parts)


def _update(name: str, e: Emitter, array: Value, index: Value, value: Value) -> Value:
    cell, element = _element(e, name, array, index, "".join(_OPERATIONS[name]))
    operation = _OPERATIONS[name][element.kind]
    if name == "sub" and operation == "fadd":  # a GPU has no instruction for it
        value = unary(e, "-", convert(e, value, element))
    if name in ("min", "max", "inc", "dec"):  # one that wrapped could win where it should lose
        require_fit(e, value, element, any_integer=True)
    operands = _operands(e, value, element)
    if element.bits == 16 and operation == "fadd":
        function = f"proteus.atomic.add.{'bf16' if element is BF16 else 'f16'}"
        return Value(element, (e.external(function, "i16", cell.first, *operands),))
    if operation in ("fmin", "fmax"):
        is_better = static(operator.lt if name == "min" else operator.gt)
        return e.call(library.keep_best, cell, Value(element, operands), is_better)
    # The two halves of a complex number are added one after the other.
    size = element.size // len(operands)
    pointers = (e.offset(cell.first, number * size) for number in range(len(operands)))
    pairs = zip(pointers, operands, strict=True)
    return _found(e, element, *(e.ir.atomic_rmw(operation, *pair, _ORDER) for pair in pairs))


for _name in _OPERATIONS:
    lowers(getattr(atomic, _name))(functools.partial(_update, _name))


@lowers(atomic.compare_and_swap)
def _compare_and_swap(
    e: Emitter, array: Value, index: Value, expected: Value, value: Value
) -> Value:
    cell, element = _element(e, "compare_and_swap", array, index, "biuf")
    bits = IR_TYPES[f"i{element.bits}"]
    (old,), (new,) = (_operands(e, number, element) for number in (expected, value))
    pair = e.ir.cmpxchg(
        cell.first, e.ir.bitcast(old, bits), e.ir.bitcast(new, bits), _ORDER, "monotonic"
    )
    return _found(e, element, e.ir.bitcast(e.ir.extract_value(pair, 0), old.type))


@lowers(atomic.load)
def _load(e: Emitter, array: Value, index: Value) -> Value:
    cell, element = _element(e, "load", array, index, "biuf")
    stored = IR_TYPES["i8" if element.kind == "b" else element.parts[0]]
    return _found(e, element, e.ir.load_atomic(cell.first, _ORDER, element.size, typ=stored))


@lowers(atomic.store)
def _store(e: Emitter, array: Value, index: Value, value: Value) -> Value:
    cell, element = _element(e, "store", array, index, "biuf")
    (operand,) = _operands(e, value, element)
    e.ir.store_atomic(operand, cell.first, _ORDER, element.size)
    return NONE

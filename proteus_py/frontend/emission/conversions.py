"""Conversions between types. None of them branches."""

import enum
import functools
from typing import Any

from ..model.types import (
    BF16,
    F16,
    F32,
    F64,
    FLOAT,
    INT,
    LARGE_INT,
    TAGGED,
    U64,
    Array,
    Member,
    Mixed,
    Scalar,
    Static,
    Tuple,
    Type,
    component,
    number_type,
    options_of,
    promote,
    strong,
)
from ..model.values import (
    IR_TYPES,
    UNKNOWN,
    Operand,
    Value,
    constant,
    constant_number,
    i64,
    items_of,
    known,
    make_tuple,
    static,
    wrap,
)
from ..refusal import Refusal
from .emitter import Emitter

SUFFIXES = {"float": "f32", "double": "f64"}


def require_by_value(type_: Member) -> None:
    """The part of any other member is its position, which must not be taken for its value."""
    if not type_.by_value:
        raise Refusal(
            f"{type_} has a value beyond a signed 64-bit int, so a kernel cannot compute with a "
            "member that is chosen at run time",
            "compute with numpy.uint64 in its place",
        )


def as_number(value: Value) -> Value:
    """Unwraps a member of an IntEnum, and refuses what is not a number."""
    type_ = value.type
    if isinstance(type_, Scalar):
        return value
    if not options_of(type_):
        remedy = "index it to get one" if isinstance(type_, Array) else "pass a number there"
        raise Refusal(f"expected a number, not {type_}", remedy)
    if isinstance(type_, Static) and isinstance(type_.value, enum.Enum):
        return static(type_.value.value)
    if isinstance(type_, Member):
        require_by_value(type_)
        return Value(INT, value.parts)
    return value


def type_of(value: Value) -> Scalar:
    """The type of a number; for a Mixed, one that holds all its options."""
    if isinstance(value.type, Scalar):
        return value.type
    return functools.reduce(promote, options_of(as_number(value).type))


def real(e: Emitter, operand: Operand, type_: Scalar) -> Value:
    """A `type_` from the float or double that it is computed in."""
    if type_ is FLOAT:
        return Value(FLOAT, (operand, e.ir.fptrunc(operand, IR_TYPES["float"])))
    if type_.bits == 16:
        operand = e.external(f"proteus.narrow.{'bf16' if type_ is BF16 else 'f16'}", "i16", operand)
    return Value(type_, (operand,))


def real_operand(e: Emitter, value: Value, type_: Scalar) -> Operand:
    """`value` as a `type_`, in the float or double that such numbers are computed in."""
    value = convert(e, value, strong(type_))
    return convert(e, value, F32).first if type_.bits == 16 else value.first


def complex_parts(e: Emitter, value: Value) -> tuple[Value, Value]:
    type_ = component(type_of(value))
    first, second = convert(e, value, type_of(value)).parts
    return real(e, first, type_), real(e, second, type_)


def resize(e: Emitter, operand: Operand, signed: bool, type_name: str) -> Operand:
    target = IR_TYPES[type_name]
    if target.width < operand.type.width:
        return e.ir.trunc(operand, target)
    return (e.ir.sext if signed else e.ir.zext)(operand, target)


def _from_literal(e: Emitter, number: Any, to: Scalar) -> Value:
    source = number_type(number)
    assert source
    if source is INT and to.kind != "b":
        least, greatest = (-(1 << 63), (1 << 64) - 1) if to.is_integer else (-1e308, 1e308)
        if not least <= number <= greatest:
            raise Refusal("this integer does not fit in 64 bits", "write it as a float")
        if to.is_integer:
            return constant_number(number, to)
        if number >> 63 == 1:
            source = LARGE_INT
        elif abs(number) <= 1 << 53 or wrap(number) != number:  # others round once, as at run time
            number, source = float(number), FLOAT
    if to.kind == "b":
        return constant_number(bool(number), to)
    if source is FLOAT and not to.is_integer and to is not BF16:
        return constant_number(number, to)
    return convert(e, constant_number(number, source), to)


def _rounded_to_odd(e: Emitter, double: Operand) -> Operand:
    """A float that rounds to fewer bits as `double` itself would."""
    single = e.ir.fptrunc(double, IR_TYPES["float"])
    back = e.ir.fpext(single, double.type)
    sizes = (e.external("llvm.fabs.f64", "double", operand) for operand in (back, double))
    grew = e.ir.zext(e.ir.fcmp_ordered(">", *sizes), IR_TYPES["i32"])
    inexact = e.ir.zext(e.ir.fcmp_ordered("!=", back, double), IR_TYPES["i32"])
    toward_zero = e.ir.sub(e.ir.bitcast(single, IR_TYPES["i32"]), grew)
    return e.ir.bitcast(e.ir.or_(toward_zero, inexact), single.type)


def _disguised(e: Emitter, operand: Operand) -> Operand:
    """The same number, for a cast to float16. LLVM 22 takes an integer with few significant bits,
    such as n << 60, for one that a half holds exactly, so it must not see that this may be one."""
    return e.ir.fmul(e.ir.fmul(operand, operand.type(0.5)), operand.type(2.0))


def _to_real(e: Emitter, value: Value, source: Scalar, to: Scalar) -> Value:
    operand = value.first
    if source.is_integer:
        cast = e.ir.sitofp if source.kind == "i" else e.ir.uitofp
        operand = cast(operand, IR_TYPES["double" if to.bits == 64 else "float"])
        return real(e, _disguised(e, operand) if to is F16 else operand, to)
    if source.bits == 16:
        widened = e.external(
            f"proteus.widen.{'f16' if source is F16 else 'bf16'}", "float", operand
        )
        return convert(e, Value(F32, (widened,)), to)
    if to.bits == 64:
        return real(e, e.ir.fpext(operand, IR_TYPES["double"]), to)
    if to is F32:
        single = value.parts[1] if source is FLOAT else e.ir.fptrunc(operand, IR_TYPES["float"])
        return Value(F32, (single,))
    if to is BF16:
        return real(e, _rounded_to_odd(e, operand) if source.bits == 64 else operand, to)
    if source.bits == 64:
        return Value(F16, (e.external("proteus.narrow.f16.f64", "i16", _disguised(e, operand)),))
    return real(e, _disguised(e, operand), to)


def _to_integer(e: Emitter, value: Value, source: Scalar, to: Scalar) -> Operand:
    if source.is_integer:
        return resize(e, value.first, source.kind == "i", to.parts[0])
    # A plain cast of a NaN or of a number out of range would be undefined, and so could differ
    # between folded and generic code.
    operand = real_operand(e, value, source)
    name = f"llvm.fpto{'s' if to.kind == 'i' else 'u'}i.sat.{to.parts[0]}"
    return e.external(f"{name}.{SUFFIXES[operand.type]}", to.parts[0], operand)


def _nonzero(e: Emitter, value: Value, source: Scalar) -> Operand:
    if source.is_integer:
        first = value.first
        return first if source.kind == "b" else e.ir.icmp_signed("!=", first, first.type(0))
    operands = value.parts if source.kind == "c" else [real_operand(e, value, source)]
    tests = [e.ir.fcmp_unordered("!=", operand, operand.type(0.0)) for operand in operands]
    return functools.reduce(e.ir.or_, tests)


def has_type(e: Emitter, mixed: Value, option: Scalar) -> Operand:
    return e.ir.icmp_signed("==", mixed.first, constant("i8", TAGGED.index(option)))


def _is_uint64(e: Emitter, value: Value) -> Operand | None:
    """Whether the 64 bits of an integer are unsigned. None if they never are."""
    unsigned = [option for option in options_of(value.type) if option in (U64, LARGE_INT)]
    if not unsigned or not isinstance(value.type, Mixed):
        return IR_TYPES["i1"](1) if unsigned else None
    return functools.reduce(e.ir.or_, [has_type(e, value, option) for option in unsigned])


def _from_mixed(e: Emitter, value: Value, to: Scalar) -> Value:
    bits = value.parts[1]
    signed = convert(e, Value(INT, (bits,)), to)
    if to.is_integer or (is_unsigned := _is_uint64(e, value)) is None:
        return signed
    parts = zip(convert(e, Value(U64, (bits,)), to).parts, signed.parts, strict=True)
    return Value(to, tuple(e.ir.select(is_unsigned, *pair) for pair in parts))


def convert(e: Emitter, value: Value, to: Scalar) -> Value:
    """Casts a number."""
    if value.type is to:
        return value
    value = as_number(value)
    source = value.type
    if isinstance(source, Static):
        return _from_literal(e, source.value, to)
    if isinstance(source, Mixed):
        return _from_mixed(e, value, to)
    assert isinstance(source, Scalar)
    if to.kind == "b":
        return Value(to, (_nonzero(e, value, source),))
    if to.kind == "c":
        pair = complex_parts(e, value) if source.kind == "c" else (value, static(0.0))
        return Value(to, tuple(convert(e, v, F32 if to.bits == 64 else F64).first for v in pair))
    if source.kind == "c":
        raise Refusal(f"{source} cannot become {to}", "take `.real` or abs() of it")
    if to.is_integer:
        return Value(to, (_to_integer(e, value, source, to),))
    return _to_real(e, value, source, to)


def int_from_bits(e: Emitter, bits: Operand, is_unsigned: Operand) -> Value:
    is_large = e.ir.and_(is_unsigned, e.ir.icmp_signed("<", bits, i64(0)))
    tags = (constant("i8", TAGGED.index(option)) for option in (LARGE_INT, INT))
    return Value(Mixed((INT, LARGE_INT)), (e.ir.select(is_large, *tags), bits))


def as_int(e: Emitter, value: Value) -> Value:
    """A number as a Python int. Every integer keeps its value."""
    value = as_number(value)
    if known(value) is not UNKNOWN and type_of(value).is_integer:
        return static(int(known(value)))
    result, is_unsigned = convert(e, value, INT), _is_uint64(e, value)
    return result if is_unsigned is None else int_from_bits(e, result.first, is_unsigned)


def widened(e: Emitter, value: Value) -> Operand:
    """An integer of any type, in 128 bits."""
    bits, is_unsigned = convert(e, value, INT).first, _is_uint64(e, value)
    signed = resize(e, bits, True, "i128")
    if is_unsigned is None:
        return signed
    return e.ir.select(is_unsigned, resize(e, bits, False, "i128"), signed)


def narrowed(e: Emitter, wide: Operand) -> tuple[Value, Operand]:
    """The Python int that 128 bits spell, and whether it had to wrap."""
    is_unsigned = e.ir.icmp_unsigned("<", wide, wide.type(1 << 64))
    wraps = e.ir.icmp_unsigned(">=", e.ir.add(wide, wide.type(1 << 63)), wide.type(3 << 63))
    return int_from_bits(e, resize(e, wide, True, "i64"), is_unsigned), wraps


def may_be_large(*values: Value) -> bool:
    return any(LARGE_INT in options_of(value.type) for value in values)


def exact_index(e: Emitter, value: Value, what: str) -> Value:
    """As operator.index()."""
    _require_integer(value, what)
    return as_int(e, value)


def _require_integer(value: Value, what: str) -> None:
    options = options_of(value.type)
    if not options or not all(option.is_integer for option in options):
        raise Refusal(f"{what} must be an integer, not {value.type}", "convert it with int()")


def index_operand(e: Emitter, value: Value, what: str = "an index") -> Operand:
    """An integer of any type, in 64 bits."""
    if value.type is INT:
        return value.first
    _require_integer(value, what)
    return convert(e, value, INT).first


def coerce(e: Emitter, value: Value, to: Type) -> Value:
    """Gives `value` a type that came from joining its own with others."""
    if value.type == to:
        return value
    if isinstance(to, Scalar):
        return convert(e, value, to)
    if isinstance(to, Mixed):
        if isinstance(value.type, Mixed):
            return Value(to, value.parts)
        tag = constant("i8", TAGGED.index(type_of(value)))
        return Value(to, (tag, convert(e, value, INT).first))
    if isinstance(to, Tuple):
        pairs = zip(items_of(value), to.items, strict=True)
        return make_tuple((coerce(e, item, type_) for item, type_ in pairs), to.kind)
    if isinstance(to, Member) and isinstance(value.type, Static):
        return Value(to, (i64(to.number(value.type.value)),))
    return Value(to, value.parts if isinstance(to, Array) else ())

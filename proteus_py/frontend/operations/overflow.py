"""Fails where a number does not fit: always where NumPy raises, and under debug where it warns.

A check is one comparison and a call that does not return, with no memory of its own, so that
LLVM deletes all of it once it knows the range of an integer.
"""

import functools
from collections.abc import Callable

from ..emission.conversions import as_int, as_number, convert, has_type, real_operand, type_of
from ..emission.emitter import Emitter
from ..emission.flow import Condition, both, either
from ..emission.print_and_fail import fail_if
from ..library import operators as library
from ..model import ir
from ..model.types import INT, Mixed, Scalar, options_of
from ..model.values import IR_TYPES, UNKNOWN, Operand, Value, i64, known
from ..refusal import Refusal

_WITH_OVERFLOW = {"+": "add", "-": "sub", "*": "mul"}
_SIGNIFICANT_BITS = {"float": 24, "double": 53}
NO_INTEGER = "OverflowError: a float is NaN or out of range for {}"


def _fail_if(e: Emitter, holds: Operand, summary: str, text: Callable[..., str], of: Value) -> None:
    """Only debug pays for the memory that takes the number to the message."""
    if e.options.debug:
        fail_if(e, holds, summary, text, of)
    else:
        fail_if(e, holds, summary)


def _holds(type_: Scalar, other: Scalar) -> bool:
    return type_.limits[0] <= other.limits[0] and other.limits[1] <= type_.limits[1]


def _is_outside(e: Emitter, bits: Operand, own: Scalar, to: Scalar) -> Operand:
    least, greatest = max(own.limits[0], to.limits[0]), min(own.limits[1], to.limits[1])
    return e.ir.icmp_unsigned(">", e.ir.sub(bits, i64(least)), i64(greatest - least))


def require_fit(e: Emitter, value: Value, to: Scalar, any_integer: bool = False) -> None:
    """NumPy raises an error for a Python int that is out of a type's range."""
    options = options_of(value.type) if to.kind in "iu" else ()
    suspects = [o for o in options if o.kind in "iu" and (o.weak or any_integer)]
    if not suspects:
        return
    value = as_number(value)
    if (number := known(value)) is not UNKNOWN:
        if not to.limits[0] <= number <= to.limits[1] and (not to.weak or not number >> 64):
            raise Refusal(
                f"the integer {number} is out of range for {to}", "use a wider type, or mask it"
            )
        return
    suspects = [option for option in suspects if not _holds(to, option)]
    if not suspects or not e.is_checked:
        return
    bits = convert(e, value, INT).first
    if not isinstance(value.type, Mixed):
        misfits = _is_outside(e, bits, suspects[0], to)
    elif all(_holds(INT, o) and (o in suspects or _holds(to, o)) for o in options):
        misfits = _is_outside(e, bits, INT, to)
    else:
        tests = (e.ir.and_(has_type(e, value, o), _is_outside(e, bits, o, to)) for o in suspects)
        misfits = functools.reduce(e.ir.or_, tests)
    text = f"OverflowError: the integer {{}} is out of range for {to}".format
    _fail_if(e, misfits, f"OverflowError: an integer is out of range for {to}", text, value)


def fits_always(number: Value, to: Scalar) -> bool:
    if isinstance(given := known(number), int):
        return to.limits[0] <= given <= to.limits[1]
    return all(option.is_integer and _holds(to, option) for option in options_of(number.type))


def beyond(e: Emitter, x: Operand, to: Scalar) -> tuple[Operand, Operand]:
    """Whether a float's whole part is too low for a type, and too high. A NaN is both."""
    least, greatest = to.limits
    # Where floats are more than 1 apart, none lies between the least integer and the one before.
    is_dense = -least < 1 << _SIGNIFICANT_BITS[x.type]
    order, limit = ("<=", least - 1) if is_dense else ("<", least)
    is_low = e.ir.fcmp_unordered(order, x, x.type(float(limit)))
    return is_low, e.ir.fcmp_unordered(">=", x, x.type(float(greatest + 1)))


def _truncated(e: Emitter, number: Value, to: Scalar) -> Value:
    x = real_operand(e, number, type_of(number))
    text = f"OverflowError: the float {{}} is out of range for {to}".format
    _fail_if(e, e.ir.or_(*beyond(e, x, to)), NO_INTEGER.format(to), text, number)
    cast = e.ir.fptosi if to.kind == "i" else e.ir.fptoui
    return Value(to, (cast(x, IR_TYPES[to.parts[0]]),))


def _may_not_truncate(e: Emitter, number: Value, to: Scalar) -> bool:
    if not (e.is_checked and to.kind in "iu" and type_of(number).kind == "f"):
        return False
    given = known(number)
    return given is UNKNOWN or not to.limits[0] - 1 < float(given) < to.limits[1] + 1


def to_element(e: Emitter, number: Value, element: Scalar) -> Value:
    """As a store converts. Only an unsigned array lets NumPy's own integers wrap."""
    if _may_not_truncate(e, number, element):
        return _truncated(e, number, element)
    require_fit(e, number, element, any_integer=element.kind == "i")
    return convert(e, number, element)


def to_int(e: Emitter, number: Value) -> Value:
    """As int()."""
    return _truncated(e, number, INT) if _may_not_truncate(e, number, INT) else as_int(e, number)


def _overflows(e: Emitter, symbol: str, x: Operand, y: Operand, type_: Scalar) -> Condition:
    is_signed = type_.kind == "i"
    if symbol in _WITH_OVERFLOW:
        name = f"llvm.{'s' if is_signed else 'u'}{_WITH_OVERFLOW[symbol]}.with.overflow.{x.type}"
        return e.ir.extract_value(e.external(name, ir.structure([x.type, "i1"]), x, y), 1)
    if symbol == "//" and is_signed:
        is_least = e.ir.icmp_signed("==", x, x.type(type_.limits[0]))
        return both(e, is_least, e.ir.icmp_signed("==", y, y.type(-1)))
    if symbol == "<<" and type_.weak:  # NumPy's integers lose their high bits on purpose
        count = e.ir.and_(y, i64(63))
        is_lost = e.ir.icmp_signed("!=", e.ir.ashr(e.ir.shl(x, count), count), x)
        is_far = e.ir.and_(e.ir.icmp_signed("!=", count, y), e.ir.icmp_signed("!=", x, i64(0)))
        return either(e, is_lost, is_far)
    return False


def report_overflow(e: Emitter, holds: Condition, symbol: str, type_: Scalar, *of: Value) -> None:
    text = f"OverflowError: {{}} {symbol} {{}} overflows {type_}".format
    fail_if(e, holds, f"OverflowError: `{symbol}` overflows {type_}", text, *of)


def watch(e: Emitter, symbol: str, a: Value, b: Value, type_: Scalar) -> None:
    """Fails if an operator on integers would overflow, or divide by zero."""
    x, y = convert(e, a, type_), convert(e, b, type_)
    if symbol in ("//", "%"):
        by_zero = e.ir.icmp_signed("==", y.first, y.first.type(0))
        holds = by_zero if known(b) is UNKNOWN else bool(known(b) == 0)
        fail_if(e, holds, "ZeroDivisionError: integer division by zero")
    if symbol == "**":
        e.call(library.watch_power, x, y)
    else:
        report_overflow(e, _overflows(e, symbol, x.first, y.first, type_), symbol, type_, a, b)

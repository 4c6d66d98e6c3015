"""The operators of enum.Flag."""

import enum
import functools
import operator
from typing import Any

from ..emission.conversions import as_int, coerce, convert, require_by_value
from ..emission.emitter import Emitter
from ..library import operators as library
from ..model.types import INT, Member, options_of
from ..model.values import Value, flags_of, known, static
from ..refusal import Refusal
from .arithmetic import OPERATORS, binary, unary
from .overflow import require_fit


def keeps_any_bits(class_: Any) -> bool:
    """As an IntFlag does, unless it is told otherwise."""
    return getattr(class_, "_boundary_", None) is enum.KEEP


def from_int(e: Emitter, flags: Member, number: Value) -> Value:
    """For flags that keep any bits."""
    named = functools.reduce(operator.or_, (m.value for m in flags.enum.__members__.values()), 0)
    value = e.call(library.kept_flags, number, static((1 << named.bit_length()) - 1), static(named))
    return Value(flags, convert(e, value, INT).parts)


def _bits(e: Emitter, value: Value, flags: Member) -> Value:
    require_by_value(flags)
    return Value(INT, coerce(e, value, flags).parts)


def combine(e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
    """None unless the result is a flag, as it also is of an IntFlag and a Python int."""
    own, other = (a, b) if flags_of(a) else (b, a)
    if (flags := flags_of(own)) is None:
        return None
    are_alike, options = flags == flags_of(other), options_of(other.type)
    is_int = bool(options) and all(option.weak and option.is_integer for option in options)
    if not are_alike and not (is_int and issubclass(flags.enum, int)):
        return None
    if not a.parts and not b.parts:
        return static(OPERATORS[symbol](known(a), known(b)))
    if are_alike:
        return Value(flags, binary(e, symbol, _bits(e, a, flags), _bits(e, b, flags)).parts)
    require_fit(e, other, INT)
    bits = binary(e, symbol, _bits(e, own, flags), convert(e, as_int(e, other), INT))
    return e.call(flags.enum, bits)


def invert(e: Emitter, value: Value) -> Value | None:
    if (flags := flags_of(value)) is None:
        return None
    if not value.parts:
        return static(~known(value))
    class_: Any = flags.enum
    if class_._boundary_ is enum.EJECT:
        raise Refusal(f"`~` of a {flags} may be a plain int", "invert its `.value`")
    inverse = unary(e, "~", _bits(e, value, flags))
    if keeps_any_bits(class_):
        return from_int(e, flags, inverse)
    return Value(flags, binary(e, "&", inverse, static((~class_(0)).value)).parts)

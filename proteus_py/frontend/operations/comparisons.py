"""Comparisons, identity and membership."""

import dataclasses
import functools
import numbers
import operator
from types import FunctionType

from ..emission.conversions import coerce, convert, real_operand, require_by_value, resize, type_of
from ..emission.emitter import Emitter
from ..emission.flow import Condition, both, either, for_each_type, negate, select, truth
from ..emission.guards import own_method, watched_answer
from ..library import operators as library
from ..library import ranges
from ..model.types import (
    BOOL,
    FLOAT,
    INT,
    LARGE_INT,
    Member,
    Static,
    Tuple,
    at_run_time,
    options_of,
    promote,
)
from ..model.values import (
    IR_TYPES,
    UNKNOWN,
    Value,
    boolean,
    class_of,
    flags_of,
    i64,
    is_sequence,
    items_of,
    kind_of,
    known,
    static,
    wrap,
)
from ..refusal import Refusal

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MIRRORED = str.maketrans("<>", "><")
_EXACT_INTS = 1 << 53  # every int up to this size is a float too


def _integers(e: Emitter, symbol: str, a: Value, b: Value) -> Condition:
    """Integers of any two types compare exactly."""
    types = [type_of(a), type_of(b)]
    for side, value in enumerate((a, b)):
        number, (least, greatest) = known(value), types[1 - side].limits
        if type(number) is int and wrap(number) != number and not least <= number <= greatest:
            return bool(COMPARISONS[symbol](*((0, number) if side else (number, 0))))
    signed = any(type_.kind == "i" for type_ in types)
    bits = max(t.bits * (2 if signed and t.kind == "u" else 1) for t in types)
    x, y = (
        resize(e, convert(e, value, type_).first, type_.kind == "i", f"i{bits}")
        for value, type_ in zip((a, b), types, strict=True)
    )
    return (e.ir.icmp_signed if signed else e.ir.icmp_unsigned)(symbol, x, y)


def _int_with_float(e: Emitter, symbol: str, whole: Value, real: Value) -> Condition:
    """Python compares these two exactly. LLVM drops the ties for an int known to be small."""
    build = e.ir.fcmp_unordered if symbol == "!=" else e.ir.fcmp_ordered
    x, y = real_operand(e, whole, FLOAT), real_operand(e, real, FLOAT)
    plain = build(symbol, x, y)
    if known(real) is not UNKNOWN and not abs(known(real)) >= _EXACT_INTS:
        return plain
    if (number := known(whole)) is not UNKNOWN and float(number) == number:
        return plain
    if number is not UNKNOWN:
        on_tie = IR_TYPES["i1"](COMPARISONS[symbol](number, float(number)))
        return e.ir.select(e.ir.fcmp_ordered("==", x, y), on_tie, plain)
    shifted, type_ = e.ir.add(whole.first, i64(_EXACT_INTS)), type_of(whole)
    is_large = e.ir.icmp_unsigned(">", shifted, i64(2 * _EXACT_INTS)) if type_ is INT else None
    is_tie = e.ir.fcmp_ordered("==", x, y)
    is_tie = e.ir.and_(is_large, is_tie) if is_large else is_tie
    exactly = e.ir.icmp_signed if type_ is INT else e.ir.icmp_unsigned
    on_tie = e.ir.select(
        e.ir.fcmp_ordered("==", y, y.type(float(type_.limits[1] + 1))),
        IR_TYPES["i1"](COMPARISONS[symbol](0, 1)),
        exactly(symbol, whole.first, convert(e, real, type_).first),
    )
    return e.ir.select(is_tie, on_tie, plain)


def _numbers(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    type_ = promote(type_of(a), type_of(b))
    if type_.kind == "c" and symbol not in ("==", "!="):
        raise Refusal("complex numbers have no order", "compare abs() or `.real` of them")
    build = e.ir.fcmp_unordered if symbol == "!=" else e.ir.fcmp_ordered
    if type_of(a).is_integer and type_of(b).is_integer:
        if known(a) is not UNKNOWN and known(b) is not UNKNOWN:
            return boolean(bool(COMPARISONS[symbol](known(a), known(b))), type_.weak)
        return boolean(_integers(e, symbol, a, b), type_.weak)
    if type_.weak and known(a) is not UNKNOWN and known(b) is not UNKNOWN:
        return boolean(COMPARISONS[symbol](known(a), known(b)))
    if type_ is FLOAT and type_of(a) in (INT, LARGE_INT):
        return boolean(_int_with_float(e, symbol, a, b))
    if type_ is FLOAT and type_of(b) in (INT, LARGE_INT):
        return boolean(_int_with_float(e, symbol.translate(_MIRRORED), b, a))
    if type_.kind == "f":
        condition = build(symbol, real_operand(e, a, type_), real_operand(e, b, type_))
        return boolean(condition, type_.weak)
    pairs = zip(convert(e, a, type_).parts, convert(e, b, type_).parts, strict=True)
    combine = e.ir.or_ if symbol == "!=" else e.ir.and_
    return boolean(combine(*(build(symbol, *pair) for pair in pairs)), type_.weak)


def _items(e: Emitter, symbol: str, a: list[Value], b: list[Value]) -> Value:
    """The first pair that differs decides."""
    result = boolean(COMPARISONS[symbol](len(a), len(b)))
    for x, y in reversed(list(zip(a, b, strict=False))):
        same = truth(e, compare(e, "==", x, y))
        decided = symbol == "!=" if symbol in ("==", "!=") else truth(e, compare(e, symbol, x, y))
        result = select(e, same, result, boolean(decided))
    return result


def _is(e: Emitter, a: Value, b: Value) -> Condition:
    if isinstance(a.type, Static) and isinstance(b.type, Static):
        return a.type == b.type
    type_ = at_run_time(a.type)
    if isinstance(type_, Member) and type_ == at_run_time(b.type):
        return e.ir.icmp_signed("==", coerce(e, a, type_).first, coerce(e, b, type_).first)
    for value, other in ((a, b), (b, a)):
        if isinstance(at_run_time(value.type), Member):
            return False
        if at_run_time(value.type) is BOOL and len(options_of(other.type)) < 2:
            # There is one True and one False, and NumPy's are others.
            return at_run_time(other.type) is BOOL and _integers(e, "==", a, b)
        if isinstance(value.type, Static) and not options_of(value.type):
            return False
    raise Refusal("a kernel cannot tell whether these are the same object", "compare with `==`")


def _contains(e: Emitter, container: Value, item: Value) -> Condition:
    if method := own_method(e, container, "__contains__"):
        return truth(e, e.call(method, container, item))
    if is_sequence(container):
        tests = (truth(e, compare(e, "==", item, other)) for other in items_of(container))
        return functools.reduce(functools.partial(either, e), tests, False)
    if isinstance(container.type, Static) and known(item) is not UNKNOWN:
        try:
            return watched_answer(e, operator.contains, container.type.value, known(item))
        except (TypeError, ValueError) as error:
            raise Refusal(f"`in` fails here: {error}", "look in a tuple or an array") from None
    if (flags := flags_of(container)) and flags == flags_of(item):
        require_by_value(flags)
        whole, part = (coerce(e, value, flags).first for value in (container, item))
        return e.ir.icmp_signed("==", e.ir.and_(whole, part), part)
    routine = ranges.contains if kind_of(container) is range else library.contains
    return truth(e, e.call(routine, container, item))


def _by_own_method(e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
    """Python asks `b` where `a` has no answer, or where `b` is of a subclass of `a`'s class."""
    are_alike = (is_sequence(a) and is_sequence(b)) or (options_of(a.type) and options_of(b.type))
    sides = [(symbol, a, b)]
    if not are_alike or class_of(a) in (None, tuple):
        sides.append((symbol.translate(_MIRRORED), b, a))
    for asked, receiver, other in sides:
        if method := own_method(e, receiver, f"__{COMPARISONS[asked].__name__}__"):
            return e.call(method, receiver, other)
        method = own_method(e, receiver, "__eq__") if asked == "!=" else None
        if method and class_of(receiver).__ne__ is object.__ne__:
            return boolean(negate(e, truth(e, e.call(method, receiver, other))))
    return None


def _equals_only_its_kind(value: Value) -> bool:
    """Unlike a Fraction, say, which may equal a number that is known only at run time."""
    type_ = at_run_time(value.type)
    if not isinstance(type_, Static):
        return isinstance(type_, Member)
    has_own = isinstance(type(type_.value).__eq__, FunctionType)
    return not (has_own or isinstance(type_.value, numbers.Number))


def _is_str_or_float_member(value: Value) -> bool:
    type_ = at_run_time(value.type)
    return isinstance(type_, Member) and issubclass(type_.enum, str | float)


def _equals_its_value(e: Emitter, member: Value, other: Value) -> Condition:
    """A member of an enum of strs or floats is one of those too."""
    if isinstance(member.type, Static):
        return truth(e, compare(e, "==", static(member.type.value.value), other))
    tests = (
        both(e, _is(e, member, each), truth(e, compare(e, "==", each, other)))
        for each in map(static, class_of(member))
    )
    return functools.reduce(functools.partial(either, e), tests, False)


def _compared_fields(value: Value) -> list[Value]:
    fields = dataclasses.fields(kind_of(value))
    return [item for item, field in zip(items_of(value), fields, strict=True) if field.compare]


def compare(e: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if symbol in ("is", "is not", "in", "not in"):
        holds = _is(e, a, b) if symbol.startswith("is") else _contains(e, b, a)
        return boolean(negate(e, holds) if "not" in symbol else holds)
    if (class_of(a) or class_of(b)) and (answer := _by_own_method(e, symbol, a, b)):
        return answer
    if options_of(a.type) and options_of(b.type):
        return for_each_type(e, functools.partial(_numbers, e, symbol), a, b)
    if is_sequence(a) and is_sequence(b):
        return _items(e, symbol, items_of(a), items_of(b))
    if dataclasses.is_dataclass(kind_of(a)) and kind_of(a) is kind_of(b):
        if not getattr(
            kind_of(a).__dataclass_params__, "eq" if symbol in ("==", "!=") else "order"
        ):
            raise Refusal(
                f"the dataclass {a.type} does not define `{symbol}` by its fields",
                "compare the fields, or give it eq=True and order=True",
            )
        return _items(e, symbol, _compared_fields(a), _compared_fields(b))
    if isinstance(a.type, Static) and isinstance(b.type, Static) and symbol in ("==", "!="):
        return boolean(watched_answer(e, COMPARISONS[symbol], a.type.value, b.type.value))
    if symbol in ("==", "!=") and class_of(a) is not class_of(b):
        for member, other in ((a, b), (b, a)):
            if _is_str_or_float_member(member):
                same = _equals_its_value(e, member, other)
                return boolean(same if symbol == "==" else negate(e, same))
    unlike = any(map(_equals_only_its_kind, (a, b)))
    if symbol in ("==", "!=") and unlike and not isinstance(a.type, Tuple):
        return compare(e, "is" if symbol == "==" else "is not", a, b)
    raise Refusal(
        f"cannot compare {a.type} and {b.type} with `{symbol}`", "compare numbers in them"
    )

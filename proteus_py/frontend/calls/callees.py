"""Decides what a call means."""

import collections
import dataclasses
import enum
import functools
import inspect
import operator
from collections.abc import Sequence
from types import FunctionType
from typing import Any, cast

import numpy as np

from ..captures import captured
from ..captures.closures import close, close_routine, reopen
from ..emission.conversions import index_operand
from ..emission.emitter import Emitter
from ..emission.flow import Condition, negate, truth
from ..emission.guards import own_method, watched_item
from ..emission.print_and_fail import fail_if
from ..intrinsics import find_intrinsic
from ..model.types import INT, Member, Static, field_names, is_frozen_dataclass
from ..model.values import UNKNOWN, Value, integer, items_of, kind_of, known, make_tuple, static
from ..operations import flags
from ..operations.arithmetic import binary
from ..operations.arrays import element_if_0d
from ..operations.comparisons import compare
from ..operations.overflow import require_fit
from ..refusal import Refusal
from ..remedies import refuse_host_only, refuse_numba, remedy_for, remedy_for_call
from ..source.routine import Closure, Method, Routine
from ..source.signatures import signature_of
from .functions import call_closure

_REPLACE = vars(collections.namedtuple("Any", ""))["_replace"].__code__  # the same in all


def _is_generated(maker: object) -> bool:
    """Whether dataclass or namedtuple wrote it."""
    return isinstance(maker, FunctionType) and (
        maker.__code__.co_qualname.startswith("__create_fn__")
        or str(maker.__globals__.get("__name__")).startswith("namedtuple_")
    )


def _construct(
    e: Emitter, class_: Any, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    """Makes a named tuple or a frozen dataclass."""
    maker = getattr(class_, "__init__" if is_frozen_dataclass(class_) else "__new__")
    signature = signature_of(class_)
    if (
        hasattr(class_, "__post_init__")
        or not _is_generated(maker)
        or set(signature.parameters) != set(field_names(class_))
    ):
        raise Refusal(
            f"`{class_.__name__}` runs code of its own when one is made",
            "make it outside the kernel, or give the class only plain fields",
        )
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise Refusal(f"{class_.__name__}(): {error}", f"its fields are {signature}") from None
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
    for field in dataclasses.fields(class_) if dataclasses.is_dataclass(class_) else ():
        if field.default_factory is not dataclasses.MISSING and field.name not in given:
            defaults[field.name] = field.default_factory()
    items = (given.get(n) or captured.capture(e, defaults[n], n) for n in field_names(class_))
    return make_tuple(items, class_)


def _is_value_of(e: Emitter, class_: type[enum.Enum], number: Value) -> Condition:
    values = [member.value for member in class_.__members__.values()]
    if not issubclass(class_, enum.Flag):
        return truth(e, compare(e, "in", number, make_tuple(map(static, values))))
    others = static(~functools.reduce(operator.or_, values, 0))
    return negate(e, truth(e, binary(e, "&", number, others)))


def _replace(e: Emitter, arguments: Sequence[Value], changes: dict[str, Value]) -> Value:
    """A named tuple's _replace(), and dataclasses.replace()."""
    class_ = kind_of(arguments[0]) if len(arguments) == 1 else None
    if not (isinstance(class_, type) and _is_made_of_fields(class_)):
        raise Refusal("this replaces fields of one named tuple or dataclass", "name the fields")
    fields = dict(zip(field_names(class_), items_of(arguments[0]), strict=True))
    return _construct(e, class_, [], fields | changes)


def _is_made_of_fields(class_: type) -> bool:
    return is_frozen_dataclass(class_) or (issubclass(class_, tuple) and hasattr(class_, "_fields"))


def _takes_numbers(target: object) -> bool:
    """Then a 0-d array stands for its element, as in NumPy."""
    return (
        isinstance(target, np.ufunc)
        or (isinstance(target, type) and target is not type)
        or getattr(target, "__module__", None) in ("math", "cmath")
        or any(target is function for function in (abs, min, max, round, pow, divmod, print))
    )


def _member(e: Emitter, class_: type[enum.Enum], number: Value) -> Value:
    type_ = Member(class_)
    if known(number) is UNKNOWN and type_.by_value:
        operand = index_operand(e, number, "an enum's value")
        require_fit(e, number, INT, any_integer=True)
        if flags.keeps_any_bits(class_):
            return flags.from_int(e, type_, integer(operand))
        problem = f"not a valid {class_.__name__}"
        invalid = negate(e, _is_value_of(e, class_, integer(operand)))
        fail_if(e, invalid, f"a value is {problem}", lambda n: f"{n} is {problem}", number)
        return Value(type_, (operand,))
    e.unit.outside.examine((known(number), *(member.value for member in class_)))
    try:
        return static(class_(known(number)))
    except ValueError:
        raise Refusal(f"{class_.__name__} has no such value", "name one of its members") from None


def _routine(e: Emitter, function: Any) -> Routine | None:
    # functools.wraps copies the mark to a wrapper, which has a meaning of its own.
    marked = inspect.getattr_static(function, "_routine", None)
    wrapped = inspect.getattr_static(function, "__wrapped__", None)
    is_copied = inspect.getattr_static(wrapped, "_routine", None) is marked
    if isinstance(marked, Routine) and not (is_copied or isinstance(function, FunctionType)):
        if marked.is_kernel:
            raise Refusal(
                f"`{function.__name__}` is a kernel, which only Python can launch",
                "decorate it with @pj.function to call it from a kernel",
            )
        return marked
    if not isinstance(function, FunctionType) or str(function.__module__).startswith("numpy"):
        return None
    if function not in e.unit.routines:
        e.unit.routines[function] = Routine(function)
    return e.unit.routines[function]


def _call_object(
    e: Emitter, target: Any, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    if intrinsic := find_intrinsic(target):
        if _takes_numbers(target):
            arguments = [element_if_0d(e, argument) for argument in arguments]
        return intrinsic(e, arguments, keywords)
    if target is dataclasses.replace or getattr(target, "__code__", None) is _REPLACE:
        return _replace(e, arguments, keywords)
    if lower := getattr(type(target), "_lower_call", None):  # see externs.py
        return cast(Value, lower(target, e, arguments, keywords))
    refuse_numba(target)
    refuse_host_only(target)
    if routine := _routine(e, target):
        return call(e, close_routine(e, routine), arguments, keywords)
    if isinstance(target, functools.partial):
        first = [captured.capture(e, value, "an argument of partial") for value in target.args]
        named = {
            n: captured.capture(e, watched_item(e, target.keywords, n), n) for n in target.keywords
        }
        return call(
            e, captured.capture(e, target.func, "func"), [*first, *arguments], named | keywords
        )
    if isinstance(target, enum.EnumType) and len(arguments) == 1 and not keywords:
        return _member(e, target, arguments[0])  # type: ignore[arg-type]
    if isinstance(target, type) and _is_made_of_fields(target):
        return _construct(e, target, arguments, keywords)
    name = getattr(target, "__name__", None) or type(target).__name__
    if any(target is iterator for iterator in (enumerate, zip, reversed)):
        raise Refusal(f"{name}() can stand only after `for ... in`", "move it there")
    if isinstance(target, type) and target.__module__ != "builtins":
        remedy = remedy_for(name, "use a named tuple or a frozen dataclass")
        raise Refusal(f"a kernel cannot make a `{name}`", remedy)
    if not callable(target):
        raise Refusal(f"cannot call {Static(target)}", "call a function")
    raise Refusal(f"a kernel cannot call `{name}`", remedy_for_call(target, name))


def call(
    e: Emitter, callee: Value, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    if isinstance(callee.type, Static):
        return _call_object(e, callee.type.value, arguments, keywords)
    if kind_of(callee) is Method:
        function, receiver = items_of(callee)
        return call(e, function, [receiver, *arguments], keywords)
    if method := own_method(e, callee, "__call__"):
        return call(e, static(method), [callee, *arguments], keywords)
    callee = close(e, callee)
    if not isinstance(kind_of(callee), Closure):
        remedy = "leave out the parentheses; an array's length along an axis is .shape[axis]"
        raise Refusal(
            f"cannot call {callee.type}", remedy if callee.type is INT else "call a function"
        )
    closed = {name: close(e, value) for name, value in keywords.items()}
    return reopen(e, call_closure(e, callee, [close(e, value) for value in arguments], closed))

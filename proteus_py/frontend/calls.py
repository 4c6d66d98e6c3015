"""Decides what a call means."""

import dataclasses
import enum
import functools
import inspect
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from . import captured
from .closures import close, close_routine
from .comparisons import own_method
from .convert import index_operand
from .emitter import Emitter
from .functions import call_closure
from .intrinsics import find_intrinsic
from .refusal import Refusal
from .routine import Closure, Method, Routine
from .types import Member, Static
from .values import (
    UNKNOWN,
    Value,
    field_names,
    is_frozen_dataclass,
    items_of,
    kind_of,
    known,
    make_tuple,
    static,
)


def _construct(
    e: Emitter, class_: Any, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    """Makes a named tuple or a frozen dataclass."""
    maker = getattr(class_, "__init__" if is_frozen_dataclass(class_) else "__new__")
    signature = inspect.signature(class_)
    if (
        hasattr(class_, "__post_init__")
        or not maker.__code__.co_filename.startswith("<")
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


def _member(e: Emitter, class_: type[enum.Enum], number: Value) -> Value:
    type_ = Member(class_)
    if known(number) is UNKNOWN and type_.by_value:
        return Value(type_, (index_operand(e, number, "an enum's value"),))
    try:
        return static(class_(known(number)))
    except ValueError:
        raise Refusal(f"{class_.__name__} has no such value", "name one of its members") from None


def _routine(e: Emitter, function: Any) -> Routine | None:
    if isinstance(marked := inspect.getattr_static(function, "_routine", None), Routine):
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
        return intrinsic(e, arguments, keywords)
    if routine := _routine(e, target):
        return call(e, close_routine(e, routine), arguments, keywords)
    if isinstance(target, functools.partial):
        first = [captured.capture(e, value, "an argument of partial") for value in target.args]
        named = {name: captured.capture(e, value, name) for name, value in target.keywords.items()}
        return call(e, static(target.func), [*first, *arguments], named | keywords)
    if isinstance(target, enum.EnumType) and len(arguments) == 1 and not keywords:
        return _member(e, target, arguments[0])  # type: ignore[arg-type]
    if is_frozen_dataclass(target) or (isinstance(target, type) and hasattr(target, "_fields")):
        return _construct(e, target, arguments, keywords)
    name = getattr(target, "__name__", None) or type(target).__name__
    if any(target is iterator for iterator in (enumerate, zip, reversed)):
        raise Refusal(f"{name}() can stand only after `for ... in`", "move it there")
    if isinstance(target, type) and target.__module__ != "builtins":
        raise Refusal(f"a kernel cannot make a `{name}`", "use a named tuple or a frozen dataclass")
    raise Refusal(
        f"a kernel cannot call `{name}`",
        "call it before the launch and pass the result, or write it in plain Python",
    )


def call(
    e: Emitter, callee: Value, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    if isinstance(callee.type, Static):
        return _call_object(e, callee.type.value, arguments, keywords)
    if kind_of(callee) is Method:
        function, receiver = items_of(callee)
        return call(e, function, [receiver, *arguments], keywords)
    if method := own_method(callee, "__call__"):
        return call(e, static(method), [callee, *arguments], keywords)
    callee = close(e, callee)
    if not isinstance(kind_of(callee), Closure):
        raise Refusal(f"cannot call {callee.type}", "call a function")
    closed = {name: close(e, value) for name, value in keywords.items()}
    return call_closure(e, callee, [close(e, value) for value in arguments], closed)

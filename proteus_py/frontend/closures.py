"""Turns each kind of function into a Closure: its source, and the values that it carries."""

from types import CodeType

from . import captured
from .emitter import Emitter
from .refusal import Refusal
from .routine import Closure, Inner, Routine
from .source import Definition
from .types import UNASSIGNED, Tuple, Type
from .values import Value, items_of, kind_of, make_tuple


def _has_inner(type_: Type) -> bool:
    return isinstance(type_, Tuple) and (
        isinstance(type_.kind, Inner) or any(map(_has_inner, type_.items))
    )


def close(e: Emitter, value: Value, within: tuple[Definition, ...] = ()) -> Value:
    """Gives the inner functions in `value` the variables that they read, as they are now."""
    if not _has_inner(value.type):
        return value
    kind = kind_of(value)
    if not isinstance(kind, Inner):
        return make_tuple((close(e, item, within) for item in items_of(value)), kind)
    if kind.definition in within:
        raise Refusal(f"{kind} calls itself", "rewrite the recursion as a loop")
    carried = dict(zip(kind.names, items_of(value), strict=True))
    for name in kind.definition.free_names:
        if name in e.variables or name in e.definition.locals:
            carried[name] = e.variables.get(name, Value(UNASSIGNED))
    items = (close(e, item, (*within, kind.definition)) for item in carried.values())
    return make_tuple(items, Closure(kind.definition, tuple(carried), e.closure.outer))


def default_names(code: CodeType, count: int) -> list[str]:
    """Of the last `count` positional parameters."""
    return [f"={name}" for name in code.co_varnames[code.co_argcount - count : code.co_argcount]]


def close_routine(e: Emitter, routine: Routine) -> Value:
    function = routine.function
    positional = function.__defaults__ or ()
    defaults = dict(zip(default_names(function.__code__, len(positional)), positional, strict=True))
    defaults |= {f"={name}": value for name, value in (function.__kwdefaults__ or {}).items()}
    kind = Closure(routine.definition, tuple(defaults), function, routine.options, annotated=True)
    return make_tuple((captured.capture(e, v, name[1:]) for name, v in defaults.items()), kind)

"""Turns each kind of function into a Closure: its source, and the values that it carries."""

from collections.abc import Callable

from ..emission.emitter import Emitter
from ..model.types import UNASSIGNED, Tuple, Type
from ..model.values import Value, items_of, kind_of, make_tuple
from ..refusal import Refusal
from ..source.definitions import Definition
from ..source.routine import Closure, Inner, Routine
from ..source.signatures import default_names
from . import captured


def _has(type_: Type, test: Callable[[object], bool]) -> bool:
    """Whether a kind in `type_` passes the test."""
    return isinstance(type_, Tuple) and (
        test(type_.kind) or any(_has(item, test) for item in type_.items)
    )


def has_inner(type_: Type) -> bool:
    return _has(type_, lambda kind: isinstance(kind, Inner))


def close(
    e: Emitter, value: Value, for_good: bool = False, within: tuple[Definition, ...] = ()
) -> Value:
    """Gives the inner functions in `value` the variables that they read, as they are now: for the
    time of one call, or for good as their maker returns."""
    if not has_inner(value.type):
        return value
    kind = kind_of(value)
    if not isinstance(kind, Inner):
        return make_tuple((close(e, item, for_good, within) for item in items_of(value)), kind)
    if kind.definition in within:
        raise Refusal(f"{kind} calls itself", "rewrite the recursion as a loop")
    carried = dict(zip(kind.names, items_of(value), strict=True))
    for name in kind.definition.free_names:
        if name in e.variables or name in e.definition.locals:
            carried[name] = e.variables.get(name, Value(UNASSIGNED))
    items = (close(e, item, for_good, (*within, kind.definition)) for item in carried.values())
    lender = None if for_good else e.function.name
    closure = Closure(
        kind.definition, tuple(carried), e.closure.outer, lender=lender, expected=kind.expected
    )
    return make_tuple(items, closure)


def reopen(e: Emitter, value: Value) -> Value:
    """An inner function that comes back from a call must go on seeing later assignments."""

    def is_lent(kind: object) -> bool:
        return isinstance(kind, Closure) and kind.lender == e.function.name

    if not _has(value.type, is_lent):
        return value
    kind, items = kind_of(value), items_of(value)
    if is_lent(kind):
        defaults = {n: v for n, v in zip(kind.names, items, strict=True) if n.startswith("=")}
        kind, items = (
            Inner(kind.definition, tuple(defaults), kind.expected),
            list(defaults.values()),
        )
    return make_tuple((reopen(e, item) for item in items), kind)


def close_routine(e: Emitter, routine: Routine) -> Value:
    function = routine.function
    if not routine.definition.is_ours:
        captured.watch_function(e, function)
    positional = function.__defaults__ or ()
    defaults = dict(zip(default_names(function.__code__, len(positional)), positional, strict=True))
    defaults |= {f"={name}": value for name, value in (function.__kwdefaults__ or {}).items()}
    kind = Closure(routine.definition, tuple(defaults), function, routine.options, annotated=True)
    return make_tuple((captured.capture(e, v, name[1:]) for name, v in defaults.items()), kind)

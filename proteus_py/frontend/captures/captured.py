"""What a kernel reads from outside: globals, cells and attributes.

Each becomes a constant in the IR, so the key covers its content. Each also leaves a guard, which
a launch checks so that a later change is seen.
"""

import enum
import sys
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..emission.emitter import Emitter
from ..emission.guards import (
    is_fixed,
    watch_attribute,
    watch_class,
    watched_builtin,
    watched_item,
)
from ..language.marks import Placeholder, Vacancy, unmarked
from ..model.types import Captured, element_of, field_names, is_frozen_dataclass
from ..model.values import Value, make_tuple, static
from ..operations.arrays import dense
from ..refusal import Refusal
from ..remedies import refuse_numba
from ..source.reads import MAX_CONSTANT_BYTES, MISSING
from ..source.routine import Method


def _array(e: Emitter, array: np.ndarray[Any, Any], name: str) -> Value:
    if array.nbytes > MAX_CONSTANT_BYTES:
        raise Refusal(
            f"the captured array `{name}` is over {MAX_CONSTANT_BYTES >> 20} MiB",
            "pass it as an argument",
        )
    element = element_of(array.dtype)
    constant = e.unit.constant(array.tobytes())
    e.unit.outside.array(array, name, constant.text)
    return dense(element, array.shape, constant, Captured(name))


def watch_function(e: Emitter, function: FunctionType) -> None:
    """IPython's autoreload, for one, changes a function in place."""
    for name in ("__code__", "__defaults__") if function.__defaults__ else ("__code__",):
        watch_attribute(e, function, name)
    for name in (defaults := function.__kwdefaults__ or {}):
        watched_item(e, defaults, name)


def _watch_fields(e: Emitter, record: object) -> None:
    """object.__setattr__ changes even a frozen dataclass."""
    names = field_names(type(record))
    if all(getattr(record, name) is getattr(record, name) for name in names):
        for name in names:
            watch_attribute(e, record, name)
    else:  # a descriptor makes a new object each time
        e.unit.outside.fields(record)


def capture(e: Emitter, value: Any, name: str, path: str = "") -> Value:
    """A Python object as a constant. An explanation calls it `path`, or else `name`."""
    if not e.definition.is_ours:
        e.unit.named.setdefault(path or name, unmarked(value))
    return _constant(e, value, name)


def _path(e: Emitter, owner: object, step: str) -> str:
    return next((path + step for path, value in e.unit.named.items() if value is owner), "")


def _constant(e: Emitter, value: Any, name: str) -> Value:
    value = unmarked(value)
    if id(value) not in e.unit.captures:
        e.unit.captures[id(value)] = value, _capture(e, value, name)
    return e.unit.captures[id(value)][1]


def _capture(e: Emitter, value: Any, name: str) -> Value:
    class_ = type(value)
    watch_class(e, value)
    if class_ is np.ndarray or isinstance(value, np.recarray | np.memmap):
        return _array(e, value, name)
    if isinstance(value, np.void) and value.dtype.names:
        e.unit.outside.array(value, name, "")
        return make_tuple(
            (_constant(e, item, name) for item in map(value.__getitem__, value.dtype.names)),
            value.dtype,
        )
    if value is sys.float_info:  # a tuple, but read by its names
        return static(value)
    if isinstance(value, list | set | dict):
        e.unit.outside.items(value)
    if isinstance(value, tuple | list | set | frozenset):
        kind = class_ if field_names(class_) else tuple
        return make_tuple((_constant(e, item, name) for item in value), kind)
    if is_frozen_dataclass(class_):
        _watch_fields(e, value)
    if is_frozen_dataclass(class_) or class_ is range or class_ is slice:
        return make_tuple(
            (_constant(e, getattr(value, n), name) for n in field_names(class_)), class_
        )
    if isinstance(value, Placeholder):
        raise Refusal(
            f"`{name}` is a {class_.__name__}, which cannot be reached as a constant",
            "capture it in the function that is launched, and pass it on from there",
        )
    if isinstance(value, MethodType):
        return make_tuple([static(value.__func__), _constant(e, value.__self__, name)], Method)
    is_array = hasattr(class_, "__dlpack__") or hasattr(class_, "__cuda_array_interface__")
    if is_array and not isinstance(value, np.generic):
        raise Refusal(
            f"`{name}` is a {class_.__name__}, and only NumPy arrays can be captured",
            "pass it as an argument",
        )
    if isinstance(value, int | float) and not isinstance(value, enum.Enum | np.generic | bool):
        return static(int(value) if isinstance(value, int) else float(value))
    return static(value)


def look_up(e: Emitter, function: FunctionType | None, name: str) -> Value:
    """The value of a name that is not local, as `function` would find it."""
    value = MISSING
    if function and name in function.__code__.co_freevars:
        assert function.__closure__
        cell = function.__closure__[function.__code__.co_freevars.index(name)]
        try:
            value = e.unit.outside.member(cell, "cell_contents")
        except ValueError:
            e.unit.outside.is_repeatable = False  # an annotation goes on without the name
            raise Refusal(f"`{name}` has no value yet", "assign it before the launch") from None
    elif function:
        value = watched_item(e, function.__globals__, name)
    if value is MISSING and (value := watched_builtin(e, name)) is MISSING:
        raise Refusal(f"the name `{name}` is not defined", "define or import it before the launch")
    return capture(e, value, name)


def _spelling(error: Exception) -> str:
    if isinstance(error, AttributeError) and error.name:
        import difflib  # only an error needs it

        for name in difflib.get_close_matches(error.name, dir(error.obj), 1):
            return f"write `{name}`, if that is what was meant"
    return "check its spelling"


def _read(e: Emitter, read: Callable[[], object], name: str, path: str) -> Value:
    try:
        value = read()
    except Exception as error:
        raise Refusal(f"cannot read `{name}`: {error!r}", _spelling(error)) from None
    return capture(e, value, name, path)


def attribute(e: Emitter, owner: Any, name: str) -> Value:
    refuse_numba(owner)
    if isinstance(owner, Vacancy):
        raise Refusal(
            f"this {owner.class_.__name__} stands for nothing in this kernel",
            "launch the function through the layer that it belongs to",
        )
    path = _path(e, owner, f".{name}")
    if isinstance(owner, ModuleType) and name in vars(owner):
        return capture(e, watched_item(e, vars(owner), name), name, path)
    fixed = is_fixed(owner, name)
    return _read(e, lambda: e.unit.outside.attribute(owner, name, fixed), name, path)


def entry(e: Emitter, container: Any, key: Any) -> Value:
    """Of a captured dict, or anything else with items."""
    name, path = f"{type(container).__name__}[{key!r}]", _path(e, container, f"[{key!r}]")
    return _read(e, lambda: e.unit.outside.entry(container, key), name, path)

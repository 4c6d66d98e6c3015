"""What a launch checks, so that a change to anything that was read while compiling is seen."""

import enum
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from .emitter import Emitter
from .values import Value, class_of

_ITEM, _ABSENT, _ATTRIBUTE, _TEST = range(4)  # as in runtime/python/binding.h
_UNCHANGING = ("builtins", "cmath", "math", "numpy", "operator", "proteus_py")
_IMMUTABLE = (
    *(NoneType, int, float, complex, str, bytes, np.generic, np.dtype),
    *(enum.Enum, type, FunctionType, BuiltinFunctionType, np.ufunc, ModuleType),
)
MISSING = object()


def is_unchanging(module: object) -> bool:
    return str(module).partition(".")[0] in _UNCHANGING


def watch_test(e: Emitter, key: Hashable, holds: Callable[[], bool]) -> None:
    e.unit.guards[key] = (_TEST, holds, None, True)


def watch(e: Emitter, key: Hashable, read: Callable[[], object]) -> None:
    before = read()
    watch_test(e, key, lambda: read() == before)


def watch_attribute(e: Emitter, owner: object, name: str) -> None:
    e.unit.guards[id(owner), name] = (_ATTRIBUTE, owner, name, getattr(owner, name))


def watched_item(e: Emitter, namespace: dict[str, Any], name: str) -> Any:
    value = namespace.get(name, MISSING)
    if not is_unchanging(namespace.get("__name__")):
        kind = _ABSENT if value is MISSING else _ITEM
        e.unit.guards[id(namespace), name] = (kind, namespace, name, value)
    return value


def watched_answer(e: Emitter, question: Callable[..., object], *objects: object) -> bool:
    """Such as whether a captured object is true, which it may not stay."""
    answer = bool(question(*objects))
    if not all(isinstance(each, _IMMUTABLE) for each in objects):
        watch_test(e, (question, *map(id, objects)), lambda: bool(question(*objects)) is answer)
    return answer


def watch_member(e: Emitter, class_: type, name: str) -> None:
    """A notebook's user may give a class another method."""
    if not is_unchanging(class_.__module__):
        watch_attribute(e, class_, name)


def own_method(e: Emitter, value: Value, name: str) -> FunctionType | None:
    """A method written in a named tuple, dataclass or enum, not one that Python gave it."""
    if (class_ := class_of(value)) is None:
        return None
    method = getattr(class_, name, None)
    if not isinstance(method, FunctionType) or method.__module__ == "enum":
        return None
    if method.__code__.co_qualname.startswith("__create_fn__"):
        return None
    watch_member(e, class_, name)
    return method

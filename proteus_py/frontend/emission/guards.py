"""What a launch checks, so that a change to anything that was read while compiling is seen."""

import builtins
import enum
import sys
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import Any, NamedTuple

import numpy as np

from ..model.values import Value, class_of
from .emitter import Emitter

_ITEM, _ABSENT, _ATTRIBUTE, _TEST = range(4)  # as in runtime/python/binding.h
_UNCHANGING = ("builtins", "cmath", "math", "numpy", "operator", "proteus_py")
_IMMUTABLE = (
    *(NoneType, int, float, complex, str, bytes, np.generic, np.dtype),
    *(enum.Enum, type, FunctionType, BuiltinFunctionType, np.ufunc, ModuleType),
)
MISSING = object()


class CapturedArray(NamedTuple):
    """A launch checks that the kernel writes to none of its memory."""

    array: np.ndarray[Any, Any]
    name: str
    symbol: str  # of the constant in the IR; empty for a record, whose fields are literals


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _UNCHANGING


def _is_library_class(class_: type) -> bool:
    """Its `__module__` alone proves nothing: a class that `exec` makes claims to be built in."""
    module = sys.modules.get(class_.__module__) if _is_library(class_.__module__) else None
    return getattr(module, "__dict__", {}).get(class_.__name__) is class_


def is_fixed(owner: object, name: str) -> bool:
    """Whether a launch may take this attribute on trust, and save the time of a check."""
    if isinstance(owner, ModuleType):
        return _is_library(owner.__name__)
    if isinstance(owner, enum.EnumType):
        return name in owner.__members__
    if isinstance(owner, enum.Enum):
        return name in ("name", "value")
    if isinstance(owner, type):
        return _is_library_class(owner)
    return isinstance(owner, np.dtype) or type(owner) in (str, np.ufunc, np.finfo, np.iinfo)


def watch_test(
    e: Emitter, key: Hashable, holds: Callable[[], bool], array: CapturedArray | None = None
) -> None:
    e.unit.guards[key] = (_TEST, holds, array, True)


def watch(
    e: Emitter, key: Hashable, read: Callable[[], object], array: CapturedArray | None = None
) -> None:
    before = read()
    watch_test(e, key, lambda: read() == before, array)


def watch_attribute(e: Emitter, owner: object, name: str) -> None:
    e.unit.guards[id(owner), name] = (_ATTRIBUTE, owner, name, getattr(owner, name))


def watched_item(e: Emitter, namespace: dict[str, Any], name: str) -> Any:
    value = namespace.get(name, MISSING)
    is_code = e.definition.is_ours or callable(value) or isinstance(value, ModuleType)
    if not (is_code and _is_library(namespace.get("__name__"))):
        kind = _ABSENT if value is MISSING else _ITEM
        e.unit.guards[id(namespace), name] = (kind, namespace, name, value)
    return value


def watched_builtin(e: Emitter, name: str) -> Any:
    """Programs add values of their own to `builtins`, as IPython adds its latest result."""
    namespace = vars(builtins)
    value = namespace.get(name, MISSING)
    if value is not MISSING and getattr(value, "__module__", None) != "builtins":
        e.unit.guards[id(namespace), name] = (_ITEM, namespace, name, value)
    return value


def watched_answer(e: Emitter, question: Callable[..., object], *objects: object) -> bool:
    """Such as whether a captured object is true, which it may not stay."""
    answer = bool(question(*objects))
    if not all(isinstance(each, _IMMUTABLE) for each in objects):
        watch_test(e, (question, *map(id, objects)), lambda: bool(question(*objects)) is answer)
    return answer


def watch_class(e: Emitter, value: object) -> None:
    """Python lets an object of the user's be given another class."""
    if not (isinstance(value, _IMMUTABLE) or _is_library_class(type(value))):
        watch_attribute(e, value, "__class__")


def watch_member(e: Emitter, class_: type, name: str) -> None:
    """A notebook's user may give a class another method."""
    if not _is_library_class(class_):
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

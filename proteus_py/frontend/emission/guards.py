"""Decides which reads from outside a launch has to check, and which it takes on trust."""

import builtins
import enum
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from ..model.values import Value, class_of, require_known
from ..source.reads import MISSING, is_library, is_library_class
from .emitter import Emitter

_IMMUTABLE = (
    *(NoneType, int, float, complex, str, bytes, np.generic, np.dtype),
    *(enum.Enum, type, FunctionType, BuiltinFunctionType, np.ufunc, ModuleType),
)


def is_fixed(owner: object, name: str) -> bool:
    """Whether a launch may take this attribute on trust, and save the time of a check."""
    if isinstance(owner, ModuleType):
        return is_library(owner.__name__)
    if isinstance(owner, enum.EnumType):
        return name in owner.__members__
    if isinstance(owner, enum.Enum):
        return name in ("name", "value")
    if isinstance(owner, type):
        return is_library_class(owner)
    return isinstance(owner, np.dtype) or type(owner) in (str, np.ufunc, np.finfo, np.iinfo)


def watch_attribute(e: Emitter, owner: object, name: str) -> None:
    e.unit.outside.member(owner, name)


def watched_item(e: Emitter, namespace: dict[str, Any], name: str) -> Any:
    value, home = namespace.get(name, MISSING), namespace.get("__name__")
    is_code = e.definition.is_ours or callable(value) or isinstance(value, ModuleType)
    is_trusted = is_code and is_library(home)
    is_own = e.definition.is_ours and str(home).partition(".")[0] == "proteus_py"
    # A layer such as raja calls our public names, which a program may have replaced.
    is_public = home == "proteus_py" or str(home).startswith("proteus_py.frontend.language")
    is_own &= e.definition.is_library or not is_public
    if is_own and getattr(sys.modules.get(str(home)), "__dict__", None) is namespace:
        # It follows from this package's source, so it need not be logged.
        return value
    return e.unit.outside.item(namespace, name, is_trusted)


def watched_builtin(e: Emitter, name: str) -> Any:
    """Programs add values of their own to `builtins`, as IPython adds its latest result."""
    value = vars(builtins).get(name, MISSING)
    is_trusted = value is MISSING or getattr(value, "__module__", None) == "builtins"
    return e.unit.outside.item(vars(builtins), name, is_trusted)


def watched_answer(e: Emitter, question: Callable[..., object], *objects: object) -> bool:
    """Such as whether a captured object is true, which it may not stay."""
    if all(isinstance(each, _IMMUTABLE) for each in objects):
        if any(isinstance(each, np.dtype) for each in objects):  # it makes a dtype of the other
            e.unit.outside.examine(objects)
        return bool(question(*objects))
    return e.unit.outside.answer(question, objects)


def examined(e: Emitter, value: Value, what: str) -> Any:
    """The known object, for Python or NumPy to look into."""
    return e.unit.outside.examine(require_known(value, what))


def watch_class(e: Emitter, value: object) -> None:
    """Python lets an object of the user's be given another class."""
    if not (isinstance(value, _IMMUTABLE) or is_library_class(type(value))):
        watch_attribute(e, value, "__class__")


def watch_member(e: Emitter, class_: type, name: str) -> None:
    """A notebook's user may give a class another method."""
    if not is_library_class(class_):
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

"""Everything that lowering reads from outside the kernel goes through a `Reads`.

Each read leaves a guard, which a launch checks so that a later change is seen. It is also logged,
so that another process can repeat it in place of lowering: see `dispatch/lowerings.py`.
"""

import dataclasses
import operator
import sys
from collections.abc import Callable, Collection, Hashable
from types import MethodType, ModuleType, NoneType, UnionType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..language.marks import unmarked
from ..model.types import Static, field_names, is_frozen_dataclass
from .definitions import Definition

_T = TypeVar("_T")

# A check that something captured is unchanged: see `guard` in runtime/python/binding.h.
Guard = tuple[int, object, object, object]
# The name of a method of Reads, the object that it read, its other arguments, and its result.
Read = tuple[str, object, tuple[Any, ...], object]

_ITEM, _ABSENT, _ATTRIBUTE, _TEST = range(4)  # as in runtime/python/binding.h
_WITH_CONSTANTS = ("cmath", "math", "numpy", "proteus_py")
_UNCHANGING = ("builtins", "operator", *_WITH_CONSTANTS)
_LITERALS = (NoneType, bool, int, float, complex, str, bytes)
MAX_CONSTANT_BYTES = 16 << 20
MISSING = object()


class CapturedArray(NamedTuple):
    """A launch checks that the kernel writes to none of its memory."""

    array: np.ndarray[Any, Any]
    name: str
    symbol: str  # of the constant in the IR; empty for a record, whose fields are literals


def is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _UNCHANGING


def is_library_class(class_: type) -> bool:
    """Its `__module__` alone proves nothing: a class that `exec` makes claims to be built in."""
    module = sys.modules.get(class_.__module__) if is_library(class_.__module__) else None
    return getattr(module, "__dict__", {}).get(class_.__name__) is class_


def _is_self_contained(value: Any) -> bool:
    """Whether its description covers all that Python and NumPy can learn from it."""
    if type(value) in (tuple, UnionType):
        return all(map(_is_self_contained, getattr(value, "__args__", value)))
    return type(value) in _LITERALS or issubclass(type(value), type | np.dtype)


def _are(items: Collection[object], others: Collection[object]) -> bool:
    return len(items) == len(others) and all(map(operator.is_, items, others))


def _snapshot(value: object) -> object:
    """Equal for two reads of an attribute that would compile alike."""
    value = unmarked(value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, np.void):
        return value.dtype, value.tobytes()
    if isinstance(value, tuple | list):
        return type(value), [_snapshot(item) for item in value]
    if is_frozen_dataclass(type(value)):
        return type(value), [_snapshot(getattr(value, n)) for n in field_names(type(value))]
    if isinstance(value, MethodType):
        return Static(value.__func__), Static(value.__self__)
    return Static(value)


class _Unchanged:
    """A guard's test that `read` still gives what it gave before."""

    __slots__ = ("_read", "before")

    def __init__(self, read: Callable[[], object], value: object) -> None:
        self._read, self.before = read, _snapshot(value)

    def holds(self) -> bool:
        return _snapshot(self._read()) == self.before


def watches_data(guard: tuple[int, Any, object, object]) -> bool:
    """Whether a program may change it as it runs, unlike a function, a class or `math.pi`."""
    kind, holder, name, value = guard
    if kind == _ABSENT or name in ("__code__", "__defaults__"):
        return False
    if kind == _ITEM and str(holder.get("__name__")).partition(".")[0] in _WITH_CONSTANTS:
        return False
    if kind == _ATTRIBUTE and dataclasses.is_dataclass(type(holder)):  # only a frozen one's
        return False
    if kind == _TEST:
        test = getattr(holder, "__self__", None)
        before = test.before if isinstance(test, _Unchanged) else None
        value = before.value if isinstance(before, Static) else None
    return not (callable(value) or isinstance(value, ModuleType | property))


class Reads:
    REPEATABLE = ("item", "member", "attribute", "entry", "array", "items", "fields", "computed")

    def __init__(self) -> None:
        self.guards: dict[Hashable, Guard] = {}
        self.log: dict[Hashable, Read] = {}
        self.definitions: list[Definition] = []  # of the user's functions that were lowered
        self.is_repeatable = True

    def _logged(self, method: str, owner: object, arguments: tuple[Any, ...], value: _T) -> _T:
        key = method, id(owner), repr(arguments)
        first = self.log.setdefault(key, (method, owner, arguments, value))[3]
        if first is not value and _snapshot(first) != _snapshot(value):
            self.is_repeatable = False
        return value

    def _test(self, key: Hashable, holds: Callable[[], bool], array: object = None) -> None:
        self.guards[key] = (_TEST, holds, array, True)

    def _watched(self, key: Hashable, read: Callable[[], object], array: object = None) -> Any:
        self._test(key, _Unchanged(read, value := read()).holds, array)
        return value

    def item(self, namespace: dict[str, Any], name: str, is_trusted: bool) -> Any:
        """MISSING if there is none."""
        value = namespace.get(name, MISSING)
        if not is_trusted:
            kind = _ABSENT if value is MISSING else _ITEM
            self.guards[id(namespace), name] = (kind, namespace, name, value)
        return self._logged("item", namespace, (name, is_trusted), value)

    def member(self, owner: object, name: str) -> Any:
        """An attribute that has to stay the same object."""
        self.guards[id(owner), name] = (_ATTRIBUTE, owner, name, value := getattr(owner, name))
        return self._logged("member", owner, (name,), value)

    def attribute(self, owner: object, name: str, is_trusted: bool) -> Any:
        """One that has to keep its value."""
        if not is_trusted:
            value = self._watched((id(owner), name), lambda: getattr(owner, name))
        elif isinstance(owner, ModuleType):
            value = getattr(owner, name)
        else:
            return getattr(owner, name)
        return self._logged("attribute", owner, (name, is_trusted), value)

    def entry(self, container: Any, key: Any) -> Any:
        self.is_repeatable &= type(key) in (str, int)
        value = self._watched((id(container), repr(key)), lambda: container[key])
        return self._logged("entry", container, (key,), value)

    def array(self, array: Any, name: str, symbol: str) -> None:
        """Or a record of one."""
        self._watched(id(array), lambda: array, CapturedArray(np.asarray(array), name, symbol))
        self._logged("array", array, (name, symbol), None)

    def items(self, collection: Collection[object]) -> int:
        before = list(collection)
        self._test(id(collection), lambda: _are(collection, before))
        return self._logged("items", collection, (), len(before))

    def fields(self, record: object) -> None:
        self._watched(id(record), lambda: record)
        self._logged("fields", record, (), None)

    def computed(self, math: ModuleType, name: str, *numbers: float) -> Any:
        """Machines that share a cache may have C libraries that differ in the last place."""
        return self._logged("computed", math, (name, *numbers), getattr(math, name)(*numbers))

    def answer(self, question: Callable[..., object], objects: tuple[object, ...]) -> bool:
        answer, self.is_repeatable = bool(question(*objects)), False
        self._test((question, *map(id, objects)), lambda: bool(question(*objects)) is answer)
        return answer

    def examine(self, value: _T) -> _T:
        """For an object that lowering hands to Python or NumPy, whose reads of it no log has."""
        self.is_repeatable &= _is_self_contained(value)
        return value

    def has_same_contents(self) -> bool:
        """Of the objects that can change in place."""
        tests: list[Any] = [holds for kind, holds, _, _ in self.guards.values() if kind == _TEST]
        return all(holds() for holds in tests)

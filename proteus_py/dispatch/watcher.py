"""The values of one kernel that runtime/engine/watch.h has found to keep changing, by name."""

import enum
import itertools
import weakref
from collections.abc import Callable
from typing import Protocol

from .. import _runtime


class Admission(enum.IntEnum):
    """How a kernel's watcher lets a key in: a pj_admission of runtime/engine/watch.h."""

    FIRST, EAGER, NEW, CHANGING, NO_ROOM = range(5)


class _Tuner(Protocol):
    def retire(self) -> None: ...


class Watcher:
    """Of one piece of code, whichever kernel objects share it."""

    def __init__(self, names: list[str], is_impatient: bool) -> None:
        self.changing: frozenset[str] = frozenset()
        self.tuners: weakref.WeakSet[_Tuner] = weakref.WeakSet()
        self._names, self._watch = names, _runtime.Watch(len(names), is_impatient)
        self._needed: set[str] = set()  # they keep changing, but size an array
        self._admitted: dict[int, Admission] = {}

    def drop(self, names: set[str], can_drop: Callable[[frozenset[str]], bool]) -> bool:
        """Whether any more are left to run time."""
        before = self.changing
        for name in sorted(names - self.changing - self._needed):
            if can_drop(self.changing | {name}):
                self.changing |= {name}
            else:
                self._needed.add(name)
        return self.changing != before

    def admit(
        self, values: dict[str, bytes], can_drop: Callable[[frozenset[str]], bool]
    ) -> Admission | None:
        """None if `changing` has grown instead."""
        key = hash(tuple(values.items()))
        listed = [values.get(name, b"") for name in self._names]
        while key not in self._admitted:
            admission, flags = self._watch.admit(listed, bool(self._needed))
            if self.drop(set(itertools.compress(self._names, flags)), can_drop):
                return None
            if admission == Admission.NO_ROOM:
                return Admission.NO_ROOM
            if admission != Admission.CHANGING:
                self._admitted[key] = Admission(admission)
        return self._admitted[key]

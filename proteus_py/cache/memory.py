"""A table in which each value is made once, however many threads ask for it."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

_K = TypeVar("_K", bound=Hashable)
_V = TypeVar("_V")


class MemoryCache(Generic[_K, _V]):
    def __init__(self, most: int | None = None) -> None:
        """Beyond `most` values, the one that was made first is forgotten."""
        self.values: OrderedDict[_K, _V] = OrderedDict()
        self._most = most
        self._locks: dict[_K, threading.RLock] = {}
        _caches.add(self)

    def get(self, key: _K, make: Callable[[], _V]) -> tuple[_V, bool]:
        """The value, and whether this call made it."""
        with self._locks.setdefault(key, threading.RLock()):  # a signal handler may ask too
            values = self.values
            if (value := values.get(key)) is not None:
                return value, False
            value = values[key] = make()
        if self._most and len(values) > self._most:
            self._locks.pop(values.popitem(last=False)[0], None)
        return value, True

    def clear(self) -> None:
        self.values, self._locks = OrderedDict(), {}


_caches: weakref.WeakSet[MemoryCache[Any, Any]] = weakref.WeakSet()


def _drop_locks() -> None:
    """The threads that held them are not in a forked child."""
    for cache in _caches:
        cache._locks = {}


os.register_at_fork(after_in_child=_drop_locks)

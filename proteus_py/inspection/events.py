"""Adds events to the engine's timeline, and tells listeners, the log and profilers of them."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from .. import _runtime
from ..core.errors import LaunchError
from .counters import counters_of, encoded

_DEBUG, _INFO = 10, 20  # logging's, which takes long to import


class Event(NamedTuple):
    kind: str  #: "front end", "compile", "disk", "failure", "unfolded" or "settled"
    kernel: str
    key: str | None
    start: float  #: seconds since proteus-py started
    seconds: float
    thread: int
    text: str


@contextlib.contextmanager
def in_range(what: str, kernel: str) -> Iterator[None]:
    """For a profiler that reads NVTX, if one is attached."""
    _runtime.push_range(what, encoded(kernel))
    try:
        yield
    finally:
        _runtime.pop_range()


def _log(event: Event) -> None:
    # A program that has not imported logging has no handler.
    if get_logger := getattr(sys.modules.get("logging"), "getLogger", None):
        level = _DEBUG if event.kind in ("front end", "disk") else _INFO
        took = f" ({event.seconds * 1e3:.1f} ms)" if event.seconds else ""
        parts = event.kernel, event.kind, took, event.text
        get_logger("proteus_py").log(level, "%s: %s%s: %s", *parts, extra={"event": event})


class Timeline:
    note_failure: Callable[[str, str], None]  # the dispatcher sets it, and shows the warning later

    def __init__(self) -> None:
        self.listeners: dict[object, Callable[[Event], object]] = {}
        self._telling = threading.local()

    def refuse_listener(self, action: str) -> None:
        """It may have been called under a lock that the action needs, or by the compile that the
        action would wait for."""
        if getattr(self._telling, "is_on", False):
            raise LaunchError(f"a listener cannot {action}; hand the event to another thread")

    def add(
        self, kind: str, kernel: str, text: str, key: str | None = None, start: float = 0.0
    ) -> None:
        """An event that has just ended. `start` is a time of time.monotonic, if it took any."""
        self.announce(counters_of(kernel).add_event(kind, key, start, encoded(text)))

    def announce(self, events: Iterable[tuple[Any, ...]]) -> None:
        """Those that the engine has handed over."""
        for members in events:
            event = Event._make(
                each.decode(errors="replace") if isinstance(each, bytes) else each
                for each in members
            )
            if (error := self._tell(_log, event)) is not None:
                self.note_failure("the log", f"a handler of the log raised {error!r}")
            for token, listener in self.listeners.copy().items():
                error = self._tell(listener, event)
                if error is not None and self.listeners.pop(token, None) is not None:
                    problem = f"a listener raised {error!r}, and is removed"
                    self.note_failure(f"the listener of {event.start}", problem)

    def _tell(self, listener: Callable[[Event], object], event: Event) -> Exception | None:
        """What it raises must not fail a compile."""
        try:
            self._telling.is_on = True
            listener(event)
        except Exception as error:
            return error
        finally:
            self._telling.is_on = False
        return None


timeline = Timeline()

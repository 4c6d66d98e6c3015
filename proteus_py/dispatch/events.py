"""The timeline of what the JIT does, and who is told of it. A launch that hits is no event."""

import contextlib
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from .. import _runtime
from ..core.errors import LaunchError
from .background import background

MOST_EVENTS = 2048  # as in runtime/program/events.h
STARTED, _CLOCK_AT_START = time.time(), time.monotonic()

_LONGEST_TEXT = 1000
_DEBUG, _INFO = 10, 20  # logging's, which takes long to import


class Event(NamedTuple):
    kind: str  #: "front end", "compile", "disk", "failure", "unfolded" or "settled"
    kernel: str
    key: str | None
    start: float  #: seconds since proteus-py started
    seconds: float
    thread: int
    text: str


def now() -> float:
    return time.monotonic() - _CLOCK_AT_START


@contextlib.contextmanager
def in_range(what: str, kernel: str) -> Iterator[None]:
    """For a profiler that reads NVTX, if one is attached."""
    _runtime.push_range(what, kernel.encode(errors="replace"))
    try:
        yield
    finally:
        _runtime.pop_range()


def constants_line(values: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={text}" for name, text in values.items())


def note_settled(kernel: str, constants: str, winner: str, reason: str) -> None:
    timeline.add("settled", kernel, f"{winner}{constants and ' for ' + constants}: {reason}")


def _log(event: Event) -> None:
    # A program that has not imported logging has no handler.
    if get_logger := getattr(sys.modules.get("logging"), "getLogger", None):
        level = _DEBUG if event.kind in ("front end", "disk") else _INFO
        took = f" ({event.seconds * 1e3:.1f} ms)" if event.seconds else ""
        parts = event.kernel, event.kind, took, event.text
        get_logger("proteus_py").log(level, "%s: %s%s: %s", *parts, extra={"event": event})


class Timeline:
    def __init__(self) -> None:
        self.listeners: dict[object, Callable[[Event], object]] = {}
        self.events: deque[Event] = deque(maxlen=MOST_EVENTS)
        self.dropped = 0
        self._telling = threading.local()

    def refuse_listener(self, action: str) -> None:
        """It may have been called under a lock that the action needs, or by the compile that the
        action would wait for."""
        if getattr(self._telling, "is_on", False):
            raise LaunchError(f"a listener cannot {action}; hand the event to another thread")

    def reset(self) -> None:
        self.events.clear()
        self.dropped = 0

    def add(
        self, kind: str, kernel: str, text: str, key: str | None = None, start: float | None = None
    ) -> None:
        """An event that has just ended. Without a `start` it took no time."""
        end, thread = now(), threading.get_native_id()
        start = end if start is None else start
        event = Event(kind, kernel, key, start, end - start, thread, text[:_LONGEST_TEXT])
        self.dropped += len(self.events) == self.events.maxlen
        self.events.append(event)
        if (error := self._tell(_log, event)) is not None:
            background.note_failure("the log", f"a handler of the log raised {error!r}")
        for token, listener in self.listeners.copy().items():
            error = self._tell(listener, event)
            if error is not None and self.listeners.pop(token, None) is not None:
                problem = f"a listener raised {error!r}, and is removed"
                background.note_failure(f"the listener of {end}", problem)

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

"""Times launches without waiting for a GPU."""

import contextlib
import time
from typing import Any

from .. import _runtime
from ..core.errors import LaunchError
from ..devices import arrays, driver

_TIMED = 0  # an event's flags


class Stopwatch:
    """Starts now, beside the arrays of a snapshot. `stream` is the one that its launches name."""

    _events: tuple[Any, ...] = ()

    def __init__(self, snapshot: _runtime.Snapshot, stream: Any = None) -> None:
        self._device, self._seconds = _runtime.device_in(snapshot), 0.0
        if self._device is not None and driver.is_hip():
            self._device = None
        own = (each for each in snapshot.streams if each != driver.LEGACY_STREAM)
        self._stream = arrays.stream_handle(stream) if stream else next(own, driver.LEGACY_STREAM)
        self._mark()
        self._start = time.perf_counter()

    def _mark(self) -> None:
        if self._device is not None:
            with driver.on_device(self._device):
                self._events += (driver.call("cuEventCreate", _TIMED),)
                driver.call("cuEventRecord", self._events[-1], self._stream)

    def stop(self) -> None:
        self._seconds = time.perf_counter() - self._start
        self._mark()

    def read(self) -> float | None:
        """The host's seconds or the GPU's, whichever are more. None while the GPU is at work."""
        if self._device is None:
            return self._seconds
        with driver.on_device(self._device):
            if driver.is_pending(self._events[-1]):
                return None
            milliseconds: float = driver.call("cuEventElapsedTime", *self._events)
        return max(self._seconds, milliseconds / 1e3)

    def __del__(self) -> None:
        for event in self._events:
            with contextlib.suppress(LaunchError):
                driver.call("cuEventDestroy", event)

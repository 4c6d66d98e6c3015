"""Measures a merged launch against its loops' own, on the program's own runs."""

import math
import threading
import time

import proteus_py as pj
from proteus_py import deferred

from .records import Merge

# The loops' own kernels have to be compiled for a trial, so a short program has none.
_FIRST_TRIAL_SECONDS = 0.5
_LATER = 8  # each trial comes after this many times as long as the one before
_RUNS_EACH = 6
_MARGIN = 0.97


class Choice:
    """`is_merged` holds until the time `due`. From then on `begin` says how each run goes."""

    def __init__(self, record: Merge) -> None:
        mode = pj.config.jit
        self.is_merged, self._record, self._pause = True, record, _FIRST_TRIAL_SECONDS
        self.due = {"always": math.inf, "tune": 0.0}.get(mode, time.monotonic() + self._pause)
        self._trials: list[tuple[bool, deferred.Stopwatch]] = []
        self._lock = threading.Lock()

    def begin(self) -> bool | None:
        """Whether the run that is to be timed is merged. None if it is not to be timed."""
        with self._lock:
            if len(self._trials) < 2 * _RUNS_EACH:
                return len(self._trials) // 2 % 2 == 0  # in pairs: the second finds its caches warm
            times = [(is_merged, watch.read()) for is_merged, watch in self._trials]
            if all(seconds is not None for _, seconds in times):
                merged, separate = (
                    min((t for m, t in times if m == way and t is not None), default=math.inf)
                    for way in (True, False)
                )
                self._record.seconds, self._record.separate_seconds = merged, separate
                self.is_merged, self._trials = separate >= _MARGIN * merged, []
                self._pause *= _LATER
                self.due = time.monotonic() + self._pause
            return None

    def end(self, is_merged: bool, watch: deferred.Stopwatch) -> None:
        watch.stop()
        self._trials.append((is_merged, watch))

"""Measures a merged launch against its loops' own, on the program's own runs."""

import itertools
import math
from collections.abc import Iterator
from time import monotonic
from typing import Any

import proteus_py as pj
from proteus_py import deferred

# The loops' own kernels have to be compiled for a trial, so a short program has none.
_FIRST_PAUSE = 0.5  # seconds
_LATER = 8  # each pause is this many times as long as the one before
# A kernel is specialized and tuned as it runs, so the way that is not in use first runs untimed.
_PRACTICE = 0.25
_RUNS_EACH = 6
_MARGIN = 0.97


class Choice:
    """`is_merged` holds until the time `due`. From then on `begin` says how each run goes."""

    def __init__(self, record: Any) -> None:
        mode = pj.config.jit
        self.is_merged, self.due, self._record = True, math.inf if mode == "always" else 0.0, record
        self._trials: list[tuple[bool, deferred.Stopwatch]] = []
        self._course = self._follow(is_hurried=mode == "tune")

    def is_due(self) -> bool:
        return monotonic() >= self.due

    def begin(self) -> bool | None:
        """Whether the run that is to be timed is merged. None if it is not to be timed."""
        try:
            return next(self._course)
        except StopIteration:  # an interrupt has ended it
            self._trials, self._course = [], self._follow(is_hurried=False)
        except ValueError:  # another thread is in it; a lock could be left held by an interrupt
            pass
        return None

    def _keep_on(self, seconds: float) -> Iterator[None]:
        yield None  # this run may have to compile, so the time counts from the next
        self.due = monotonic() + seconds
        yield None

    def _follow(self, is_hurried: bool) -> Iterator[bool | None]:
        """Yields once for each call of `begin`."""
        for pause in (_FIRST_PAUSE * _LATER**number for number in itertools.count(is_hurried)):
            if not is_hurried:
                yield from self._keep_on(pause)
                self.is_merged = not self.is_merged
                yield from self._keep_on(_PRACTICE)
            for number in range(2 * _RUNS_EACH):
                yield number // 2 % 2 == 0  # in pairs: the second finds its caches warm
            while not self._decide():
                yield None
            is_hurried = False

    def _decide(self) -> bool:
        least = {True: math.inf, False: math.inf}
        for is_merged, watch in self._trials:
            if (seconds := watch.read()) is None:
                return False
            least[is_merged] = min(least[is_merged], seconds)
        if math.inf in least.values():  # exceptions have cut one way's trials short
            self._trials = []
            return True
        self._record.seconds, self._record.separate_seconds = least[True], least[False]
        self.is_merged, self._trials = least[False] >= _MARGIN * least[True], []
        return True

    def end(self, is_merged: bool, watch: deferred.Stopwatch) -> None:
        watch.stop()
        self._trials.append((is_merged, watch))

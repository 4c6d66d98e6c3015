"""Where a compile's stages end: for their times, and on request for the text that each leaves."""

import contextlib
import time
from collections.abc import Iterator


class Stages:
    """Both tables are in the order of the stages."""

    def __init__(self, keeps_texts: bool) -> None:
        self.seconds: dict[str, float] = {}
        self.texts: dict[str, str] = {}
        self._keeps_texts, self._start = keeps_texts, time.perf_counter()

    def _end(self, stage: str, result: object) -> None:
        self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - self._start
        if self._keeps_texts and result is not None:
            self.texts[stage] = str(result)
        self._start = time.perf_counter()


# A worker runs one compile at a time.
_timed: list[Stages] = []


@contextlib.contextmanager
def timing_stages(keeps_texts: bool = False) -> Iterator[Stages]:
    _timed.append(stages := Stages(keeps_texts))
    try:
        yield stages
    finally:
        _timed.remove(stages)


def end_stage(stage: str, result: object = None) -> None:
    """Ends a stage, which began where the one before ended. `result` is a module or a text,
    and is printed only if someone keeps texts."""
    for stages in _timed:
        stages._end(stage, result)

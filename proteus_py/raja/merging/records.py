"""The stats of `merge_loops`."""

import dataclasses
import itertools
from dataclasses import dataclass

_MOST_RECORDS = 1024


@dataclass(slots=True)
class Merge:
    """Loops that a block runs in one launch, or one that it runs alone."""

    loops: tuple[str, ...]  # the names of their bodies
    how: str  # "fused", "side by side", "in turn", "alone" or "at once"
    limit: str  # what kept them from the launch before; empty if there was none
    runs: int = 0
    separate_runs: int = 0  # those of the runs in which each loop had its own launch
    seconds: float | None = None  # the least time of a run, if it was measured
    separate_seconds: float | None = None

    def __str__(self) -> str:
        counts = ((name, len(list(same))) for name, same in itertools.groupby(self.loops))
        names = ", ".join(
            f"{name} ({count} times)" if count > 1 else name for name, count in counts
        )
        text = f"{names}: {self.how}, {self.runs} run{'s' * (self.runs != 1)}"
        if self.separate_runs:
            text += f", {self.separate_runs} of them separate"
        if self.seconds and self.separate_seconds:
            text += f"; merged is {self.separate_seconds / self.seconds:.2f} times as fast"
        return f"{text}; {self.limit}" if self.limit else text


_records: dict[tuple[tuple[str, ...], str, str], Merge] = {}


def record(loops: tuple[str, ...], how: str, limit: str) -> Merge:
    made = Merge(loops, how, limit)
    return (
        made if len(_records) >= _MOST_RECORDS else _records.setdefault((loops, how, limit), made)
    )


def merge_stats(reset: bool = False) -> list[Merge]:
    """What `merge_loops` has run, and what prevented more merging. `reset` starts afresh."""
    records = list(_records.values())
    found = [dataclasses.replace(each) for each in records if each.runs]
    for each in records if reset else ():
        each.runs = each.separate_runs = 0
    return found

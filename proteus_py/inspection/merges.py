"""What `raja.merge_loops` has run in one launch, and what prevented more."""

import dataclasses
import itertools
import json
from dataclasses import dataclass

_MOST_RECORDS, _MOST_NAMES = 1024, 8


@dataclass(slots=True)
class Merge:
    """Loops that a block runs in one launch, or one that it runs alone."""

    loops: list[str]  #: the names of their bodies
    how: str  #: "fused", "side by side", "in turn", "alone" or "at once"
    limit: str  #: what kept them from the launch before; empty if there was none
    runs: int = 0
    separate_runs: int = 0  #: those of the runs in which each loop had its own launch
    seconds: float | None = None  #: the least time of a run, if it was measured
    separate_seconds: float | None = None

    @property
    def kernel(self) -> str:
        """The name under which the stats count their launch."""
        if len(self.loops) <= _MOST_NAMES:
            return "+".join(self.loops)
        return f"{self.loops[0]}+{len(self.loops) - 1} more"

    def __str__(self) -> str:
        counts = ((name, len(list(same))) for name, same in itertools.groupby(self.loops))
        names = ", ".join(
            f"{name} ({count} times)" if count > 1 else name for name, count in counts
        )
        text = f"{names}: {self.how}, {self.runs:,} run{'s' * (self.runs != 1)}"
        if self.separate_runs:
            text += f", {self.separate_runs:,} of them separate"
        if self.seconds and self.separate_seconds:
            text += f"; merged is {self.separate_seconds / self.seconds:.2f} times as fast"
        return f"{text}; {self.limit}" if self.limit else text


_records: dict[tuple[str, ...], Merge] = {}


def record_merge(loops: list[str], how: str, limit: str) -> Merge:
    """The line of the stats in which to count such launches."""
    key, made = (how, limit, *loops), Merge(loops, how, limit)
    if len(_records) < _MOST_RECORDS:
        return _records.setdefault(key, made)
    return _records.get(key, made)


def as_json() -> str | None:
    merges = [dataclasses.asdict(each) for each in [*_records.values()] if each.runs]
    return json.dumps(merges) if merges else None


def reset() -> None:
    for each in [*_records.values()]:
        each.runs = each.separate_runs = 0

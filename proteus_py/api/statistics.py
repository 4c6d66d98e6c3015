"""What the JIT has done in this process."""

import atexit
import contextlib
import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from ..core.config import settings
from ..core.errors import ConfigError, ProteusWarning
from ..dispatch.contest import Choice, finish, live_contests
from ..dispatch.folding import describe
from ..dispatch.tallies import Tally, tallies

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Counts:
    launches: int = 0
    compiles: int = 0
    memory_hits: int = 0
    disk_hits: int = 0
    fallbacks: int = 0  #: launches of the generic kernel in place of a specialization
    compile_seconds: float = 0.0


_COUNTS = [field.name for field in fields(Counts)]


def _total(counts: Sequence[Counts]) -> dict[str, Any]:
    return {
        name: sum((getattr(c, name) for c in counts), getattr(Counts, name)) for name in _COUNTS
    }


@dataclass(frozen=True, kw_only=True)
class KernelStats(Counts):
    choices: list[Choice]


def _plain(kernel: KernelStats) -> dict[str, Any]:
    """Constants become one line of text, as in a native program's stats."""
    choices = [
        vars(choice) | {"constants": describe(choice.constants)} for choice in kernel.choices
    ]
    return vars(kernel) | {"choices": choices}


@dataclass(frozen=True, kw_only=True)
class Stats(Counts):
    """A snapshot: the totals, and in `kernels` the same counts by the name of each kernel."""

    unsettled: int  #: choices that are still being measured
    kernels: dict[str, KernelStats]

    def to_dict(self) -> dict[str, Any]:
        kernels = {name: _plain(kernel) for name, kernel in self.kernels.items()}
        return {"version": _FORMAT_VERSION, **vars(self), "kernels": kernels}

    def __str__(self) -> str:
        rows = [["kernel", *(name.replace("_", " ") for name in _COUNTS)]]
        for name, counts in [*self.kernels.items(), ("total", self)]:
            *numbers, seconds = (getattr(counts, column) for column in _COUNTS)
            rows.append([name, *map(str, numbers), f"{seconds:.3f}"])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows
        )

    __repr__ = __str__


def _counts(tally: Tally) -> Counts:
    launches, hits, fallbacks = tally.launch_counts
    return Counts(launches, tally.compiles, hits, tally.disk_hits, fallbacks, tally.compile_seconds)


def stats() -> Stats:
    """Counts since the process started, or since `reset_stats`."""
    choices: dict[str, list[Choice]] = {}
    for contest in live_contests():
        if choice := contest.choice:
            choices.setdefault(contest.name, []).append(choice)
    kernels = {
        name: KernelStats(**vars(counts), choices=choices.get(name, []))
        for name, tally in list(tallies.items())
        if (counts := _counts(tally)) != Counts()
    }
    unsettled = sum(not choice.settled for kernel in kernels.values() for choice in kernel.choices)
    return Stats(**_total(list(kernels.values())), unsettled=unsettled, kernels=kernels)


def reset_stats() -> None:
    """Starts the counts of `stats` from zero. The caches keep what they hold."""
    for tally in list(tallies.values()):
        tally.reset()


def _write_at_exit(process: int) -> None:
    path = None
    with contextlib.suppress(ConfigError):  # a launch has reported it
        path = settings().stats_file
    if path is None or os.getpid() != process:
        return
    finish()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(stats().to_dict(), indent=2) + "\n")
    except OSError as error:
        warnings.warn(f"cannot write the stats to {path}: {error}", ProteusWarning, stacklevel=1)


atexit.register(_write_at_exit, os.getpid())

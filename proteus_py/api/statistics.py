"""What the JIT has done in this process."""

import atexit
import contextlib
import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from ..core.config import settings
from ..core.errors import ConfigError, ProteusWarning
from ..dispatch.specializations import Specialization, history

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
class Stats(Counts):
    """A snapshot: the totals, and in `kernels` the same counts by the name of each kernel."""

    kernels: dict[str, Counts]

    def to_dict(self) -> dict[str, Any]:
        return {"version": _FORMAT_VERSION, **asdict(self)}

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


# The launches and hits that each specialization had at the last reset.
_at_reset: dict[Specialization, tuple[int, int]] = {}


def _counts(specialization: Specialization) -> Counts:
    launches, hits = _at_reset.get(specialization, (0, 0))
    origin = None if specialization in _at_reset else specialization.origin
    return Counts(
        launches=specialization.launches - launches,
        compiles=int(origin == "compiled"),
        memory_hits=specialization._memory_hits - hits,
        disk_hits=int(origin == "disk"),
        compile_seconds=specialization.compile_seconds if origin == "compiled" else 0.0,
    )


def stats() -> Stats:
    """Counts since the process started, or since `reset_stats`."""
    by_name: dict[str, list[Counts]] = {}
    for specialization in list(history):
        if (counts := _counts(specialization)) != Counts():
            by_name.setdefault(specialization.name, []).append(counts)
    kernels = {name: Counts(**_total(counts)) for name, counts in by_name.items()}
    return Stats(**_total(list(kernels.values())), kernels=kernels)


def reset_stats() -> None:
    """Starts the counts of `stats` from zero. The caches keep what they hold."""
    _at_reset.update({s: (s.launches, s._memory_hits) for s in list(history)})


def _write_at_exit(process: int) -> None:
    path = None
    with contextlib.suppress(ConfigError):  # a launch has reported it
        path = settings().stats_file
    if path is None or os.getpid() != process:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(stats().to_dict(), indent=2) + "\n")
    except OSError as error:
        warnings.warn(f"cannot write the stats to {path}: {error}", ProteusWarning, stacklevel=1)


atexit.register(_write_at_exit, os.getpid())

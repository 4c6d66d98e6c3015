"""What the JIT has done in this process. What only a reader needs is imported when one asks."""

import atexit
import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

from ..core.config import settings
from ..core.errors import ConfigError
from ..core.version import __version__
from ..dispatch.autotuner import Choice, finish, live_tuners
from ..dispatch.events import Event, constants_line, timeline
from ..dispatch.tallies import REASONS, Tally, records, tallies

if TYPE_CHECKING:
    from .snapshots import Process, SpecializationStats

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Counts:
    launches: int = 0
    compiles: int = 0
    memory_hits: int = 0
    disk_hits: int = 0
    fallbacks: int = 0  #: launches of the generic kernel in place of a specialization
    compile_seconds: float = 0.0


COUNTS = [field.name for field in fields(Counts)]


def _total(counts: Sequence[Counts]) -> dict[str, Any]:
    return {name: sum((getattr(c, name) for c in counts), getattr(Counts, name)) for name in COUNTS}


@dataclass(frozen=True, kw_only=True)
class KernelStats(Counts):
    saved_seconds: float | None = None  #: net of compiling
    fallback_reasons: dict[str, int] = field(default_factory=dict)
    choices: list[Choice] = field(default_factory=list)
    specializations: "list[SpecializationStats]" = field(default_factory=list)


def _plain(kernel: KernelStats) -> dict[str, Any]:
    """Constants become text, as in a native program's stats."""
    choices = [vars(c) | {"constants": constants_line(c.values)} for c in kernel.choices]
    listed = [asdict(each) for each in kernel.specializations]
    return vars(kernel) | {"choices": choices, "specializations": listed}


@dataclass(frozen=True, kw_only=True, repr=False)
class Stats(Counts):
    """A snapshot: the totals, and in `kernels` the same counts by the name of each kernel."""

    saved_seconds: float | None = None  #: net of compiling
    unsettled: int = 0  #: choices that are still being measured
    runtime: str | None = None
    release: str | None = None
    process: "Process | None" = field(default=None, compare=False)
    caches: list[str] = field(default_factory=list)
    record_dir: str | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    kernels: dict[str, KernelStats]
    events: list[Event] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """As the stats file has it."""
        return {
            "version": FORMAT_VERSION,
            **vars(self),
            "process": self.process and asdict(self.process),
            "kernels": {name: _plain(kernel) for name, kernel in self.kernels.items()},
            "events": [event._asdict() for event in self.events],
        }

    def records(self) -> list[dict[str, Any]]:
        """One flat row for each specialization, as `pandas.DataFrame` takes them."""
        from .tables import rows_of

        return rows_of(self)

    def table(self) -> str:
        """Of the specializations."""
        from .tables import as_text, specializations_in

        return as_text(specializations_in(self))

    def explain(self, kernel: object = None) -> str:
        """Why each compile and each fallback came about, for one kernel, or its name, or all."""
        from .explanations import explanation

        return explanation(self, kernel)

    def trace(self) -> dict[str, Any]:
        """The events in Chrome's trace format."""
        from .stats_files import trace_of

        return trace_of(self)

    def __repr__(self) -> str:
        from .tables import as_text, counts_in

        return as_text(counts_in(self))

    def _repr_html_(self) -> str:
        from .tables import as_html, counts_in, specializations_in

        return as_html(counts_in(self)) + as_html(specializations_in(self))


def _counts(tally: Tally) -> tuple[Counts, dict[str, int]]:
    launches, hits, *fallbacks = tally.launch_counts
    counts = Counts(
        launches, tally.compiles, hits, tally.disk_hits, sum(fallbacks), tally.compile_seconds
    )
    return counts, {reason: n for reason, n in zip(REASONS, fallbacks, strict=True) if n}


def _net(saved: float | None, compile_seconds: float) -> float | None:
    return None if saved is None else saved - compile_seconds


def _places() -> dict[str, Any]:
    try:
        now = settings()
    except ConfigError:  # a launch reports it
        return {}
    caches = (*now.cache_layers, now.cache_dir) if now.disk_cache else ()
    return {
        "caches": [str(folder) for folder in caches if folder],
        "record_dir": now.record_dir and str(now.record_dir),
    }


def stats() -> Stats:
    """What has happened since the process started, or since `reset_stats`."""
    from .snapshots import saved_by, specializations, this_process

    choices = {tuner: choice for tuner in live_tuners() if (choice := tuner.choice)}
    listed, kernels = specializations(choices), {}
    for name, tally in list(tallies.items()):
        counts, reasons = _counts(tally)
        if counts != Counts():
            kernels[name] = KernelStats(
                **vars(counts),
                saved_seconds=_net(saved_by(listed.get(name, [])), counts.compile_seconds),
                fallback_reasons=reasons,
                choices=[choice for tuner, choice in choices.items() if tuner.name == name],
                specializations=listed.get(name, []),
            )
    total = _total(list(kernels.values()))
    saved = saved_by([each for kernel in kernels.values() for each in kernel.specializations])
    return Stats(
        **total,
        saved_seconds=_net(saved, total["compile_seconds"]),
        unsettled=sum(not c.settled for kernel in kernels.values() for c in kernel.choices),
        runtime="python",
        release=__version__,
        process=this_process(),
        **_places(),
        dropped={"specializations": records.dropped, "events": timeline.dropped},
        kernels=kernels,
        events=list(timeline.events.copy()),
    )


def reset_stats() -> None:
    """Starts the counts and events of `stats` afresh. The caches keep what they hold."""
    for tally in list(tallies.values()):
        tally.reset()
    records.reset()
    timeline.reset()


def read_stats(path: str | os.PathLike[str]) -> Stats:
    """The stats file of a Python or native program."""
    from .stats_files import read

    return read(path)


def explain(kernel: object = None) -> str:
    """Why each compile and each fallback came about, for one kernel, or its name, or all."""
    return stats().explain(kernel)


class Listening(contextlib.ExitStack):
    """`close()`, or the end of a `with` block, stops the listener."""


def listen(listener: Callable[[Event], object]) -> Listening:
    """Calls `listener` with each event, on the thread where it ends. It must not launch kernels."""
    if not callable(listener):
        raise ConfigError(f"a listener is a function that takes an event, not {listener!r}")
    timeline.listeners[token := object()] = listener
    listening = Listening()
    listening.callback(timeline.listeners.pop, token, None)
    return listening


def _write_at_exit(process: int) -> None:
    with contextlib.suppress(ConfigError):  # a launch has reported it
        if (settings().stats_file or settings().trace_file) and os.getpid() == process:
            from .stats_files import write_files

            finish()
            write_files(stats())


atexit.register(_write_at_exit, os.getpid())

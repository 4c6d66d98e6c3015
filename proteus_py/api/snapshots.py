"""The parts of a `Stats` that go beyond counts. docs/inspection.md explains each field."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..core.candidate import GENERIC
from ..core.config import rank
from ..core.effort import LEVELS
from ..dispatch.autotuner import Autotuner, Choice
from ..dispatch.events import STARTED, now
from ..dispatch.tallies import records


@dataclass(frozen=True)
class Process:
    id: str
    host: str
    pid: int
    rank: int | None
    program: str | None
    started: float
    seconds: float


@dataclass(frozen=True)
class Change:
    kind: str
    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True, kw_only=True)
class SpecializationStats:
    key: str | None
    generic_key: str | None = None
    target: str
    candidate: str
    effort: str
    constants: dict[str, str]
    block: list[int | None]
    grid: list[int | None]
    origin: str
    launches: int
    front_end_seconds: float | None
    compile_seconds: float
    stages: dict[str, float]
    load_seconds: float
    ir_bytes: int | None
    ptx_bytes: int | None
    binary_bytes: int
    calls: int | None
    registers: int | None
    spill_bytes: int | None
    stack_bytes: int | None
    shared_bytes: int | None
    occupancy: float | None
    seconds: float | None = None
    generic_seconds: float | None = None
    saved_seconds: float | None = None
    cause: str | None = None
    nearest_key: str | None = None
    changes: list[Change] = field(default_factory=list)


def _identity() -> str:
    """As runtime/program/stats_files.c has it. A pid alone comes back, as in each container."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as boot, open("/proc/self/stat", "rb") as own:
            ticks = int(own.read().rpartition(b")")[2].split()[19])
            return f"{boot.read(8)}-{os.getpid()}-{ticks}"
    except (OSError, ValueError, IndexError):
        return f"-{os.getpid()}-0"


def this_process() -> Process:
    # At exit the script has lost its __file__.
    script = getattr(getattr(sys.modules.get("__main__"), "__loader__", None), "path", None)
    program = script if isinstance(script, str) else sys.executable or None
    return Process(_identity(), os.uname().nodename, os.getpid(), rank(), program, STARTED, now())


def specializations(choices: Mapping[Autotuner, Choice]) -> dict[str, list[SpecializationStats]]:
    """By kernel. Where several choices have measured one, the newest speaks."""
    measured: dict[str, tuple[float, float]] = {}
    generic_keys: dict[str, str] = {}
    for tuner, choice in choices.items():
        # A quick build only stands in for the full one, and is never timed.
        built = sorted(tuner.specializations, key=lambda each: -LEVELS.index(each.effort))
        keys = {each.candidate: each.key for each in built}
        generic_key, generic = keys.pop(GENERIC, None), choice.seconds.get(GENERIC)
        for name, key in keys.items():
            if generic_key:
                generic_keys[key] = generic_key
            if generic and name in choice.seconds:
                measured[key] = choice.seconds[name], generic
    found: dict[str, list[SpecializationStats]] = {}
    for record in records.kept.copy():
        launches, fields = record.launches, dict(record.fields)
        if fields["origin"] == "memory" and not launches:
            continue
        if times := measured.get(fields["key"]):
            cost = fields["compile_seconds"] if fields["origin"] == "compiled" else 0.0
            fields["seconds"], fields["generic_seconds"] = times
            fields["saved_seconds"] = launches * (times[1] - times[0]) - cost
        fields["changes"] = [Change(**change) for change in fields.get("changes", ())]
        fields["generic_key"] = generic_keys.get(fields["key"])
        found.setdefault(record.name, []).append(SpecializationStats(launches=launches, **fields))
    return found


def saved_by(listed: list[SpecializationStats]) -> float | None:
    """Before the cost of compiling. None if nothing was measured."""
    gains = [
        s.launches * (s.generic_seconds - s.seconds)
        for s in listed
        if s.generic_seconds and s.seconds
    ]
    return sum(gains) if gains else None

"""The counts behind `pj.stats()`. They outlive the code that they count."""

import struct
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ..cache.memory import MemoryCache
from ..core.job import KernelCode
from .events import in_range, now, timeline

if TYPE_CHECKING:
    from ..frontend.entry import Program
    from .specialization import Specialization

# Why generic code runs, as in runtime/engine/ranking.h.
REASONS = (
    *("compiling", "brief", "measuring", "lost", "pinned"),
    *("changing", "failed", "unsuitable", "precompiled"),
)
MOST_RECORDS = 1024  # as in runtime/program/profiles.c


class Tally:
    """Of all kernels of one name."""

    def __init__(self) -> None:
        self._blocks: dict[str, memoryview] = {}  # the views keep them from ever moving
        self.native = self.counts_for("precompiled")  # also for autotuners, which give their own
        self.reset()

    def counts_for(self, reason: str) -> bytearray:
        """For an Entry whose fallbacks have this reason, unless a tuner gives another. It holds
        the reason, the launches, the memory hits and the fallbacks: see runtime/python/run.c."""
        if reason not in self._blocks:
            words = struct.pack("Q", REASONS.index(reason)) + bytes(8 * (2 + len(REASONS)))
            self._blocks.setdefault(reason, memoryview(bytearray(words)))
        block = self._blocks[reason].obj
        assert isinstance(block, bytearray)
        return block

    def reset(self) -> None:
        for block in list(self._blocks.values()):
            block[8:] = bytes(len(block) - 8)
        self.compiles, self.disk_hits, self.compile_seconds = 0, 0, 0.0
        self.unclaimed_seconds = 0.0  # of the front end

    @property
    def launch_counts(self) -> list[int]:
        """The launches, the memory hits, and the fallbacks for each reason."""
        blocks = [block.cast("Q")[1:] for block in list(self._blocks.values())]
        return [sum(counts) for counts in zip(*blocks, strict=True)]

    def add(self, origin: str, seconds: float) -> None:
        if origin == "disk":
            self.disk_hits += 1
        else:
            self.compiles += 1
            self.compile_seconds += seconds


tallies: dict[str, Tally] = {}


def tally_of(name: str) -> Tally:
    return tallies.get(name) or tallies.setdefault(name, Tally())


class Record:
    """Of one specialization. It holds no code, and none of the user's objects."""

    def __init__(self, specialization: "Specialization", fields: dict[str, Any]) -> None:
        self.name, self.fields = specialization.name, fields
        self.live = weakref.ref(specialization)
        self.launches_at_reset = self._launches = 0

    def update(self, specialization: "Specialization") -> None:
        self._launches = specialization.launches
        self.fields["load_seconds"] = specialization.load_seconds

    @property
    def launches(self) -> int:
        if specialization := self.live():
            self.update(specialization)
        return self._launches - self.launches_at_reset


class Records:
    def __init__(self) -> None:
        self.kept: deque[Record] = deque(maxlen=MOST_RECORDS)
        self.dropped = 0

    def add(self, record: Record) -> None:
        is_full = len(self.kept) == self.kept.maxlen
        self.dropped += is_full and self.kept[0].fields["origin"] != "memory"
        self.kept.append(record)

    def reset(self) -> None:
        for record in (alive := [record for record in self.kept.copy() if record.live()]):
            record.launches_at_reset += record.launches
            record.fields |= {"origin": "memory", "front_end_seconds": 0.0}
            record.fields |= {"cause": None, "nearest_key": None, "changes": []}
        self.kept, self.dropped = deque(alive, MOST_RECORDS), 0


records = Records()
_sources: MemoryCache[int, Mapping[str, str]] = MemoryCache(MOST_RECORDS)


def lowered(name: str, types: Mapping[str, object], lower: Callable[[], "Program"]) -> "Program":
    """Runs the front end, and notes its time and what it read."""
    start = now()
    with in_range("front end", name):
        program = lower()
    if program.code.ir:  # or else it is precompiled
        key = hash((name, program.code.ir))
        _sources.get(key, lambda: program.sources)
        _sources.values[key] = program.sources  # the same IR may have come from other sources
        tally_of(name).unclaimed_seconds += now() - start
        listed = ", ".join(f"{path}: {type_}" for path, type_ in types.items())
        timeline.add("front end", name, listed, start=start)
    return program


def sources_of(code: KernelCode) -> Mapping[str, str]:
    return _sources.values.get(hash((code.name, code.ir)), {})

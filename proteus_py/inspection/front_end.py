"""Notes what the front end took and read, for the stats and for the explanation of a compile."""

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from ..cache.memory import MemoryCache
from ..core.job import KernelCode
from .events import in_range, timeline
from .names import users_own

if TYPE_CHECKING:
    from ..frontend.source.program import Program

_sources: MemoryCache[int, Mapping[str, str]] = MemoryCache(1024)


def lowered(name: str, types: Mapping[str, object], lower: Callable[[], "Program"]) -> "Program":
    start = time.monotonic()
    with in_range("front end", name):
        program = lower()
    if program.code.ir:  # or else it is precompiled
        key = hash((name, program.code.ir))
        _sources.get(key, lambda: program.sources)
        _sources.values[key] = program.sources  # the same IR may have come from other sources
        listed = ", ".join(f"{path}: {type_}" for path, type_ in users_own(name, types).items())
        timeline.add("front end", name, listed, start=start)
    return program


def sources_of(code: KernelCode) -> Mapping[str, str]:
    return _sources.values.get(hash((code.name, code.ir)), {})

"""Finds compiled code in memory, then on disk, and otherwise has it compiled."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .. import _runtime
from ..cache.disk import disk_cache
from ..cache.memory import MemoryCache
from ..cache.recording import record
from ..cluster import membership, peers
from ..compiler.pool import compile_in_worker, start_worker
from ..core.config import settings
from ..core.errors import CompileError
from ..core.job import Compiled
from .events import constants_line, in_range, now, timeline
from .specialization import Order, Specialization
from .tallies import records, sources_of, tally_of

# Specializations that the process, and each kernel, remember. Older ones come from disk again.
MOST_KEPT = 1024

_memory: MemoryCache[str, Specialization] = MemoryCache(MOST_KEPT)


def anticipate(target: str) -> None:
    """Starts a worker if no entry can be on disk. A warm start must not pay for one, nor must
    the many ranks that will get their code from another."""
    if _memory.values or settings().interpret or membership.ticket:
        return
    if disk_cache().is_empty():
        with contextlib.suppress(CompileError):  # a compile will say so, if there is one
            start_worker(target)


def _specialization(
    order: Order, compiled: Compiled, origin: str, start: float, why: dict[str, Any]
) -> Specialization:
    specialization = Specialization(order, compiled, origin)
    specialization.load_seconds = now() - start if origin == "disk" else 0.0
    tally = tally_of(specialization.name)
    tally.add(origin, compiled.seconds)
    front_end, tally.unclaimed_seconds = tally.unclaimed_seconds, 0.0
    specialization._record.fields |= why | {"front_end_seconds": front_end}
    records.add(specialization._record)
    return specialization


def _announce(specialization: Specialization, start: float) -> None:
    """With no lock of the caches held, since it runs the user's listeners."""
    fields = specialization._record.fields
    constants = constants_line(fields["constants"])
    text = "; ".join(filter(None, (constants or specialization.candidate, fields.get("cause"))))
    kind = "disk" if specialization.origin == "disk" else "compile"
    timeline.add(kind, specialization.name, text, specialization.key, start)


def find_loaded(order: Order, device: int) -> Specialization | None:
    found = _memory.values.get(order.key)
    return found if found and device in found._loaded.values else None


def find(order: Order) -> Specialization | None:
    """Without compiling."""
    start = now()
    if specialization := _memory.values.get(order.key):
        return specialization
    with in_range("load", order.job.code.name):
        compiled = disk_cache().load(order.key)
    if compiled is None:
        return None
    record(order.job)
    found, is_new = _memory.get(
        order.key, lambda: _specialization(order, compiled, "disk", start, {})
    )
    if is_new:
        _announce(found, start)
    return found


def obtain(
    order: Order, in_background: bool = False, check: Callable[[], None] = lambda: None
) -> tuple[Specialization, bool]:
    """The specialization, and whether it was missing from memory. `check` may refuse a compile."""
    start, job, disk = now(), order.job, disk_cache()
    name, why = job.code.name, dict[str, Any]()

    def compile_() -> Compiled:
        provenance = b""

        def describe() -> None:
            """While the worker is busy, so that no launch waits for it."""
            nonlocal provenance
            from ..cache.history import explained  # which a warm start does not need
            from .traits import traits_of

            if why:  # another worker has taken over
                return
            traits = traits_of(job, order.values, order.candidate, sources_of(job.code))
            why.update(explained(disk, name, order.key, traits))
            provenance = order.provenance().packed()

        check()
        with in_range("compile", name):
            compiled = compile_in_worker(job, in_background, describe)
        return replace(compiled, provenance=provenance)

    def fetch() -> Specialization:
        record(job)
        with in_range("load", name):
            compiled, origin = peers.obtain(
                disk, membership.ticket, order.key, compile_, name, job.target
            )
        return _specialization(order, compiled, origin, start, why)

    with order.noting_failure(start):
        specialization, is_new = _memory.get(order.key, fetch)
    if is_new:
        _announce(specialization, start)
    return specialization, is_new


def forget_all() -> None:
    """Empties the memory cache."""
    _memory.clear()
    _runtime.drop_plans()

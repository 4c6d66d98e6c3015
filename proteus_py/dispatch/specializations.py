"""Finds compiled code in memory, then on disk, and otherwise has it compiled."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .. import _runtime
from ..cache.disk import disk_cache
from ..cache.memory import MemoryCache
from ..cache.recording import record
from ..cluster import membership
from ..core.job import Compiled
from ..inspection.events import in_range, timeline
from ..inspection.front_end import sources_of
from ..worker.client import compile_in_worker
from .specialization import Order, Specialization

# Specializations that the process, and each kernel, remember. Older ones come from disk again.
MOST_KEPT = 1024

_memory: MemoryCache[str, Specialization] = MemoryCache(MOST_KEPT)
_thread = threading.local()


def find_loaded(order: Order, device: int) -> Specialization | None:
    found = _memory.values.get(order.key)
    return found if found and device in found._loaded.values else None


def find(order: Order) -> Specialization | None:
    """Without compiling."""
    start = time.monotonic()
    if specialization := _memory.values.get(order.key):
        return specialization
    with in_range("load", order.job.code.name):
        compiled = disk_cache().load(order.key)
    if compiled is None:
        return None
    record(order.job)
    found, is_new = _memory.get(
        order.key, lambda: Specialization(order, compiled, "disk", start, {})
    )
    if is_new:
        timeline.announce(found._events)
    return found


def obtain(
    order: Order, in_background: bool = False, check: Callable[[], None] = lambda: None
) -> tuple[Specialization, bool]:
    """The specialization, and whether it was missing from memory. `check` may refuse a compile."""
    start, job, disk = time.monotonic(), order.job, disk_cache()
    name, why = job.code.name, dict[str, Any]()

    def compile_() -> Compiled:
        provenance = b""

        def describe() -> None:
            """While the worker is busy, so that no launch waits for it."""
            nonlocal provenance
            from ..cache.history import explained  # which a warm start does not need
            from .traits import traits_of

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
            if ticket := membership.ticket:
                from ..cluster import peers  # few programs are MPI jobs

                compiled, origin = peers.obtain(disk, ticket, order.key, compile_, name, job.target)
            else:
                compiled, origin = disk.obtain(order.key, compile_, name, job.target)
        return Specialization(order, compiled, origin, start, why)

    def fetch_alone() -> tuple[Specialization, bool]:
        """For a signal handler or a finalizer. The call that it has interrupted may hold this key's
        lock and claim, or what their holder waits for."""
        if found := _memory.values.get(order.key):
            return found, False
        record(job)
        origin = "disk" if (compiled := disk.load(order.key)) else "compiled"
        if not compiled:
            disk.check_may_compile(name)
            disk.store(order.key, compiled := compile_(), name, job.target)
        made = _memory.values[order.key] = Specialization(order, compiled, origin, start, why)
        return made, True

    is_nested = getattr(_thread, "is_obtaining", False)
    with order.noting_failure(start):
        try:
            _thread.is_obtaining = True
            specialization, is_new = fetch_alone() if is_nested else _memory.get(order.key, fetch)
        finally:
            _thread.is_obtaining = is_nested
    if is_new:  # listeners run with no lock of the caches held
        timeline.announce(specialization._events)
    return specialization, is_new


def forget_all() -> None:
    """Empties the memory cache."""
    _memory.clear()
    _runtime.drop_plans()

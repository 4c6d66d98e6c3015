"""Asks for the lower effort that a worker names when a build passes its budget.

A note in the disk cache, under the job and the budget, keeps later runs from trying it again.
"""

import hashlib
from dataclasses import replace

from ..cache.disk import disk_cache
from ..core.config import settings
from ..core.effort import with_effort
from ..core.errors import CacheError, CompileError
from ..worker.client import OverBudgetError
from .background import background
from .specialization import Order, Specialization
from .specializations import obtain

_passed: dict[tuple[str | None, str], str] = {}  # the notes of this process, which may have no disk


class _PassedBefore(CompileError):
    pass


def at_effort(order: Order, effort: str) -> Order:
    job = replace(order.job, tuning=with_effort(order.job.tuning, effort))
    return replace(order, job=job, _key="")


def _note_for(order: Order) -> str:
    now = settings()
    about = f"in place of {order.key} {now.compile_timeout} {now.compile_memory_bytes}"
    return hashlib.sha256(about.encode()).hexdigest()


def _noted_effort(order: Order) -> str | None:
    """None if the build is not known to pass the budget, and empty if no effort is left."""
    disk, key = disk_cache(), _note_for(order)
    stored = disk.load_result(key)
    return _passed.get((disk.folder, key), None if stored is None else stored.decode())


def obtain_within_budget(
    order: Order, in_background: bool = False, warning: str = ""
) -> tuple[Specialization, bool]:
    """As `obtain`. A launch with no lower effort left always tries, since it would fail anyway."""

    def refuse_if_noted() -> None:
        if (lower := _noted_effort(order)) or (lower is not None and in_background):
            raise _PassedBefore("it has passed compile_timeout or compile_memory_bytes before")

    try:
        result = obtain(order, in_background, refuse_if_noted)
    except (CacheError, _PassedBefore):  # the former under forbid_compile
        if not (lower := _noted_effort(order)):
            raise
        return obtain_within_budget(at_effort(order, lower), in_background)
    except OverBudgetError as error:
        disk, key, lower = disk_cache(), _note_for(order), error.over_budget.lower_effort
        _passed[disk.folder, key] = lower
        disk.store_result(key, lower.encode())
        if not lower:
            raise
        return obtain_within_budget(
            at_effort(order, lower), in_background, error.over_budget.warning
        )
    if warning:
        background.note_failure(f"the budget of {order.job.code.name}", warning)
        if not in_background:
            background.show_failures()
    return result

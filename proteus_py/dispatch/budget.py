"""A build that passes `compile_timeout` or `compile_memory_bytes` gives way to a lower effort.

A note in the disk cache, under the job and the budget, keeps later runs from trying it again.
runtime/program/budget.c does the same for a native program.
"""

import hashlib
import re
from dataclasses import replace

from ..cache.disk import disk_cache
from ..core.config import settings
from ..core.effort import below, effort_in, with_effort
from ..core.errors import CacheError, CompileError
from .background import background
from .specialization import Order, Specialization
from .specializations import obtain

_PASSED = re.compile(r"than (compile_timeout|compile_memory_bytes), ")

_passed: dict[tuple[str | None, str], str] = {}  # the notes of this process, which may have no disk


class _PassedBefore(CompileError):
    pass


def at_effort(order: Order, effort: str) -> Order:
    job = replace(order.job, tuning=with_effort(order.job.tuning, effort))
    return replace(order, job=job, _key="")


class _Note:
    def __init__(self, order: Order) -> None:
        now, self._disk = settings(), disk_cache()
        about = f"over budget {order.key} {now.compile_timeout!r} {now.compile_memory_bytes}"
        self._key = hashlib.sha256(about.encode()).hexdigest()

    def read(self) -> str:
        """The setting that the build passed, if it did."""
        known = _passed.get((self._disk.folder, self._key))
        return known or (self._disk.load_verdict(self._key) or b"").decode(errors="replace")

    def write(self, setting: str) -> None:
        _passed[self._disk.folder, self._key] = setting
        self._disk.store_verdict(self._key, setting.encode())


def obtain_within_budget(order: Order, in_background: bool = False) -> tuple[Specialization, bool]:
    """As `obtain`. A launch with no lower effort left always tries, since it would fail anyway."""
    lower, name = below(effort_in(order.job.tuning)), order.job.code.name

    def refuse_if_noted() -> None:
        if (lower or in_background) and (setting := _Note(order).read()):
            raise _PassedBefore(f"it has passed {setting} before; raise that to try again")

    try:
        return obtain(order, in_background, refuse_if_noted)
    except (CacheError, _PassedBefore):  # as under forbid_compile
        if not (lower and _Note(order).read()):
            raise
        return obtain_within_budget(at_effort(order, lower), in_background)
    except CompileError as error:
        if passed := _PASSED.search(str(error)):
            _Note(order).write(passed[1])
        if not (passed and lower):
            raise
        setting = passed[1]
    result = obtain_within_budget(at_effort(order, lower), in_background)
    background.note_failure(
        f"the budget of {name}",
        f"{name}: its build passed {setting}, so it is built with effort "
        f"'{result[0].effort}', which may run slower; raise that setting to have the full build",
    )
    if not in_background:
        background.show_failures()
    return result

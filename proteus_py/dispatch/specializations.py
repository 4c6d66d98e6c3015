"""Finds compiled code in memory, then on disk, and otherwise has it compiled."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _runtime
from ..cache.disk import disk_cache
from ..cache.memory import MemoryCache
from ..cache.recording import record
from ..cluster import membership, peers
from ..compiler.pool import compile_in_worker, start_worker
from ..compiler.targets import CPU
from ..core.config import settings
from ..core.effort import effort_in
from ..core.errors import CompileError, ConfigError, ProteusError
from ..core.job import Compiled, Job
from ..frontend.sources import constant_text
from .background import background
from .events import in_range, now, timeline
from .tallies import Record, records, sources_of, tally_of

if TYPE_CHECKING:
    from ..core.provenance import Provenance
    from ..texts.comparison import Diff
    from ..texts.stages import Texts

# Specializations that the process, and each kernel, remember. Older ones come from disk again.
MOST_KEPT = 1024

_serials = itertools.count()


@dataclass(eq=False)
class Order:
    """A job, and what a user is told of it."""

    job: Job
    constants: dict[str, Any]
    candidate: str
    generic: Job | None = None  # unless it is the job itself
    _key: str = ""

    @property
    def key(self) -> str:
        self._key = self._key or self.job.key()
        return self._key

    def provenance(self) -> "Provenance":
        from ..core.provenance import Provenance  # which a warm start does not need

        generic = (self.generic.facts, self.generic.shape) if self.generic else None
        return Provenance(self.job, generic, _line(constants_as_text(self.constants)))


def constants_as_text(constants: dict[str, Any]) -> dict[str, str]:
    """Unlike `str`, this runs no method of the user's, and reads no whole table."""
    return {
        name: f"<{value.nbytes} bytes>" if isinstance(value, np.ndarray) else constant_text(value)
        for name, value in constants.items()
    }


def _line(texts: dict[str, str]) -> str:
    return ", ".join(f"{name}={text}" for name, text in texts.items())


class Specialization:
    """One kernel, compiled for one target and one set of constants."""

    def __init__(self, order: Order, compiled: Compiled, origin: str) -> None:
        job = order.job
        self.name = job.code.name
        self.key = order.key
        self.target = job.target
        self.constants = order.constants
        self.candidate = order.candidate  #: such as "generic", "folded" or "registers=128"
        self.effort = effort_in(job.tuning)  #: "high", "medium" or "low"
        self.block = job.shape.block  #: None unless it is folded
        self.grid = job.shape.grid  #: None along each axis that is not folded
        self.origin = origin  #: "compiled" or "disk"
        self.ir = compiled.ir  #: optimized
        self.ptx = compiled.ptx
        self.binary = compiled.binary
        self.registers = compiled.registers
        self.spill_bytes = compiled.spill_bytes
        self.shared_bytes = compiled.shared_bytes
        self.stack_bytes = compiled.stack_bytes
        self.calls = compiled.calls  #: that are left in the optimized IR
        self.occupancy = compiled.occupancy
        self.compile_seconds = compiled.seconds
        self.stages = dict(compiled.stages)  #: the seconds of each
        self.load_seconds = 0.0  #: to compute the key, read the disk and load the code
        self._order, self._code, self._compiled = order, job.code, compiled
        self._serial = next(_serials)
        self._loaded: MemoryCache[int, _runtime.Executable] = MemoryCache()
        self._record = Record(self, self._figures())

    def _figures(self) -> dict[str, Any]:
        same = "key target candidate effort origin compile_seconds calls registers spill_bytes"
        return {name: getattr(self, name) for name in same.split()} | {
            "constants": constants_as_text(self.constants),
            "block": list(self.block or [None] * 3),
            "grid": list(self.grid),
            "stages": dict(self.stages),
            "ir_bytes": len(self.ir) or None,
            "ptx_bytes": len(self.ptx) if self.ptx else None,
            "binary_bytes": len(self.binary),
            "stack_bytes": self.stack_bytes,
            "shared_bytes": None if self.target == CPU else self.shared_bytes,
            "occupancy": self.occupancy,
        }

    def __del__(self) -> None:
        if hasattr(self, "_record"):
            self._record.update(self)

    @property
    def launches(self) -> int:
        return sum(executable.launches for executable in list(self._loaded.values.values()))

    def _texts(self) -> "Texts":
        from ..texts.stages import Texts

        return Texts(self.name, self.target, self._compiled, self._order.provenance())

    def text(self, stage: str | None = None, *, generic: bool = False) -> str:
        """Of "unoptimized", "ir", "ptx", "sass" or "assembly"; by default PTX, or else IR."""
        return (self._texts().generic() if generic else self._texts()).text(stage)

    def diff(self, stage: str | None = None, *, against: "Specialization | None" = None) -> "Diff":
        """How one stage's text differs from the generic kernel's, or from another's."""
        if against is None:
            return self._texts().diff(stage)
        if not isinstance(against, Specialization):
            raise ConfigError(f"`against` must be a Specialization, not {against!r}")
        return self._texts().diff(stage, against._texts())

    def _load(self, device: int) -> _runtime.Executable:
        code, compiled = self._code, self._compiled
        if self.target == CPU:
            sizes = (compiled.shared_bytes, code.stack_bytes)
            return _runtime.load_cpu(
                self.binary, code.symbol, code.blockwise, compiled.brief, *sizes
            )
        sizes = (code.parameter_bytes, compiled.extra_shared_bytes)
        return _runtime.load_cuda(self.binary, code.symbol, device, *sizes)

    def _executable(self, device: int) -> _runtime.Executable:
        start = now()
        with _noting_failure(self._order, start):
            executable, is_new = self._loaded.get(device, lambda: self._load(device))
        if is_new:
            self.load_seconds += now() - start
        return executable

    def __repr__(self) -> str:
        return f"<Specialization of {self.name} for {self.target}: {self.constants}>"


_memory: MemoryCache[str, Specialization] = MemoryCache(MOST_KEPT)


def anticipate(target: str) -> None:
    """Starts a worker if no entry can be on disk. A warm start must not pay for one, nor must
    the many ranks that will get their code from another."""
    if _memory.values or settings().interpret or membership.ticket:
        return
    if disk_cache().is_empty():
        with contextlib.suppress(CompileError):  # a compile will say so, if there is one
            start_worker(target)


@contextlib.contextmanager
def _noting_failure(order: Order, start: float) -> Iterator[None]:
    try:
        yield
    except ProteusError as error:
        if not background._is_closed:  # the end of a program cuts its compiles short
            timeline.add("failure", order.job.code.name, str(error), order.key, start)
        raise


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
    constants = _line(fields["constants"])
    text = "; ".join(filter(None, (constants or specialization.candidate, fields.get("cause"))))
    kind = "disk" if specialization.origin == "disk" else "compile"
    timeline.add(kind, specialization.name, text, specialization.key, start)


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
    name, why = job.code.name, {}

    def compile_() -> Compiled:
        from ..cache.history import History  # which a warm start does not need
        from .traits import traits_of

        check()
        traits = traits_of(job, order.constants, order.candidate, sources_of(job.code))
        with History(disk, name).adding(order.key, traits) as found, in_range("compile", name):
            why.update(found)
            return order.provenance().added_to(compile_in_worker(job, in_background))

    def fetch() -> Specialization:
        record(job)
        with in_range("load", name):
            compiled, origin = peers.obtain(
                disk, membership.ticket, order.key, compile_, name, job.target
            )
        return _specialization(order, compiled, origin, start, why)

    with _noting_failure(order, start):
        specialization, is_new = _memory.get(order.key, fetch)
    if is_new:
        _announce(specialization, start)
    return specialization, is_new


def forget_all() -> None:
    """Empties the memory cache."""
    _memory.clear()
    _runtime.drop_plans()

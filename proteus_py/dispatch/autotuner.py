"""Python's host for the autotuner of runtime/engine/autotuner/autotuner.h, under `jit="auto"`.

The engine decides what to build, load and run, and when. It calls the methods here to have it done.
"""

import contextlib
import enum
import functools
import hashlib
import json
import os
import time
import weakref
from typing import TYPE_CHECKING, Literal

from .. import _runtime
from ..cache.disk import disk_cache
from ..cache.memory import MemoryCache
from ..cache.recording import record
from ..core import at_exit
from ..core.candidate import FOLDED, GENERIC
from ..core.config import settings
from ..core.errors import CompileError, LaunchError, ProteusError
from ..inspection.choices import Choice
from ..inspection.counters import constants_line
from ..inspection.events import timeline
from ..worker.client import stop_workers
from .background import background
from .budget import at_effort, obtain_within_budget
from .candidates import Candidates
from .entries import entry_for, generic_at_hand, may_overlap, most_threads
from .specialization import GpuBusyError, Specialization
from .specializations import MOST_KEPT, find
from .watcher import Admission

if TYPE_CHECKING:
    from .upgrade import Upgrade

_QUICK_INDEX = 24  # as in runtime/engine/autotuner/autotuner.h
_FIRST = (GENERIC, FOLDED)  # the candidates that every search begins with
_FEW_WORKERS = 2  # with no more, a second compile would slow the one that a launch waits for
_PAUSE_SECONDS = 0.03
_STORING_SECONDS = 0.25
_STARTED = time.monotonic()

# What the engine is told of a build: its seconds, its registers, the largest block that it takes,
# whether it has loops, its code, whether it spills, its instructions and hints, whether it needs a
# check, and whether it can have one. False says that it failed.
_Summary = tuple[float, int, int, bool, bytes, bool, int, int, bool, bool] | Literal[False]


class _Need(enum.IntEnum):
    """A pj_need of runtime/engine/autotuner/autotuner.h."""

    IF_CACHED, OPTIONAL, QUICKLY, NOW, LAST_RESORT = range(5)


class Autotuner(_runtime.Autotuner):
    def __init__(
        self, candidates: Candidates, device: int, admission: Admission, tunes: bool
    ) -> None:
        job = candidates.folded.job
        self.name = job.code.name
        self.specializations: list[Specialization] = []
        self._candidates, self._device, self._tunes = candidates, device, tunes
        self._built: dict[int, tuple[str, Specialization]] = {}
        self._upgrades: list[Upgrade] = []
        self._disk, model = disk_cache(), _runtime.machine_model(device)
        model += b" %d" % _runtime.size_class(candidates.blocks)
        about = (_runtime.RESULT_FORMAT.encode(), candidates.folded.key.encode(), model)
        self._key = hashlib.sha256(b"\n".join(about)).hexdigest()
        super().__init__(
            admission=admission,
            device=device,
            block=job.shape.block or (0, 0, 0),
            blocks=candidates.blocks,
            has_constants=candidates.has_constants,
            has_integers=candidates.has_integers,
            has_floats=candidates.has_floats,
            has_tables=candidates.has_tables,
            is_thorough=tunes,
            quick_effort=candidates.quick_effort,
            has_spare_workers=settings().compile_threads > _FEW_WORKERS,
        )
        record(job)  # another run may want either, though this one is too short to build it
        record(candidates.generic.job)

    def prepare(self, stream: int) -> None:
        """Returns once some code can run."""
        _live[self] = None
        self._prepare(stream)

    def _keep(self, index: int, name: str, built: Specialization) -> _Summary:
        self._built[index] = name, built
        if built not in self.specializations:
            self.specializations.append(built)
        compiled, found = built._compiled, built._compiled.behaviour
        threads = 0 if any(compiled.geometry.only_for) else most_threads(built.registers)
        return (
            *(built.compile_seconds, built.registers or 0, threads, compiled.has_loops),
            *(built.binary, bool(built.spill_bytes), found.instructions, found.hints),
            *(found.needs_check, not found.obstacle),
        )

    def _fail(self, name: str, need: int, error: Exception) -> Literal[False]:
        if need == _Need.LAST_RESORT:
            raise error
        if need != _Need.QUICKLY:
            text = f"{self.name}: cannot build the candidate `{name}`, so other code runs: {error}"
            background.note_failure(self.name, text)
        return False

    def _build(self, index: int, name: str, need: int) -> _Summary | None:
        order = self._candidates.order(name)
        if need == _Need.IF_CACHED:
            found = find(order)
            return self._keep(index, name, found) if found else None
        if need == _Need.OPTIONAL:
            return None if self._submit(index, name) else False
        if need == _Need.QUICKLY:
            index, order = _QUICK_INDEX, at_effort(order, self._candidates.quick_effort)
        try:
            return self._keep(index, name, obtain_within_budget(order)[0])
        except (CompileError, LaunchError) as error:
            return self._fail(name, need, error)

    def _submit(self, index: int, name: str) -> bool:
        if name == FOLDED and not self._reopenings:  # a settled key needed only its winner
            self._disk.check_may_compile(self.name)
        if settings().forbid_compile:
            return False
        build, is_first = functools.partial(self._build_in_background, index, name), name in _FIRST
        if list(self._built) != [_QUICK_INDEX]:
            return background.submit(build, is_first)
        from .upgrade import Upgrade  # which only a huge kernel needs

        self._upgrades.append(upgrade := Upgrade(self._candidates.order(name)))
        return background.submit(functools.partial(upgrade.run, build), is_first)

    def _build_in_background(self, index: int, name: str) -> None:
        # A value that changes with every launch shows within a moment, and is not worth a compile.
        if self._is_eager and not self._tunes and name in _FIRST:
            is_wanted = background.pause(_PAUSE_SECONDS) and (name == GENERIC or self in _live)
            if not is_wanted:
                return
        try:
            built = obtain_within_budget(self._candidates.order(name), in_background=True)[0]
        except Exception as error:
            self._deliver(index, self._fail(name, _Need.OPTIONAL, error))
        else:
            self._deliver(index, self._keep(index, name, built))

    def _wait_for_builds(self) -> None:
        background.wait(None)

    def _load(self, index: int, need: int, stream: int) -> _runtime.Entry | Literal[False] | None:
        candidates, (name, built) = self._candidates, self._built[index]
        can_wait = may_overlap(candidates.folded.job, stream) and (
            need == _Need.OPTIONAL
            or (need == _Need.NOW and generic_at_hand(candidates, self._device))
        )
        try:
            return entry_for(candidates, name, built, self._device, stream if can_wait else 0)
        except GpuBusyError:
            return None
        except LaunchError as error:
            return self._fail(name, need, error)

    def _show_failures(self) -> None:
        background.show_failures()

    def _read_result(self) -> bytes | None:
        with contextlib.suppress(ProteusError):  # it is only measured again
            return self._disk.load_result(self._key)
        return None

    def _write_result(self, result: bytes) -> None:
        with contextlib.suppress(ProteusError):
            self._disk.store_result(self._key, result)

    def _note_settled(self, winner: str, reason: str) -> None:
        constants = constants_line(self._candidates.folded.values)
        timeline.add("settled", self.name, f"{winner}{constants and ' for ' + constants}: {reason}")

    def retire(self) -> None:
        """Its constants will not be asked for again, so it would never settle."""
        _live.pop(self, None)

    @property
    def choice(self) -> Choice | None:
        if self not in _live:
            return None
        folded = self._candidates.folded
        return Choice(folded.constants, values=folded.values, **json.loads(self._ranking()))


_live: weakref.WeakKeyDictionary[Autotuner, None] = weakref.WeakKeyDictionary()
tuners: MemoryCache[tuple[str, int, bool], Autotuner] = MemoryCache(MOST_KEPT)


def live_tuners() -> list[Autotuner]:
    """Those that are still in use, oldest first. Other threads may add more meanwhile."""
    return [tuner for each in _live.keyrefs() if (tuner := each()) is not None]


def _store_results() -> None:
    for tuner in live_tuners():
        tuner._conclude()


def forget_tuners() -> None:
    _store_results()
    tuners.clear()
    for tuner in live_tuners():
        tuner.retire()


@functools.cache
def finish() -> None:
    """At exit. Compiles get a moment to end, and what has ended is stored."""
    lifetime = time.monotonic() - _STARTED
    background.drop_deferred()
    background.wait(max((tuner._grace(lifetime) for tuner in live_tuners()), default=0))
    for upgrade in (each for tuner in live_tuners() for each in tuner._upgrades):
        with contextlib.suppress(ProteusError):  # it is only tried again
            upgrade.note_exit()
    background.close()
    stop_workers()
    background.wait(_STORING_SECONDS)
    _store_results()
    with contextlib.suppress(Warning):
        background.show_failures()


def _after_fork() -> None:
    """A child has neither the threads that compile nor the GPU's events."""
    for tuner in live_tuners():
        tuner._upgrades.clear()
        tuner._abandon()


at_exit.register(finish)
os.register_at_fork(after_in_child=_after_fork)

"""The candidates for one set of constants on one device, under `jit="auto"`.

runtime/engine decides what to build and what to run. This module fetches the code, and keeps
the verdict for the next run.
"""

import atexit
import contextlib
import functools
import hashlib
import json
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from .. import _runtime
from ..cache.disk import disk_cache
from ..cache.memory import MemoryCache
from ..cache.recording import record
from ..compiler.pool import stop_workers
from ..compiler.targets import CPU
from ..core.candidate import FOLDED, GENERIC
from ..core.config import settings
from ..core.effort import LOW, MEDIUM
from ..core.errors import CompileError, LaunchError, ProteusError
from .background import background
from .budget import at_effort, obtain_within_budget
from .candidates import Candidates
from .entries import MOST_THREADS, entry_for, generic_at_hand, may_overlap, most_threads
from .events import constants_line, note_settled
from .specialization import GpuBusyError, Specialization
from .specializations import MOST_KEPT, find

if TYPE_CHECKING:
    from .upgrade import Upgrade

_GENERIC_INDEX, _FOLDED_INDEX = 0, 1  # as in runtime/engine/search.h
_FEW_WORKERS = 2  # with no more, a second compile would slow the one that a launch waits for
_PAUSE_SECONDS = 0.03
_STORING_SECONDS = 0.25
_STARTED = time.monotonic()

# How a kernel's watcher lets a key in. The early ones are compiled before any time is measured.
Admission = Literal["first", "eager", "new", "no room"]


@dataclass(frozen=True)
class Choice:
    """How the candidates for one set of constants stand."""

    constants: dict[str, Any]
    settled: bool  #: nothing is timed any more
    winner: str  #: so far
    seconds: dict[str, float]  #: of one launch, for each candidate that has been measured
    outcomes: dict[str, str] = field(default_factory=dict)  #: such as "slower", for each candidate
    reason: str = ""  #: why the winner runs
    values: dict[str, str] = field(default_factory=dict)  #: the text of each constant


class Autotuner(_runtime.Autotuner):
    def __init__(
        self, candidates: Candidates, device: int, admission: Admission, tunes: bool
    ) -> None:
        job = candidates.folded.job
        self.name = job.code.name
        self.specializations: list[Specialization] = []
        self._candidates, self._device, self._tunes = candidates, device, tunes
        self._disk, self._lock = disk_cache(), threading.RLock()
        model = _runtime.machine_model(device)
        about = (_runtime.VERDICT_FORMAT.encode(), candidates.folded.key.encode(), model)
        self._key = hashlib.sha256(b"\n".join(about)).hexdigest()
        stored = self._disk.load_verdict(self._key) or b""
        x, y, z = job.shape.block if job.shape.block and job.target != CPU else (0, 0, 0)
        self._threads, self._generic_threads = x * y * z, MOST_THREADS
        is_at_hand = not stored and find(candidates.folded) is not None
        self._starts_quickly, self._has_stand_in = candidates.starts_quickly and not tunes, False
        # A loop may queue all its launches on a GPU before a compile ends or a time can be read.
        # So until more is known, constants are taken to help, and the first ones are waited for.
        # Of a huge kernel they are likely to leave less to build, on any target.
        self._trusts = candidates.has_constants and (job.target != CPU or self._starts_quickly)
        leads = is_at_hand or (self._trusts and admission == "first" and not stored)
        is_eager = admission != "new" and candidates.has_constants and not is_at_hand
        is_eager &= not (leads and self._starts_quickly)  # the generic kernel would take its worker
        super().__init__(
            candidates.has_integers,
            candidates.has_floats,
            is_eager,
            tunes,
            self._threads,
            stored,
            candidates.has_tables,
        )
        if leads:
            self._trust_fold()
        self._wished: dict[int, str] = {}  # and not yet under way
        self._under_way: dict[int, str] = {}
        self._finished: deque[tuple[int, Specialization | None]] = deque()
        self._pending: dict[int, tuple[str, Specialization]] = {}  # until the GPU is idle
        self._stream = 0  # of the launch being served, if loads are to wait for an idle GPU
        self._ready: set[int] = set()
        self._upgrades: list[Upgrade] = []
        self._is_new, self._is_eager = True, is_eager and not tunes
        record(job)  # another run may want either, though this one is too short to build it
        record(candidates.generic.job)

    def _enter(self, index: int, name: str, specialization: Specialization) -> None:
        stream = self._stream
        if stream and not (self._can_run or generic_at_hand(self._candidates, self._device)):
            stream = 0
        try:
            entry = entry_for(self._candidates, name, specialization, self._device, stream)
        except GpuBusyError:
            self._pending[index], self._has_pending_loads = (name, specialization), True
            return
        seconds, registers = specialization.compile_seconds, specialization.registers or 0
        loops = specialization._compiled.has_loops
        self._built(index, entry, seconds, registers, loops, specialization.binary)
        if name == FOLDED and self._trusts:
            self._trust_fold()
        self._ready.add(index)
        self._list(specialization)

    def _enter_if_it_fits(self, index: int, name: str, specialization: Specialization) -> None:
        """Registers limit a block's size. Code for a folded block keeps within that limit, which
        the generic kernel may not. Other code has to take any block that the generic one does."""
        most = most_threads(specialization.registers)
        if name == GENERIC:
            self._generic_threads = most
        is_known = self._threads or _GENERIC_INDEX in self._ready
        if is_known and most < (self._threads or self._generic_threads):
            self._exclude(index)
        else:
            self._enter(index, name, specialization)

    def _list(self, specialization: Specialization) -> None:
        if specialization not in self.specializations:
            self.specializations.append(specialization)

    def _note_failure(self, name: str, error: Exception) -> None:
        background.note_failure(
            self.name,
            f"{self.name}: cannot build the candidate `{name}`, so other code runs: {error}",
        )

    def _try_to_enter(self, index: int, name: str, specialization: Specialization | None) -> None:
        try:
            if specialization:
                self._enter_if_it_fits(index, name, specialization)
        except LaunchError as error:
            if name == GENERIC and not self._can_run:
                raise
            self._note_failure(name, error)
        if index not in self._pending:
            self._failed(index)  # unless it has been built

    def _enter_if_found(self, index: int, name: str) -> bool:
        if found := find(self._candidates.order(name)):
            self._try_to_enter(index, name, found)
        return found is not None

    def _obtain(self, name: str, in_background: bool = False) -> Specialization:
        return obtain_within_budget(self._candidates.order(name), in_background)[0]

    def _build(self, index: int, name: str) -> None:
        """Runs in the background. Code is loaded by the next launch, which is in its context."""
        # A storm shows within a moment, and its first values are then not worth a compile.
        if self._is_eager and index <= _FOLDED_INDEX:
            is_wanted = background.pause(_PAUSE_SECONDS) and (name == GENERIC or self in _live)
            if not is_wanted:
                return
        built = None
        try:
            self._list(built := self._obtain(name, in_background=True))
        except Exception as error:
            self._note_failure(name, error)
        self._finished.append((index, built))
        self._wake()

    def _enter_what_is_at_hand(self) -> None:
        pending, self._pending, self._has_pending_loads = self._pending, {}, False
        for index, (name, specialization) in pending.items():
            self._try_to_enter(index, name, specialization)
        while self._finished:
            index, built = self._finished.popleft()
            self._try_to_enter(index, self._under_way.pop(index), built)
        self._wished.update(self._take_wishes())
        for index, name in list(self._wished.items()):
            if self._enter_if_found(index, name):
                del self._wished[index]
        # Code that is there need not be repaid, such as a fold that ended after the last launch.
        for index, name in (_FOLDED_INDEX, FOLDED), (_GENERIC_INDEX, GENERIC):
            is_asked = index in self._ready or index in self._wished or index in self._under_way
            is_of_use = not self._has_met(index) or (name == GENERIC and not self._ready)
            if self._is_new and is_of_use and not is_asked:
                self._enter_if_found(index, name)
        self._is_new = False

    def _start_quickly(self, name: str) -> None:
        """A quick build runs, untimed, until a full one is ready. Whatever keeps it from running is
        left for the full build to meet."""
        order = self._candidates.order(name)
        effort = LOW if order.job.target == CPU else MEDIUM  # the lowest may cripple a GPU's code
        with contextlib.suppress(CompileError, LaunchError):
            quick = obtain_within_budget(at_effort(order, effort))[0]
            if most_threads(quick.registers) >= (self._threads or MOST_THREADS):
                self._stand_in(entry_for(self._candidates, name, quick, self._device))
                self._has_stand_in = True
                self._list(quick)
        self._starts_quickly = False  # but not after Ctrl-C

    def _task_for(self, index: int, name: str) -> Callable[[], None]:
        build = functools.partial(self._build, index, name)
        if self._ready or not self._has_stand_in:
            return build
        from .upgrade import Upgrade  # which only a huge kernel needs

        self._upgrades.append(upgrade := Upgrade(self._candidates.order(name)))
        return functools.partial(upgrade.run, build)

    def _wait_for_best(self) -> None:
        """A failure with nothing to fall back on is the user's to see, and is tried again."""
        self._wished.update(self._take_wishes())
        index = self._best
        name = self._wished.get(index) or self._under_way.get(index)
        if not name or index in self._pending:
            self._enter(_GENERIC_INDEX, GENERIC, self._obtain(GENERIC))
            return
        if self._starts_quickly:
            self._start_quickly(name)
            return
        try:
            self._enter_if_it_fits(index, name, self._obtain(name))
        except (CompileError, LaunchError) as error:
            if name == GENERIC or self._generic_threads < self._threads:
                raise
            self._note_failure(name, error)
            self._failed(index)
        self._wished.pop(index, None)

    def _start_compiles(self, but: int | None = None) -> None:
        for index, name in list(self._wished.items()):
            if index == but:
                continue
            if name == FOLDED:
                self._disk.check_may_compile(self.name)
            if not settings().forbid_compile and background.submit(
                self._task_for(index, name), index <= _FOLDED_INDEX
            ):
                self._under_way[index] = name
            del self._wished[index]

    def _attend(self, stream: int) -> None:
        """The native side calls this when it wishes for code, or a compile has ended."""
        with self._lock:
            try:
                self._stream = stream if may_overlap(self._candidates.folded.job, stream) else 0
                self._enter_what_is_at_hand()
                if not self._ready and settings().compile_threads > _FEW_WORKERS:
                    self._start_compiles(but=self._best)
                while not self._can_run:
                    self._wait_for_best()
                self._start_compiles()
                if self._tunes and self._under_way:
                    background.wait(None)
            except BaseException:
                self._wake()
                raise
        background.show_failures()

    @property
    def _can_run(self) -> bool:
        return bool(self._ready) or self._has_stand_in

    def prepare(self, stream: int) -> None:
        _live.add(self)
        while not self._can_run:
            self._attend(stream)

    def _store(self) -> None:
        with contextlib.suppress(ProteusError):  # it is only measured again
            if verdict := self._result_over(self._disk.load_verdict(self._key) or b""):
                self._disk.store_verdict(self._key, verdict)

    def _settle(self) -> None:
        """The native side calls this once, when the choice has been made."""
        self._store()
        standings, values = json.loads(self._standings(False)), self._candidates.folded.values
        note_settled(self.name, constants_line(values), standings["winner"], standings["reason"])

    def _leave_to_parent(self) -> None:
        """A forked child has neither the threads that compile nor the GPU's events."""
        self._lock = threading.RLock()
        self._wished |= self._under_way
        self._under_way.clear()
        self._finished.clear()
        self._upgrades.clear()
        self._abandon_samples()
        if self._wished:
            self._wake()

    def retire(self) -> None:
        """Its constants will not be asked for again, so it would never settle."""
        _live.discard(self)

    @property
    def choice(self) -> Choice | None:
        if self not in _live:
            return None
        folded = self._candidates.folded
        return Choice(folded.constants, values=folded.values, **json.loads(self._standings(True)))


class _Live:
    """The tuners that are still in use, oldest first."""

    def __init__(self) -> None:
        self._members: weakref.WeakValueDictionary[int, Autotuner] = weakref.WeakValueDictionary()

    def add(self, tuner: Autotuner) -> None:
        self._members[id(tuner)] = tuner

    def discard(self, tuner: Autotuner) -> None:
        self._members.pop(id(tuner), None)

    def __contains__(self, tuner: Autotuner) -> bool:
        return id(tuner) in self._members

    def all(self) -> list[Autotuner]:
        return [tuner for each in self._members.valuerefs() if (tuner := each()) is not None]


_live = _Live()
live_tuners = _live.all
tuners: MemoryCache[tuple[str, int, bool], Autotuner] = MemoryCache(MOST_KEPT)


def store_verdicts() -> None:
    for tuner in _live.all():
        if tuner._conclude():
            tuner._store()


def forget_tuners() -> None:
    store_verdicts()
    tuners.clear()
    for tuner in _live.all():
        tuner.retire()


@functools.cache
def finish() -> None:
    """At exit. Compiles get a moment to end, and what has ended is stored."""
    lifetime = time.monotonic() - _STARTED
    background.drop_deferred()
    background.wait(max((tuner._grace(lifetime) for tuner in _live.all()), default=0))
    for upgrade in (each for tuner in _live.all() for each in tuner._upgrades):
        with contextlib.suppress(ProteusError):  # it is only tried again
            upgrade.note_exit()
    background.close()
    stop_workers()
    background.wait(_STORING_SECONDS)
    store_verdicts()
    with contextlib.suppress(Warning):
        background.show_failures()


def _after_fork() -> None:
    for tuner in _live.all():
        tuner._leave_to_parent()


atexit.register(finish)
os.register_at_fork(after_in_child=_after_fork)

"""What is asked of the compiler, and the specialization that comes of it."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgpack

from .. import _runtime
from ..cache.memory import MemoryCache
from ..compiler.targets import CPU
from ..core.config import settings
from ..core.effort import effort_in
from ..core.errors import ConfigError, ProteusError
from ..core.job import Compiled, Job, cuda_kernel_in
from ..core.packing import pack
from ..frontend.captures.fingerprints import constant_text
from ..inspection.counters import constants_line, counters_of, encoded_constants
from ..inspection.events import timeline
from ..inspection.names import users_own
from .background import background

if TYPE_CHECKING:
    from ..core.provenance import Provenance
    from ..inspection.comparison import Diff
    from ..inspection.stages import Texts

_serials = itertools.count()

# Asking whether a GPU is idle ends any capture that a library has begun on it. So that is asked
# only of the GPUs that have been given code which can wait for a kernel, or signal one.
_SIGNALS = ("atom.", "\tred.", "membar.", "fence.", ".volatile", ".release", ".relaxed")
_signalled: set[int] = set()


class GpuBusyError(Exception):
    """Code cannot be loaded now without the risk of a deadlock. runtime/devices/idle.h says why."""


@dataclass(eq=False)
class Order:
    """A job, and what a user is told of it."""

    job: Job
    constants: dict[str, Any]
    candidate: str
    generic: Job | None = None  # unless it is the job itself
    _key: str = ""
    _values: dict[str, str] | None = None

    @property
    def key(self) -> str:
        self._key = self._key or self.job.key()
        return self._key

    @property
    def values(self) -> dict[str, str]:
        """The text of each constant."""
        if self._values is None:
            shown = users_own(self.job.code.name, self.constants)
            self._values = {name: constant_text(value) for name, value in shown.items()}
        return dict(self._values)

    def provenance(self) -> "Provenance":
        from ..core.provenance import Provenance  # which a warm start does not need

        generic = (self.generic.facts, self.generic.shape) if self.generic else None
        return Provenance(self.job, generic, constants_line(self.values))

    @contextlib.contextmanager
    def noting_failure(self, start: float) -> Iterator[None]:
        try:
            yield
        except ProteusError as error:
            if not background._is_closed:  # the end of a program cuts its compiles short
                timeline.add("failure", self.job.code.name, str(error), self.key, start)
            raise


class Specialization:
    """One kernel, compiled for one target and one set of constants."""

    def __init__(
        self, order: Order, compiled: Compiled, origin: str, start: float, why: dict[str, Any]
    ) -> None:
        """`start` is when the search for it began, and `why` explains a compile."""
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
        self._order, self._code, self._compiled = order, job.code, compiled
        self._serial = next(_serials)
        self._loaded: MemoryCache[int, _runtime.Executable] = MemoryCache()
        self._counters, self._events = counters_of(self.name).add_profile(
            *(pack(compiled), self.key, msgpack.packb(why, unicode_errors="replace")),
            *(origin == "disk", start, compiled.seconds, self.target, self.candidate, self.effort),
            encoded_constants(order.values),
            self.block or (0, 0, 0),
            [size or 0 for size in self.grid],
        )

    @property
    def launches(self) -> int:
        return self._counters.launches()

    @property
    def load_seconds(self) -> float:
        """To compute the key, read the disk and load the code."""
        return self._counters.load_seconds()

    def _texts(self) -> "Texts":
        from ..inspection.stages import Texts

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

    def _load(self, device: int, stream: int) -> _runtime.Executable:
        code, compiled = self._code, self._compiled
        if self.target == CPU:
            sizes = (compiled.shared_bytes, max(code.stack_bytes, compiled.stack_bytes or 0))
            return _runtime.load_cpu(
                self.binary, code.symbol, code.blockwise, compiled.brief, *sizes
            )
        launch = (code.parameter_bytes, tuple(vars(compiled.geometry).values()))
        if compiled.may_wait or any(word in (compiled.ptx or "") for word in _SIGNALS):
            _signalled.add(device)
        stream = stream if device in _signalled else 0
        given = (self.binary, code.symbol, device, *launch, None, compiled.may_wait, stream)
        is_copied = compiled.comparer or settings().jit == "tune"
        comparer = compiled.comparer if is_copied and not compiled.behaviour.obstacle else None
        if (loaded := _runtime.load_cuda(*given, comparer)) is None:
            raise GpuBusyError
        if (kernel := cuda_kernel_in(code)) and kernel.variables:
            from ..devices.variables import bind

            bind(kernel, loaded.module, device)
        return loaded

    def _executable(self, device: int, stream: int = 0) -> _runtime.Executable:
        """Given the stream of a launch that can do without it, it may raise GpuBusyError."""
        start = time.monotonic()
        with self._order.noting_failure(start):
            executable, is_new = self._loaded.get(device, lambda: self._load(device, stream))
        if is_new:
            self._counters.loaded(start)
        return executable

    def __repr__(self) -> str:
        return f"<Specialization of {self.name} for {self.target}: {self.constants}>"

"""Loads candidates, and keeps the generic kernel at hand for kernels that wait for others."""

import contextlib
import functools
import math

from .. import _runtime
from ..compiler.targets import CPU
from ..core.abi import MOST_BLOCK_THREADS
from ..core.candidate import FOLDED, GENERIC
from ..core.effort import AUTO
from ..core.errors import ProteusError
from ..core.job import Compiled, Job
from ..devices import driver
from .budget import obtain_within_budget
from .candidates import Candidates, copy_tables
from .specialization import Specialization
from .specializations import find, find_loaded

_FENCES = ("fence seq_cst", 'fence syncscope("device")')


def most_threads(registers: int | None) -> int:
    """In a block. Each of four schedulers has 512 registers for a lane, in lots of 8."""
    return min(MOST_BLOCK_THREADS, 4 * 32 * (512 // (-(-(registers or 1) // 8) * 8)))


def may_overlap(job: Job, stream: int) -> bool:
    """Whether a running kernel may be waiting for this launch, or for a later one. That takes a
    stream of its own, or shows in a fence."""
    if job.target == CPU:
        return False
    return stream != driver.LEGACY_STREAM or any(fence in job.code.ir for fence in _FENCES)


def _stand_in_on_gpu(compiled: Compiled) -> str | None:
    return GENERIC if compiled.may_wait else FOLDED if any(compiled.geometry.only_for) else None


def stand_in_for(job: Job, compiled: Compiled) -> str | None:
    """The candidate for the launches that this code cannot serve, if there may be any. A launch may
    have another grid than the code was built for, or one that has to stay resident, and a call of C
    another rounding mode."""
    if job.target != CPU:
        return _stand_in_on_gpu(compiled)
    loaded = (builds[0] for builds in job.code.linked if not isinstance(builds, str))
    return GENERIC if any(each.uses_floats for each in loaded) else None


def entry_for(
    candidates: Candidates, name: str, specialization: Specialization, device: int, stream: int = 0
) -> _runtime.Entry:
    """`stream` is as for Specialization._executable."""
    is_fresh = not specialization.launches
    executable = specialization._executable(device, stream)
    patches, copies = copy_tables(candidates.tables_to_copy(name), device)
    stand_in = _stand_in_on_gpu(specialization._compiled) or GENERIC
    if stream and stand_in == FOLDED and (plain := find(candidates.folded)):
        plain._executable(device, stream)  # when it is needed, the GPU may never be idle
    return _runtime.Entry(
        executable=executable,
        fresh=is_fresh,
        patches=patches,
        keep=copies,
        counters=specialization._counters,
        fallback=candidates.is_fallback(name),
        find_stand_in=None
        if name == GENERIC
        else functools.partial(named_entry, candidates, stand_in, device),
    )


def named_entry(candidates: Candidates, name: str, device: int) -> _runtime.Entry:
    return entry_for(candidates, name, obtain_within_budget(candidates.order(name))[0], device)


def preload_generic(candidates: Candidates, device: int) -> None:
    """A kernel's first launch may wait for the GPU, as in any CUDA program. No later one must, so
    the first also loads the code that serves any constants."""
    if candidates.quick_effort == AUTO:
        with contextlib.suppress(ProteusError):  # the fold may still work
            obtain_within_budget(candidates.generic)[0]._executable(device)


def generic_at_hand(candidates: Candidates, device: int) -> Specialization | None:
    """If it is loaded, and can take the launch's block."""
    generic = find_loaded(candidates.generic, device)
    threads = math.prod(candidates.folded.job.shape.block or (MOST_BLOCK_THREADS,))
    return generic if generic and most_threads(generic.registers) >= threads else None

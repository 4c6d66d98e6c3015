"""Compiles what was recorded, into a cache that the same programs will hit. It needs no GPU."""

import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import _runtime
from ..compiler.targets import CPU, best_for, check_gpus
from ..compiler.toolchain import toolchain
from ..core.config import settings
from ..core.errors import CacheError, ConfigError, ProteusError, ProteusWarning
from ..core.job import AnyJob
from ..core.native import NativeCode
from ..core.packing import unpack
from ..core.version import __version__
from ..worker.client import compile_in_worker
from .disk import DiskCache
from .folder import Trust
from .native_keys import job_digest, stored_key
from .recording import RecordedJob, files_in, read_recorded
from .upkeep import make_readable

_Path = str | os.PathLike[str]

_NO_CAP = 1 << 62
_FAILURES_SHOWN = 10
_OTHER_RELEASE = (
    "some Python kernels were recorded by release {}, and this one may ask for other code; "
    "record them again if it does"
)
_OTHER_PROCESSOR = (
    "some CPU code was recorded on another kind of processor, and is compiled for this one; "
    "warm on a node of the kind that is to run it"
)


@dataclass(frozen=True)
class Warmed:
    """Counts of specializations, each for one target."""

    compiled: int
    present: int  #: the cache had them already


def _build_for(recorded: RecordedJob, target: str) -> bytes:
    """The one that CUDA would run."""
    builds: dict[Any, bytes] = {unpack(build, NativeCode): build for build in recorded.builds}
    if target == recorded.job.target:
        return builds[recorded.job.code]
    by_architecture = {code.architecture: build for code, build in builds.items()}
    if (best := best_for(by_architecture, target)) is None:
        name = recorded.job.code.name
        raise CacheError(f"the program has no build of {name} that {target} can run")
    return by_architecture[best]


def _asked_on(target: str, recorded: RecordedJob, disk: DiskCache) -> tuple[str, AnyJob]:
    """The key and the job that a run of the program there would ask for."""
    job = replace(recorded.job, target=target)
    if not recorded.builds:
        job = replace(job, toolchain=toolchain(target))
        return job.key(), job
    code = unpack(build := _build_for(recorded, target), NativeCode)
    grid = tuple(
        n if read else None for n, read in zip(job.shape.grid, code.reads_grid, strict=True)
    )
    job = replace(job, code=code, shape=replace(job.shape, grid=grid))
    processor = _runtime.processor() if target == CPU else b""
    digest = job_digest(job, build, recorded.release, processor)
    return stored_key(disk, digest, target, sys.executable, recorded.release), job


class _Plan:
    """For each recorded job and target, the job that a run there would ask for."""

    def __init__(self, disk: DiskCache, gpus: Sequence[str]) -> None:
        # A device is never named with the "a" of architecture-specific code.
        self._disk, self._gpus = disk, [gpu.removesuffix("a") for gpu in gpus]
        self.work: dict[str, AnyJob] = {}
        self.notes: set[str] = set()
        self.failures: list[ProteusError] = []

    @contextlib.contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except ProteusError as error:
            self.failures.append(error)
        except (AttributeError, LookupError, TypeError, ValueError):
            self.failures.append(CacheError(f"{path} holds a job that this release cannot read"))

    def add(self, path: Path) -> None:
        with self._reading(path):
            recorded = read_recorded(path)
            own = recorded.job.target
            if recorded.release != __version__ and not recorded.builds:
                self.notes.add(_OTHER_RELEASE.format(recorded.release))
            if own == CPU and recorded.processor != _runtime.processor():
                self.notes.add(_OTHER_PROCESSOR)
            for target in [CPU] if own == CPU else dict.fromkeys([own, *self._gpus]):
                with self._reading(path):
                    self.work.update([_asked_on(target, recorded, self._disk)])


def _fill(disk: DiskCache, key: str, job: AnyJob) -> bool:
    """Whether it was compiled now."""
    origin = disk.obtain(key, lambda: compile_in_worker(job), job.code.name, job.target)[1]
    if origin == "compiled" and disk.load(key) is None:
        raise CacheError(f"it cannot be stored in {disk.folder}")
    return origin == "compiled"


def _paths(what: str, given: Any) -> list[Path]:
    paths = list(given) if isinstance(given, list | tuple) else [given]
    for path in paths:
        if not isinstance(path, str | os.PathLike) or not str(path) or "\0" in str(path):
            raise ConfigError(f"warm: `{what}` must be a path, not {path!r}")
    return [Path(os.path.expanduser(os.fsdecode(path))).absolute() for path in paths]


def _destination(folder: _Path | None) -> DiskCache:
    """It has no layers, so that the result stands alone, and it may compile."""
    now = settings()
    trust = Trust(now.cache_trusted_uids, now.cache_shared)
    if folder is not None:
        return DiskCache(_paths("folder", [folder])[0], _NO_CAP, trust=trust)
    if now.cache_dir is None:
        raise CacheError("there is no cache folder to warm, since HOME is not set; name one")
    return DiskCache(now.cache_dir, now.cache_max_bytes, trust=trust)


def warm(
    recordings: _Path | Sequence[_Path],
    folder: _Path | None = None,
    *,
    arch: str | Iterable[str] = (),
    progress: Callable[[int, int], None] | None = None,
) -> Warmed:
    """Compiles what runs have recorded. A failure is raised once the rest is done.

    recordings: one or more folders that `record_dir` named.
    folder: to make a layer of, which all users can read; by default the cache is filled.
    arch: GPUs to compile for, besides those recorded, such as ["sm_80", "sm_90"].
    progress: is called with how many are done, and of how many.
    """
    if isinstance(arch, str) or not isinstance(arch, Iterable):
        arch = str(arch).split(",")
    disk = _destination(folder)
    new_parents = [path for path in Path(disk.folder or "").parents if not os.path.lexists(path)]
    plan = _Plan(disk, check_gpus(arch))
    for path in [file for each in _paths("recordings", recordings) for file in files_in(each)]:
        plan.add(path)
    for note in sorted(plan.notes):
        warnings.warn(note, ProteusWarning, stacklevel=2)
    failures = plan.failures
    outcomes, pool = list[bool](), ThreadPoolExecutor(settings().compile_threads)
    try:
        futures = {pool.submit(_fill, disk, key, job): job for key, job in plan.work.items()}
        for done, future in enumerate(as_completed(futures), 1):
            try:
                outcomes.append(future.result())
            except ProteusError as error:
                job = futures[future]
                failures.append(type(error)(f"{job.code.name} for {job.target}: {error}"))
            if progress:
                progress(done, len(futures))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if folder is not None and outcomes:
        make_readable(disk.folder)
        for parent in new_parents:  # they were made private, which would hide the layer
            with contextlib.suppress(OSError):
                parent.chmod(parent.stat().st_mode | 0o555)
    if reasons := list(dict.fromkeys(map(str, failures))):
        summary = f"the cache is warm for {len(outcomes)}, but {len(failures)} failed:"
        raise type(failures[0])("\n".join([summary, *reasons[:_FAILURES_SHOWN]]))
    return Warmed(sum(outcomes), len(outcomes) - sum(outcomes))

"""Starts a worker before the first compile is asked for, if one is all but certain to be.

A warm start must not pay for a worker, nor must the many processes of a job that will get their
code from one of them.
"""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Iterable

from .. import _runtime
from ..cache.disk import DiskCache, disk_cache
from ..cache.entries import LOWERING
from ..cluster import membership
from ..compiler.targets import CPU
from ..compiler.toolchain import PACKAGE
from ..core import config
from ..core.errors import CompileError, ConfigError
from ..frontend.source.routine import Routine
from ..worker.client import start_worker

_ANY_NVIDIA_GPU = "sm_90"  # a worker loads the same for each
_INSTALLED = {"site-packages", "dist-packages"}

_is_unclaimed = False  # a worker was started for a definition, and nothing has been launched
_has_launched = _is_forked = False


def _compiles_itself(now: config.Settings) -> bool:
    return not (now.interpret or now.forbid_compile or membership.ticket)


def _must_compile(now: config.Settings) -> bool:
    if not _compiles_itself(now):
        return False
    return not now.disk_cache or DiskCache(now.cache_dir, 0, now.cache_layers).is_empty()


def _may_guess() -> bool:
    """Whether a worker that turns out not to be needed does no harm. A frozen application is its
    own `sys.executable`, so it would start itself again and again."""
    is_one_of_many = _runtime.rank() > 0 or any("multiprocessing" in word for word in sys.orig_argv)
    is_frozen = getattr(sys, "frozen", False)
    return not (is_one_of_many or is_frozen or _is_forked) and len(os.sched_getaffinity(0)) > 1


def _start(target: str, finds_tools: bool = False) -> None:
    with contextlib.suppress(CompileError):  # a compile will say so, if there is one
        start_worker(target, finds_tools)


@functools.cache
def _at_first_definition() -> None:
    global _is_unclaimed
    if _has_launched or not _may_guess():
        return
    with contextlib.suppress(ConfigError):  # the first launch will say so
        if _is_unclaimed := _must_compile(config.foreseen_settings()):
            _start(_ANY_NVIDIA_GPU if os.path.exists("/dev/nvidiactl") else CPU, finds_tools=True)


def at_definition(routine: Routine) -> None:
    """The worker loads while the program sets up. A library's kernels may never be launched."""
    file = routine.function.__code__.co_filename
    is_of_library = file.startswith(PACKAGE + os.sep) or not _INSTALLED.isdisjoint(
        file.split(os.sep)
    )
    if routine.is_kernel and not is_of_library:
        _at_first_definition()


def at_launch(target: str) -> None:
    """The worker loads while the first kernel is lowered."""
    global _is_unclaimed, _has_launched
    if not _has_launched and _must_compile(config.settings()):
        _start(target)
    _is_unclaimed, _has_launched = False, True


def at_lowering(routine: Routine, types: Iterable[object], target: str) -> None:
    """The worker loads while a kernel that the cache has never met is lowered. A note in the cache
    knows it by what no comment or move of its file changes. Layers are made to hold all that a
    program needs."""
    disk, code = disk_cache(), routine.function.__code__
    if not (_compiles_itself(config.settings()) and disk.is_for_compiling) or disk.layers:
        return
    name = routine.function.__name__
    known_by = name, code.co_code, code.co_names, *map(str, types), target
    if not disk.read(key := hashlib.sha256(ascii(known_by).encode()).hexdigest(), LOWERING):
        if _may_guess():
            _start(target)
        disk.write(key, LOWERING, {"is_met": True}, name)


def at_new_settings() -> None:
    if _is_unclaimed and not _must_compile(config.settings()):
        _dismiss()


def _dismiss() -> None:
    global _is_unclaimed
    if _is_unclaimed:
        _is_unclaimed = False
        _runtime.stop_workers(False)


def _leave_to_parent() -> None:
    global _has_launched, _is_forked
    _has_launched = _is_forked = True


# A program that leaves its launches to its children may wait until it has no child left.
os.register_at_fork(before=_dismiss, after_in_child=_leave_to_parent)

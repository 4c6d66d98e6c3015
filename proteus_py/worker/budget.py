"""Keeps a compile to `compile_timeout` and `compile_memory_bytes`, and says what to try instead."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

from ..core.effort import HIGH, LOW, MEDIUM, effort_in
from .protocol import OverBudget, Reply, Request, name_of

_CHECK_SECONDS = 0.05
_BELOW = {HIGH: MEDIUM, MEDIUM: LOW}


def _resident_bytes() -> int:
    try:
        with open("/proc/self/statm") as pages:
            return int(pages.read().split()[1]) * os.sysconf("SC_PAGESIZE")
    except OSError:
        return 0


def _reply(request: Request, setting: str, limit: str) -> Reply:
    name = name_of(request.job)
    lower = _BELOW.get(effort_in(getattr(request.job, "tuning", "")), "")
    warning = (
        f"{name}: its build passed {setting}, so it is built with effort '{lower}', "
        "which may run slower; raise that setting to have the full build"
    )
    error = f"the compiler took more than {setting}, {limit}, on {name}"
    return Reply(error=error, over_budget=OverBudget(lower, warning))


@contextlib.contextmanager
def within_budget(request: Request, give_up: Callable[[Reply], NoReturn]) -> Iterator[None]:
    """Nothing can interrupt LLVM, so `give_up` has to end the process."""
    deadline = time.monotonic() + request.compile_timeout
    done, deciding = threading.Event(), threading.Lock()

    def check() -> None:
        with deciding:  # or the request could get two replies
            if done.is_set():
                return
            if _resident_bytes() > request.compile_memory_bytes:
                give_up(_reply(request, "compile_memory_bytes", f"{request.compile_memory_bytes}"))
            if time.monotonic() > deadline:
                give_up(_reply(request, "compile_timeout", f"{request.compile_timeout:g} s"))

    def watch() -> None:
        while not done.wait(_CHECK_SECONDS):
            check()

    check()
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
        check()  # so that the outcome does not depend on when the watch has looked
    finally:
        with deciding:
            done.set()

"""The compile worker: a process that answers requests on its standard input until that closes.

Its start is on the clock of the first launch, so the order of its imports matters.
"""

import contextlib
import gc
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..core.errors import CompileError
from .backends.nvptx.jitlink import start_linker

if TYPE_CHECKING:
    from ..core.job import AnyJob, Compiled

_CHECK_SECONDS = 0.05


def _end_with_program() -> None:
    """Ends the worker when its input closes, even in the middle of a compile."""
    watch = select.poll()
    watch.register(0, select.POLLHUP | select.POLLRDHUP)
    watch.poll()
    os._exit(0)


def _resident_bytes() -> int:
    try:
        with open("/proc/self/statm", "rb") as sizes:
            return int(sizes.read().split()[1]) * os.sysconf("SC_PAGESIZE")
    except OSError:
        return 0


@contextlib.contextmanager
def _limited(seconds: float, memory_bytes: float) -> Iterator[None]:
    """Nothing can interrupt LLVM, so a compile that passes a limit ends the process."""
    deadline, done = time.monotonic() + seconds, threading.Event()

    def check() -> None:
        if _resident_bytes() > memory_bytes:
            os.write(2, f"it took more than compile_memory_bytes, {memory_bytes}".encode())
            os._exit(1)
        if time.monotonic() > deadline:
            os.write(2, f"it took longer than compile_timeout, {seconds:g} s".encode())
            os._exit(1)

    def watch() -> None:
        while not done.wait(_CHECK_SECONDS):
            check()

    check()
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def compile_here(
    job: "AnyJob",
    linker_path: str,
    libdevice: str,
    seconds: float | None = None,
    memory_bytes: int | None = None,
) -> "Compiled":
    try:
        from .pipeline import compile_job
    except (ImportError, OSError) as error:
        from .toolchain import NEEDS_LLVM

        raise CompileError(f"{NEEDS_LLVM} ({str(error).splitlines()[0]})") from None

    with _limited(seconds or float("inf"), memory_bytes or float("inf")):
        return compile_job(job, linker_path, libdevice)


def serve(answer: Callable[[Any], object], linker_path: str, libdevice: str) -> None:
    """The paths are those of the first request, and are empty if that is for the CPU."""
    requests, replies = os.fdopen(0, "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    os.dup2(2, 1)  # whatever a library prints must stay out of the replies
    sys.setswitchinterval(1e-4)  # the linker's thread needs the GIL often, and only briefly
    threading.Thread(target=_end_with_program, daemon=True).start()
    if linker_path:
        start_linker(linker_path, libdevice)
    with contextlib.suppress(ImportError, OSError):  # the first reply will say so
        from . import pipeline  # noqa: F401 (LLVM loads while the first request is on its way)
    from ..core import job  # noqa: F401 (so that a request can be unpacked even without LLVM)
    from .protocol import receive, send

    gc.freeze()
    gc.enable()
    try:
        while True:
            send(replies, answer(receive(requests)))
    except (EOFError, ConnectionError):
        os._exit(0)


def _answer(request: tuple[Any, ...]) -> "tuple[Compiled | None, str | None]":
    try:
        return compile_here(*request), None
    except CompileError as error:
        return None, str(error)


def main(linker_path: str, libdevice: str) -> None:
    """Serves a Python program. `proteus_py/serve.py` serves a native one."""
    serve(_answer, linker_path, libdevice)

"""Hands a Python program's jobs to workers, through runtime/engine/workers.c."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, cast

from .. import _runtime
from ..compiler.toolchain import llvmlite_package, worker_tools
from ..core import at_exit
from ..core.config import settings
from ..core.errors import CompileError
from ..core.job import AnyJob, Compiled, Job, cuda_kernel_in
from ..core.link_input import with_origins
from ..core.packing import pack, unpack

if TYPE_CHECKING:
    from ..core.cuda_kernel import CudaSurvey
    from .protocol import OverBudget

# An editable install has the extension module in another folder than the source.
_START = """
import gc, sys
gc.disable()
sys.path[:] = sys.argv[5:]
import proteus_py
proteus_py.__path__.append(sys.argv[4])
from proteus_py.worker.server import main
main(*sys.argv[1:4])
"""
_POLL_SECONDS = 0.002


class OverBudgetError(CompileError):
    over_budget: "OverBudget"


def _search_path() -> list[str]:
    """The standard library, and where the worker's packages are. The user's folders stay out,
    since a file there may shadow a module."""
    packages = [sys.modules["proteus_py"], llvmlite_package(), sys.modules["msgpack"]]
    standard = os.path.dirname(os.__file__)
    return [
        *(entry for entry in map(str, sys.path) if entry.startswith(standard)),
        *(str(Path(str(package.__file__)).parents[1]) for package in packages),
        *(entry for entry in map(str, sys.path) if os.path.isdir(f"{entry}/nvidia")),
    ]


def _command(target: str, finds_tools: bool = False) -> tuple[bytes, ...]:
    tools = ("", "") if finds_tools else worker_tools(target)
    arguments = target, *tools, os.path.dirname(_runtime.__file__), *_search_path()
    return tuple(map(os.fsencode, (sys.executable or "", "-S", "-c", _START, *arguments)))


def start_worker(target: str, finds_tools: bool = False) -> None:
    """Lets a worker load while its first job is still being written. One that `finds_tools` leaves
    this process free to choose its own later."""
    _runtime.start_worker(_command(target, finds_tools))


def compile_in_worker(
    job: "AnyJob | CudaSurvey",
    in_background: bool = False,
    meanwhile: Callable[[], None] | None = None,
) -> Compiled:
    """`meanwhile` is called once, while the worker is busy."""
    from .protocol import VERSION, Reply, Request, name_of  # which a warm start does not need

    if isinstance(job, Job) and cuda_kernel_in(job.code):
        from .cuda_builds import with_ptx

        job = with_ptx(cast("Job", job), lambda build: compile_in_worker(build, in_background))
    budget = settings().compile_timeout, settings().compile_memory_bytes
    request = pack(Request(VERSION, job, *budget, worker_tools(job.target)))
    subject = f" on {name_of(job)}".encode()
    answer = _runtime.ask_worker(_command(job.target), request, subject, in_background, meanwhile)
    reply = unpack(answer, Reply)
    if reply.compiled:
        return reply.compiled
    if reply.over_budget:
        error = OverBudgetError(reply.error)
        error.over_budget = reply.over_budget
        raise error
    raise CompileError(with_origins(str(reply.error)))


def wait_for_workers(timeout: float | None) -> bool:
    start = time.monotonic()
    while _runtime.busy_workers():
        if timeout is not None and time.monotonic() >= start + timeout:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def stop_workers() -> None:
    """The background gets no worker after this. A launch in a later exit handler does."""
    _runtime.stop_workers(True)


at_exit.register(stop_workers)

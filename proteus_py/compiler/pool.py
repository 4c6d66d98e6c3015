"""Hands jobs to worker processes. llvmlite has one global lock, and an error in LLVM ends its
process, so none of it runs in the user's."""

import atexit
import contextlib
import os
import select
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from .. import _runtime
from ..core.config import settings
from ..core.descriptors import Descriptor, DescriptorLost, above_standard_streams, memory_file
from ..core.errors import CompileError
from ..core.job import AnyJob, Compiled, Job
from ..core.link_input import with_origins
from .protocol import receive, send
from .toolchain import llvmlite_package, worker_tools

if TYPE_CHECKING:
    from ..core.cuda_kernel import CudaSurvey

Request: TypeAlias = "AnyJob | CudaSurvey"

# llvmlite leaks a little in each optimization, so a worker does not serve for ever.
_JOBS_PER_WORKER = 500

# An editable install has the extension module in another folder than the source.
_START = """
import gc, sys
gc.disable()
sys.path[:] = sys.argv[4:]
import proteus_py
proteus_py.__path__.append(sys.argv[3])
from proteus_py.compiler.worker import main
main(*sys.argv[1:3])
"""


def _search_path() -> list[str]:
    """The extension module's folder, then the standard library and where the worker's packages
    are. The user's folders stay out, since a file there may shadow a module."""
    packages = [sys.modules["proteus_py"], llvmlite_package(), sys.modules["msgpack"]]
    standard = os.path.dirname(os.__file__)
    return [
        os.path.dirname(_runtime.__file__),
        *(entry for entry in map(str, sys.path) if entry.startswith(standard)),
        *(str(Path(str(package.__file__)).parents[1]) for package in packages),
        *(entry for entry in map(str, sys.path) if os.path.isdir(f"{entry}/nvidia/cu13")),
    ]


def _pipe() -> list[Descriptor]:
    return [Descriptor(above_standard_streams(end)) for end in os.pipe()]


class _Pipes:
    """A worker's two pipes, with a deadline: one that hangs cannot keep to its own."""

    def __init__(self, requests: Descriptor, replies: Descriptor, seconds: float) -> None:
        self._requests, self._replies = requests, replies
        self._deadline = time.monotonic() + seconds

    def write(self, data: memoryview) -> int:
        self._requests.wait(select.POLLOUT, self._deadline)
        return os.write(int(self._requests), data)

    def read(self, size: int) -> bytes:
        self._replies.wait(select.POLLIN, self._deadline)
        return os.read(int(self._replies), size)


class _Worker:
    def __init__(self, target: str) -> None:
        import subprocess  # which a warm start never needs

        self.jobs = 0
        self.is_in_background = False  # no launch waits for its job
        self.was_displaced = False
        command = [sys.executable or "", "-S", "-c", _START, *worker_tools(target), *_search_path()]
        try:
            with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
                self._errors = ours.enter_context(memory_file(b"proteus-worker"))
                stdin, self._requests = _pipe()
                theirs.push(stdin)
                ours.push(self._requests)
                self._replies, stdout = _pipe()
                theirs.push(stdout)
                ours.push(self._replies)
                os.set_blocking(int(self._requests), False)
                self._process = subprocess.Popen(
                    command,
                    stdin=int(stdin),
                    stdout=int(stdout),
                    stderr=int(self._errors),
                    start_new_session=True,  # Ctrl-C is for the program, which stops the worker
                )
                ours.pop_all()
        except OSError as error:
            raise CompileError(f"cannot start a compile worker: {error}") from error

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def is_reachable(self) -> bool:
        return all(each.is_ours() for each in (self._requests, self._replies, self._errors))

    def was_killed(self) -> bool:
        import signal

        return self._process.returncode in (-signal.SIGKILL, -signal.SIGTERM)

    def ask(
        self, job: Request, meanwhile: Callable[[], None] | None
    ) -> tuple[Compiled | None, str | None]:
        self.jobs += 1
        name = (
            job.code.name if isinstance(job, Job) else getattr(job, "name", "a program's function")
        )
        seconds, memory_bytes = settings().compile_timeout, settings().compile_memory_bytes
        pipes = _Pipes(self._requests, self._replies, seconds)
        try:
            send(pipes, (job, *worker_tools(job.target), None, memory_bytes))
            if meanwhile:
                meanwhile()
            compiled, error = receive(pipes)
        except TimeoutError:
            raise CompileError(
                f"the compiler took longer than compile_timeout, {seconds:g} s, on {name}"
            ) from None
        except (EOFError, BrokenPipeError, DescriptorLost):
            if not self.is_reachable():
                self.end()
                return None, f"the program closed the compiler's pipes while it compiled {name}"
            status = self._process.wait()
            start = max(os.fstat(int(self._errors)).st_size - 2000, 0)
            said = os.pread(int(self._errors), 2000, start).decode(errors="replace").strip()
            return None, f"the compiler ended with status {status} on {name}: {said}"
        return compiled, error

    def close(self) -> None:
        for descriptor in (self._requests, self._replies, self._errors):
            descriptor.close()

    def end(self) -> None:
        """Its pipes stay open, since another thread may be reading them."""
        self._process.kill()
        self._process.wait()

    def stop(self) -> None:
        self.end()
        self.close()


class _Pool:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._workers: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._waiting_launches = 0
        self._has_stopped = False

    def _has_room(self) -> bool:
        return bool(self._idle) or len(self._workers) < settings().compile_threads

    def _make_room(self) -> bool:
        """A launch never queues behind the background, whose job is done again later."""
        busy = [worker for worker in self._workers if worker.is_in_background]
        if not self._has_room() and busy and not any(worker.was_displaced for worker in busy):
            busy[-1].was_displaced = True
            busy[-1].end()
        return self._has_room()

    def _take(self, target: str, in_background: bool = False) -> _Worker:
        with self._changed:
            if in_background:
                self._changed.wait_for(
                    lambda: self._has_stopped or (self._has_room() and not self._waiting_launches)
                )
                if self._has_stopped:
                    raise CompileError("the program is ending")
            else:
                self._waiting_launches += 1
                try:
                    self._changed.wait_for(self._make_room)
                finally:
                    self._waiting_launches -= 1
                    self._changed.notify_all()
            while self._idle:
                if (worker := self._idle.pop()).is_alive() and worker.is_reachable():
                    break
                self._retire(worker)
            else:
                self._workers.append(worker := _Worker(target))
            worker.is_in_background = in_background
            return worker

    def _retire(self, worker: _Worker) -> None:
        worker.stop()
        self._workers.remove(worker)

    def start(self, target: str) -> None:
        """Lets a worker load while its first job is still being written."""
        with self._changed:
            if not self._workers:
                self._idle.append(self._take(target))

    def compile(
        self,
        job: Request,
        in_background: bool = False,
        meanwhile: Callable[[], None] | None = None,
        retries: int = 1,
    ) -> Compiled:
        """`meanwhile` is called while the worker is busy, and again if another has to take over."""
        worker, compiled, error = self._take(job.target, in_background), None, None
        try:
            compiled, error = worker.ask(job, meanwhile)
            killed = not compiled and (worker.was_killed() or not worker.is_reachable())
        finally:
            with self._changed:
                worker.is_in_background = False
                if (compiled or error) and worker.is_alive() and worker.jobs < _JOBS_PER_WORKER:
                    self._idle.append(worker)
                else:
                    self._retire(worker)
                self._changed.notify_all()
        if compiled:
            return compiled
        if worker.was_displaced:
            return self.compile(job, in_background, meanwhile, retries)
        if killed and retries:  # from outside, so the job is probably not to blame
            return self.compile(job, in_background, meanwhile, retries - 1)
        raise CompileError(with_origins(str(error)))

    def wait(self, timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: len(self._idle) == len(self._workers), timeout)

    def stop(self) -> None:
        """The background gets no worker after this. A launch in a later exit handler does."""
        with self._changed:
            self._has_stopped = True
            for worker in list(self._workers):
                worker.was_displaced = worker.is_in_background
                worker.end()
            while self._idle:
                self._retire(self._idle.pop())
            self._changed.notify_all()

    def leave_to_parent(self) -> None:
        for worker in self._workers:
            worker.close()
            worker.is_alive()  # finds that it is no child of ours, so that nothing waits for it
        self._changed, self._workers, self._idle = threading.Condition(), [], []
        self._waiting_launches = 0


_pool = _Pool()
atexit.register(_pool.stop)
os.register_at_fork(after_in_child=_pool.leave_to_parent)
start_worker = _pool.start
compile_in_worker = _pool.compile
wait_for_workers = _pool.wait
stop_workers = _pool.stop

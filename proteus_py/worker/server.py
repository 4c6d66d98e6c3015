"""The worker's entry point: it answers requests on its standard input until that closes.

Its start is on the clock of the first launch, so the order of its imports matters.
"""

import contextlib
import gc
import os
import select
import sys
import threading
from typing import TYPE_CHECKING, BinaryIO, NoReturn

from ..core.cuda_release import follow_linker
from ..core.errors import CompileError, ProteusError

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from ..core.job import Compiled
    from ..core.module import ModuleText
    from .protocol import Reply, Request

_OTHER_RELEASE = (
    "this release of proteus-py cannot read the program's request; "
    "build the program again with its proteus-cc"
)

_MOMENT_SECONDS = 0.01
_LONGEST_UNUSED_SECONDS = 60  # of a worker that was started for a compile that never came


def read_message(channel: BinaryIO) -> bytes:
    """Empty if the other side has gone."""
    size = int.from_bytes(channel.read(8), "little")
    return data if len(data := channel.read(size)) == size else b""


def write_message(channel: BinaryIO, data: bytes) -> None:
    channel.write(len(data).to_bytes(8, "little") + data)
    channel.flush()


def _end_with_program() -> None:
    """Ends the worker when its input closes, even in the middle of a compile."""
    watch = select.poll()
    watch.register(0, select.POLLHUP | select.POLLRDHUP)
    watch.poll()
    os._exit(0)


def _has_request(seconds: float) -> bool:
    return bool(select.select([0], [], [], seconds)[0])


def _tools_for(target: str) -> tuple[str, str]:
    from ..compiler.toolchain import worker_tools  # a Python program has found them already

    return worker_tools(target)


def _load_compiler(target: str, tools: list[str]) -> None:
    """While the first request is on its way. Its reply will tell of any failure."""
    with contextlib.suppress(CompileError, ImportError, OSError):
        linker, libraries = tools if any(tools) else _tools_for(target)
        if linker:
            from ..compiler.backends.nvptx.jitlink import start_linker

            start_linker(linker, libraries)
        from .warm_up import warm_up  # and with it the pipeline

        if not _has_request(_MOMENT_SECONDS):
            warm_up(target, linker, libraries)


def _is_module(job: object) -> "TypeIs[ModuleText]":
    return type(job).__name__ == "ModuleText"  # few programs import that class


class Server:
    def __init__(self, replies: BinaryIO) -> None:
        self._replies = replies

    def _send(self, reply: "Reply") -> None:
        from ..core.packing import pack

        with contextlib.suppress(ConnectionError):  # the next read ends the worker
            write_message(self._replies, pack(reply))

    def _give_up(self, reply: "Reply") -> NoReturn:
        self._send(reply)
        os._exit(1)

    def compile(self, request: "Request") -> "Compiled":
        from .budget import within_budget

        tools = request.tools or _tools_for(request.job.target)
        if tools[0]:
            follow_linker(tools[0])
        try:
            from ..compiler.pipeline import compile_job
        except (ImportError, OSError) as error:
            from ..compiler.toolchain import NEEDS_LLVM

            raise CompileError(f"{NEEDS_LLVM} ({str(error).splitlines()[0]})") from None
        with within_budget(request, self._give_up):
            if _is_module(request.job):
                from ..loading.modules.building import built_module

                return built_module(request.job, *tools)
            return compile_job(request.job, *tools)

    def _answer(self, message: bytes) -> "Reply":
        from ..core.job import Job
        from ..core.packing import unpack
        from .protocol import VERSION, Reply, Request

        try:
            request = unpack(message, Request)
        except ValueError:
            return Reply(error=_OTHER_RELEASE)
        if request.version != VERSION:
            return Reply(error=_OTHER_RELEASE)
        try:
            if not (request.storage and (isinstance(request.job, Job) or _is_module(request.job))):
                return Reply(self.compile(request))
            from .storage import obtain

            return obtain(request.job, request.storage, lambda: self.compile(request))
        except ProteusError as error:
            return Reply(error=str(error))

    def serve(self) -> NoReturn:
        with contextlib.suppress(ConnectionError), open(0, "rb", closefd=False) as requests:
            while message := read_message(requests):
                self._send(self._answer(message))
                gc.collect()  # during a compile it would walk the IR again and again
        os._exit(0)


def main(target: str, *tools: str) -> NoReturn:
    """The target is that of the first request. The caller has turned the collector off."""
    server = Server(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # whatever a library prints must stay out of the replies
    sys.setswitchinterval(1e-4)  # the linker's thread needs the GIL often, and only briefly
    threading.Thread(target=_end_with_program, daemon=True).start()
    _load_compiler(target, list(tools))
    gc.freeze()
    if not _has_request(_LONGEST_UNUSED_SECONDS):
        import signal

        signal.raise_signal(signal.SIGTERM)  # a client that asks just now then starts another
    server.serve()

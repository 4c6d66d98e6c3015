"""The compile worker: a process that answers requests on its standard input until that closes."""

import os
import select
import threading

from ..core.errors import CompileError
from .jitlink import JitLink
from .protocol import receive, send

_EMPTY_PTX = ".version 8.5\n.target sm_75\n.address_size 64\n.visible .entry k() { ret; }"


class _Linker(threading.Thread):
    """nvJitLink's first link is slow, so it makes one while LLVM loads."""

    def __init__(self, path: str, libdevice: str, target: str) -> None:
        super().__init__(daemon=True)
        self._path, self._libdevice, self._architecture = path, libdevice, target
        self.start()

    def run(self) -> None:
        self._linker = JitLink(self._path, self._libdevice)
        self._linker.link(_EMPTY_PTX, self._architecture)

    def ready(self) -> JitLink:
        self.join()
        return self._linker


def _end_with_program() -> None:
    """Ends the worker when its input closes, even in the middle of a compile."""
    watch = select.poll()
    watch.register(0, select.POLLHUP)
    watch.poll()
    os._exit(0)


def main() -> None:
    requests, replies = os.fdopen(0, "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    os.dup2(2, 1)  # whatever a library prints must stay out of the replies
    threading.Thread(target=_end_with_program, daemon=True).start()
    linkers: dict[str, _Linker] = {}
    while True:
        try:
            job, linker_path, libdevice = receive(requests)
        except EOFError:
            os._exit(0)
        if linker_path and linker_path not in linkers:
            linkers[linker_path] = _Linker(linker_path, libdevice, job.target)
        from .pipeline import compile_job

        try:
            compiled = compile_job(job, libdevice, lambda: linkers[linker_path].ready())  # noqa: B023
        except CompileError as error:
            send(replies, (None, str(error)))
        else:
            send(replies, (compiled, None))

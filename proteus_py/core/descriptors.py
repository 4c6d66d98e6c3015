"""File descriptors that notice when they are no longer ours.

A program may close every descriptor and use the numbers again, as daemons do, and it may do so
while one of our threads is at work.
"""

import errno
import os
import select
import threading
import time
from typing import Self

_CLOSE_ON_EXEC = 1

# A poll goes on with whichever file has taken the number, so it is interrupted to look.
_POLL_SECONDS = 0.25


class DescriptorLost(OSError):
    def __init__(self) -> None:
        super().__init__(errno.EBADF, "the program closed a descriptor that proteus-py was using")


class Descriptor:
    """Owns a newly opened descriptor. `int()` gives its number for one use, or
    raises DescriptorLost if the number no longer stands for the same file."""

    def __init__(self, number: int, is_brief: bool = False) -> None:
        """A brief one is closed before the program's own code runs again on this thread. On the
        main thread it then needs no checks, which spares a shared file system their traffic."""
        self._number = number
        self._is_safe = is_brief and threading.current_thread() is threading.main_thread()
        self.status = os.fstat(number)  # as it was when it was opened

    def is_ours(self) -> bool:
        if self._is_safe:
            return self._number >= 0
        try:
            return os.path.samestat(os.fstat(self._number), self.status)
        except OSError:
            return False

    def __int__(self) -> int:
        if not self.is_ours():
            raise DescriptorLost
        return self._number

    def wait(self, event: int, deadline: float) -> None:
        """For an event of `select.poll`. Raises TimeoutError at that time of `time.monotonic`."""
        while (left := deadline - time.monotonic()) > 0:
            watch = select.poll()
            watch.register(int(self), event)
            if watch.poll(1000 * min(left, _POLL_SECONDS)):
                return
        raise TimeoutError("timed out")

    def write_all(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(int(self), rest) :]

    def close(self) -> None:
        is_ours, number, self._number = self.is_ours(), self._number, -1
        if is_ours:
            os.close(number)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def above_standard_streams(number: int) -> int:
    """Moves a descriptor that took the place of a closed stream, where prints would reach it."""
    if number > 2:
        return number
    try:
        return above_standard_streams(os.dup(number))
    finally:
        os.close(number)


def memory_file(name: bytes) -> Descriptor:
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)  # conda's builds have no os.memfd_create
    if (number := libc.memfd_create(name, _CLOSE_ON_EXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return Descriptor(above_standard_streams(number))

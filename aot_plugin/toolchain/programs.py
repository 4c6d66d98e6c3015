"""Runs the compiler and its tools as the build system would have."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NoReturn

from ..messages import CompilerFailed


def run(words: Sequence[str], stdin: bytes | None = None) -> None:
    # Descriptors stay open for make's job server.
    if status := subprocess.run(words, input=stdin, close_fds=False).returncode:
        raise CompilerFailed(status)


def supervise(words: Sequence[str], environment: Mapping[str, str]) -> None:
    """For a program with children of its own: if we are stopped, it gets the time to stop them."""
    with subprocess.Popen(words, env=environment, close_fds=False) as process:
        try:
            status = process.wait()
        except BaseException:
            process.terminate()
            process.wait()
            raise
    if status:
        raise CompilerFailed(status)


@contextmanager
def making(output: str) -> Iterator[None]:
    """After a failure, make must not take an old or half-made object for one that is up to date."""
    try:
        yield
    except BaseException:
        if output != "-" and os.path.isfile(output) and not os.path.islink(output):
            os.remove(output)
        raise


def become(words: Sequence[str]) -> NoReturn:
    """Replaces this process, so that output, status and signals are the compiler's own."""
    sys.stdout.flush()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(words[0], list(words))

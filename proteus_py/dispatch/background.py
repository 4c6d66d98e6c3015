"""Compiles that no launch waits for. Each is watched by a thread, which ends when none is left."""

import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable
from types import FrameType

from .. import _runtime
from ..core.config import settings
from ..core.errors import ProteusWarning

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn(text: str) -> None:
    """Points to the user's line."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, ProteusWarning, stacklevel=level)


class _Background:
    def __init__(self) -> None:
        self._warned: set[str] = set()
        self._is_closed = self._is_ending = False
        self.leave_to_parent()

    def leave_to_parent(self) -> None:
        self._changed = threading.Condition()
        self._tasks: deque[Callable[[], None]] = deque()
        self._threads: set[threading.Thread] = set()
        self._warnings: deque[str] = deque()
        self._waits = 0

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._tasks:
                    self._threads.discard(threading.current_thread())
                    self._changed.notify_all()
                    return
                task = self._tasks.popleft()
            _runtime.with_stack(task)  # the program's threading.stack_size holds for us too

    def submit(self, task: Callable[[], None], is_urgent: bool) -> bool:
        """The task must not raise. False if it will never run."""
        with self._changed:
            if self._is_closed:
                return False
            if len(self._threads) < settings().compile_threads:
                thread = threading.Thread(target=self._work, name="proteus-py", daemon=True)
                try:
                    thread.start()  # Ctrl-C may come from here though the thread runs
                    self._threads.add(thread)
                except RuntimeError:  # the system has no more threads, or Python is ending
                    if not self._threads:
                        return False
            (self._tasks.appendleft if is_urgent else self._tasks.append)(task)
            return True

    def wait(self, timeout: float | None) -> bool:
        with self._changed:
            self._waits += 1
            self._changed.notify_all()
            try:
                return self._changed.wait_for(lambda: not self._threads, timeout)
            finally:
                self._waits -= 1

    def defer(self, seconds: float) -> bool:
        """For a task that is not worth starting yet, unless it is waited for. False if the program
        is ending."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_ending or self._waits, seconds)
            return not self._is_ending

    def drop_deferred(self) -> None:
        with self._changed:
            self._is_ending = True
            self._changed.notify_all()

    def pause(self, seconds: float) -> bool:
        """For a task. False if the program is ending."""
        with self._changed:
            return not self._changed.wait_for(lambda: self._is_closed, seconds)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._tasks.clear()
            self._changed.notify_all()

    def note_failure(self, kernel: str, text: str) -> None:
        """Once for each kernel. It is shown on a thread of the user's, where a filter may turn it
        into an exception."""
        if kernel not in self._warned and not self._is_closed:
            self._warned.add(kernel)
            self._warnings.append(text)

    def show_failures(self) -> None:
        while self._warnings:
            try:
                text = self._warnings.popleft()
            except IndexError:
                return
            warn(text)

    def forget_failures(self) -> None:
        self._warned.clear()


background = _Background()
os.register_at_fork(after_in_child=background.leave_to_parent)

"""Shows on standard error how far long work has come."""

import sys
import time
from collections.abc import Callable

_QUIET_SECONDS = 0.5
_TERMINAL_SECONDS, _LOG_SECONDS = 0.1, 5.0  # between two reports


def progress(label: str) -> Callable[[int, int], None]:
    """A terminal gets one line that changes, a log a line now and then. Quick work is silent."""
    is_terminal = sys.stderr.isatty()
    due, is_open = time.monotonic() + _QUIET_SECONDS, False

    def report(done: int, total: int) -> None:
        nonlocal due, is_open
        if time.monotonic() < due and not (is_open and done == total):
            return
        due = time.monotonic() + (_TERMINAL_SECONDS if is_terminal else _LOG_SECONDS)
        is_open = done < total
        line = f"{label}: {done:,} of {total:,} ({100 * done // max(total, 1)}%)"
        if is_terminal:
            print(f"\r\033[K{line if is_open else ''}", end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr, flush=True)

    return report

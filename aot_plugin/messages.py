"""What proteus-cc says, in the form that editors and build tools read from a compiler."""

import re
import sys


class BuildError(Exception):
    """Ends the command with its text, which starts with the file and line where there is one."""


class CompilerFailed(Exception):
    """A program that has already said why. proteus-cc ends with its status."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status if status > 0 else 128 - status


def _split(message: str) -> tuple[str, str]:
    placed = re.fullmatch(r"([^\n]*?:\d+): (.*)", message, re.DOTALL)
    return (placed[1], placed[2]) if placed else ("proteus-cc", message)


def as_error(message: str) -> str:
    return message if ": error: " in message else "{}: error: {}".format(*_split(message))


def unreadable(fault: Exception) -> str:
    """Why code stays generic after a fault of our own: a program that its compiler accepts has to
    build."""
    return f"proteus-cc cannot read its code ({fault!r:.200}); please report this"


def warn(place: str, text: str) -> None:
    print(f"{place}: warning: {text} [proteus-cc]", file=sys.stderr, flush=True)


def warn_placed(message: str) -> None:
    """For a text that starts with its file and line."""
    warn(*_split(message))

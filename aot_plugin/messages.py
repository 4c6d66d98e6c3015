"""What proteus-cc says, in the form that editors and build tools read from a compiler."""

import sys


class BuildError(Exception):
    """Ends the command with its text, which starts with the file and line where there is one."""


class CompilerFailed(Exception):
    """A program that has already said why. proteus-cc ends with its status."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status if status > 0 else 128 - status


def warn(place: str, text: str) -> None:
    print(f"{place}: warning: {text} [proteus-cc]", file=sys.stderr, flush=True)

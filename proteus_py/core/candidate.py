"""The ways of building one job that `jit="auto"` measures against each other.

runtime/engine/candidate.c alone checks and spells their names, such as "registers=128+unswitch".
Here a name is only taken apart.
"""

from dataclasses import dataclass
from typing import Any

from .effort import HIGH
from .errors import CompileError

GENERIC, FOLDED = "generic", "folded"


@dataclass(frozen=True)
class Tuning:
    """Each field has the name of its word."""

    registers: int = 0  # the most for a thread
    blocks: int = 0  # how many must fit on one multiprocessor
    unroll: str = ""
    unswitch: bool = False  # copies a loop for each way that a condition from outside it can go
    own_libm: bool = False  # no choice: the program's `sin` and its kin are not the system's
    effort: str = HIGH


def read_tuning(text: str) -> Tuning:
    """Of a job. The empty text is the compiler's own choice."""
    fields: dict[str, Any] = {}
    for word in filter(None, text.split("+")):
        name, _, value = word.partition("=")
        fields[name] = int(value) if value.isdecimal() else value or True
    try:
        return Tuning(**fields)
    except TypeError:
        raise CompileError(f"this release knows no candidate `{text}`") from None


def split_name(name: str) -> tuple[str, str]:
    """What a candidate folds, and its job's tuning."""
    first, _, rest = name.partition("+")
    return (first, rest) if first.startswith((GENERIC, "fold")) else (FOLDED, name)

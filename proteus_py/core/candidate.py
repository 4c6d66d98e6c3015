"""The ways of building one job that `jit="auto"` measures against each other.

A candidate is spelled as words joined by "+", such as "registers=128+unswitch". Users write these
names to pin one, and stored verdicts hold them, so none may change its meaning.
"""

import re
from dataclasses import dataclass, replace

from .effort import HIGH, LEVELS, effort_in, with_effort
from .errors import CompileError

GENERIC, FOLDED = "generic", "folded"
SUBSETS = ("fold=integers", "fold=floats", "fold=shape")
WORDS = "registers=N (24 to 255), blocks=N (1 to 32), unroll=less, unroll=more and unswitch"

_WORD = re.compile(r"(registers|blocks)=([0-9]{1,3})|(unroll)=(less|more)|unswitch")
_RANGES = {"registers": range(24, 256), "blocks": range(1, 33)}


@dataclass(frozen=True)
class Tuning:
    registers: int = 0  # the most for a thread
    blocks: int = 0  # how many must fit on one multiprocessor
    unroll: str = ""
    unswitch: bool = False  # copies a loop for each way that a condition from outside it can go
    effort: str = HIGH


def read_tuning(text: str) -> Tuning:
    """Of a job. The empty text is the compiler's own choice."""
    if (effort := effort_in(text)) not in LEVELS:
        raise CompileError(f"there is no effort `{effort}`; there are {', '.join(LEVELS)}")
    return replace(_read_words(with_effort(text, HIGH)), effort=effort)


def _read_words(text: str) -> Tuning:
    numbers: dict[str, int] = {}
    unroll, unswitch = "", False
    for word in text.split("+") if text else ():
        match = _WORD.fullmatch(word)
        if not match or (match[1] and int(match[2]) not in _RANGES[match[1]]):
            raise CompileError(f"there is no candidate `{word}`; there are {WORDS}")
        if match[1]:
            numbers[match[1]] = int(match[2])
        unroll, unswitch = match[4] or unroll, unswitch or word == "unswitch"
    return Tuning(numbers.get("registers", 0), numbers.get("blocks", 0), unroll, unswitch)


def split_name(name: str) -> tuple[str, str]:
    """What a candidate folds, and its job's tuning. Raises CompileError for a wrong name."""
    if name == GENERIC:
        return GENERIC, ""
    words = name.split("+")
    subsets = [word for word in words if word in (FOLDED, *SUBSETS)]
    tuning = "+".join(word or "+" for word in words if word not in subsets)
    _read_words(tuning)
    return subsets[-1] if subsets else FOLDED, tuning

"""Warns of a global that keeps changing, since each change costs a compile.

It cannot be made an argument behind the program's back. Arithmetic on constants is done while
compiling, and a constant condition decides types, so the answer could change in mid-run.
"""

import weakref
from collections.abc import Mapping

from ..frontend.source.routine import Routine
from .background import warn

# More than someone who tries out values by hand is likely to make.
_MOST_CHANGES = 16

# For each global that a kernel reads: its latest value, in a few words, and how often it changed.
_seen: weakref.WeakKeyDictionary[Routine, dict[str, tuple[str, int]]] = weakref.WeakKeyDictionary()


def note_globals(routine: Routine, sources: Mapping[str, str]) -> None:
    seen, changing = _seen.setdefault(routine, {}), []
    for source, text in sources.items():
        kind, _, name = source.partition(" ")
        if kind == "global":
            before, changes = seen.get(name, (text, 0))
            seen[name] = text, changes + (text != before)
            if text != before and changes + 1 == _MOST_CHANGES:
                changing.append(f"`{name}`")
    if changing:
        warn(
            f"{routine.function.__name__} is compiled again whenever {' or '.join(changing)} "
            "changes, since what a kernel reads from outside is a constant; "
            "pass it as an argument instead"
        )

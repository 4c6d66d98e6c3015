"""The source's names for what an excerpt has renamed, so that a compile can say which changed.

They are in no key. They leave out whatever an edit elsewhere may renumber, such as lambdas, strings
and template arguments.
"""

import re
from collections.abc import Mapping

_MOST_NAMES = 256
_START = re.compile(r"_Z(?:N[rVKRO]*)?(St)?")
_LENGTH = re.compile(r"L?([0-9]+)")


def _in_source(symbol: str) -> str:
    if not (start := _START.match(symbol)):
        return symbol.partition(".")[0]
    parts, at = ["std"] if start[1] else [], start.end()
    while length := _LENGTH.match(symbol, at):
        at = length.end() + int(length[1])
        parts.append(symbol[length.end() : at])
        if "N" not in start[0]:
            break
    return "::".join(part for part in parts if not part.startswith("_GLOBAL__N"))


def source_names(renamed: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """From the unit's symbols and the excerpt's, the excerpt's and the source's."""
    pairs = ((ours, _in_source(theirs)) for theirs, ours in renamed.items())
    kept = [(ours, name) for ours, name in pairs if re.fullmatch(r"(?!__|\d)[\w:]+", name)]
    return tuple(kept[:_MOST_NAMES])

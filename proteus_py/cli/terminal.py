"""Text for a terminal."""

import re
import sys

from ..core.environment import environment

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """A name from a file must not steer the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def takes_color() -> bool:
    return sys.stdout.isatty() and not environment().get("NO_COLOR")


def size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{count / 1024**power:.{1 if power else 0}f} {_UNITS[power]}"


def kind_shown(kind: str) -> str:
    """Of a cache entry. JSON keeps the name that programs know."""
    return "tuning" if kind == "verdict" else kind

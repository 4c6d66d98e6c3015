"""Compiled code by key: in memory, then on disk. The names here are public, as `pj.cache`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .upkeep import Entry, Info, Removal, Verification, clear, info, prune, verify
    from .upkeep import entries as list
    from .warming import Warmed, warm
else:

    def __getattr__(name):
        """No launch needs these, and compile workers cannot import what warming does."""
        if name in ("Warmed", "warm"):
            from . import warming

            return getattr(warming, name)
        if name in __all__:
            from . import upkeep

            return getattr(upkeep, "entries" if name == "list" else name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> Any:
    return __all__


__all__ = [
    "Entry",
    "Info",
    "Removal",
    "Verification",
    "Warmed",
    "clear",
    "info",
    "list",
    "prune",
    "verify",
    "warm",
]

"""Routines written in the kernel language. They are compiled into the kernels that use them."""

from collections.abc import Callable
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])

# The routine that stands for each function of Python or NumPy, by the function's id.
REPLACEMENTS: dict[int, Callable[..., Any]] = {}
# The routines that store the user's integers, or do the user's arithmetic on them.
CHECKED: set[Callable[..., Any]] = set()


def checked(routine: _F) -> _F:
    """Has its integers checked as those of its caller are."""
    CHECKED.add(routine)
    return routine


def replaces(*functions: object) -> Callable[[_F], _F]:
    def register(routine: _F) -> _F:
        REPLACEMENTS.update(dict.fromkeys(map(id, functions), routine))
        return routine

    return register

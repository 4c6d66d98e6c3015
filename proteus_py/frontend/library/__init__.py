"""Routines written in the kernel language. They are compiled into the kernels that use them."""

from collections.abc import Callable
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])

# The routine that stands for each function of Python or NumPy, by the function's id.
REPLACEMENTS: dict[int, Callable[..., Any]] = {}


def replaces(*functions: object) -> Callable[[_F], _F]:
    def register(routine: _F) -> _F:
        REPLACEMENTS.update(dict.fromkeys(map(id, functions), routine))
        return routine

    return register

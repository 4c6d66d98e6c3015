"""How a routine of the library speaks to the compiler. In plain Python these are plain calls."""

from collections.abc import Callable
from typing import Any, NoReturn

from ...core.errors import ProteusError


def refuse(problem: str, remedy: str) -> NoReturn:
    """Stops the compile, so only conditions that are known while compiling may lead here."""
    raise ProteusError(f"{problem}; {remedy}")


def exactly(routine: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a routine with fast math turned off."""
    return routine(*arguments)

"""How a routine of the library speaks to the compiler. In plain Python these are plain calls."""

from collections.abc import Callable
from typing import Any, NoReturn

from ...core.errors import ProteusError


def refuse(problem: str, remedy: str) -> NoReturn:
    """Stops the compile, so only conditions that are known while compiling may lead here."""
    raise ProteusError(f"{problem}; {remedy}")


def debugging() -> bool:
    """Whether `debug=True` holds here, which is known while compiling. In Python, True."""
    return True


def in_kernel() -> bool:
    """True in a kernel, a `pj.function` and what they call, and known while compiling."""
    return False


def through_shared(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function whose threads exchange values only through shared arrays and warp
    operations. Its barriers need not order accesses to the kernel's arrays."""
    return function(*arguments)


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Of Python ints. In a kernel it fails where the result does not fit."""
    return a * b + c


def exactly(routine: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a routine with fast math turned off."""
    return routine(*arguments)

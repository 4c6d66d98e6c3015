"""The names that have a meaning only inside a kernel."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ...core.errors import ProteusError

_F = TypeVar("_F", bound=Callable[..., Any])

# While a kernel is interpreted, `perform` is set here: a function of a name and its arguments.
interpreting = threading.local()


def _perform(name: str, *arguments: Any) -> Any:
    if (perform := getattr(interpreting, "perform", None)) is None:
        raise ProteusError(f"pj.{name} can be used only inside a kernel")
    return perform(name, *arguments)


class Stub:
    """Not a Python function, which the front end would take for code to compile."""

    def __init__(self, declaration: Callable[..., Any]) -> None:
        functools.update_wrapper(self, declaration)
        space = declaration.__module__.rpartition(".")[2]
        self.name = ("" if space == "language" else f"{space}.") + declaration.__name__
        self.declaration = declaration

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        given = self._signature.bind(*arguments, **keywords)
        given.apply_defaults()
        return _perform(self.name, *given.arguments.values())

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.declaration)

    def __reduce__(self) -> str:
        return self.declaration.__name__

    def __repr__(self) -> str:
        return f"pj.{self.name}"


def stub(declaration: _F) -> _F:
    return cast(_F, Stub(declaration))


class Vector:
    """Three ints, as `.x`, `.y` and `.z`."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def x(self) -> int:
        return int(_perform(self.name)[0])

    @property
    def y(self) -> int:
        return int(_perform(self.name)[1])

    @property
    def z(self) -> int:
        return int(_perform(self.name)[2])

    def __repr__(self) -> str:
        return f"pj.{self.name}"

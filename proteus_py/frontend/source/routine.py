"""A function as the front end sees it."""

import functools
from types import FunctionType
from typing import Any

from ...core.frozen import frozen
from ...core.link_input import LinkInput
from .annotations import Expected
from .definitions import Definition, find_definition, read_lines


@frozen
class Options:
    """They hold for a function and for all that it calls."""

    fastmath: bool = False
    fuse: bool = False
    debug: bool = False
    link: tuple[LinkInput, ...] = ()  # a caller's come first

    def __or__(self, other: "Options") -> "Options":
        return Options(
            self.fastmath | other.fastmath,
            self.fuse | other.fuse,
            self.debug | other.debug,
            tuple(dict.fromkeys(self.link + other.link)),
        )


class _Source:
    def __init__(self, function: FunctionType) -> None:
        self.code = function.__code__
        self.lines = read_lines(self.code, function.__globals__)

    @functools.cached_property
    def definition(self) -> Definition:
        return find_definition(self.code, self.lines)


class Routine:
    """A Python function with its source. What a decorator returns has one as `_routine`."""

    def __init__(
        self,
        function: FunctionType,
        options: Options | None = None,
        is_kernel: bool = False,
        device: str | None = None,
    ) -> None:
        self.function, self.options, self.is_kernel = function, options or Options(), is_kernel
        self.device = device  # "cpu" or "gpu", for a kernel that may run only there
        self.effort: str | None = None  # of its compiles; None leaves it to the setting
        self.program: Any = None  # the Program of precompiled code, which is not lowered
        self._source = _Source(function)

    @property
    def source(self) -> _Source:
        """IPython's autoreload, for one, gives a function other code."""
        if self._source.code is not self.function.__code__:
            self._source = _Source(self.function)
        return self._source

    @property
    def definition(self) -> Definition:
        return self.source.definition


@frozen
class Closure:
    """The kind of a tuple that can be called. Its items are the values of `names`: variables from
    outside, and defaults, whose names start with `=`. Other names are constants, looked up where
    `outer` would find them."""

    definition: Definition
    names: tuple[str, ...]
    outer: Any  # a function or None. Given that type, mypy would take it for a method
    options: Options = Options()
    annotated: bool = False  # `outer` is this very function
    lender: str | None = None  # the running function whose variables it has copies of
    expected: tuple[tuple[str, Expected], ...] = ()  # by the annotations of an inner function

    def __str__(self) -> str:
        return f"the function `{self.definition.name}`"


@frozen
class Inner:
    """The kind of a tuple that stands for a function defined in the one being lowered. Its items
    are its defaults. It reads the variables around it as they are when it is called, so it
    becomes a Closure only then, or when it is passed on."""

    definition: Definition
    names: tuple[str, ...]
    expected: tuple[tuple[str, Expected], ...]

    def __str__(self) -> str:
        return f"the function `{self.definition.name}`"


class Method:
    """The kind of a pair of something to call and its first argument."""

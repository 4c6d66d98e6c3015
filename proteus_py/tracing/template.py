"""A launch's arguments, with holes where the values come later."""

import operator
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..api.decorators import Kernel
from ..core.errors import LaunchError
from ..frontend.language.marks import JitVariable, jit_variable, unmarked
from ..frontend.model.objects import composite
from ..frontend.model.types import field_names, is_frozen_dataclass
from ..frontend.source.signatures import signature_of

_Filler = Callable[[Sequence[Any]], Any]

_signatures: weakref.WeakKeyDictionary[Kernel, Any] = weakref.WeakKeyDictionary()


def in_order(
    kernel: Kernel, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[Any, ...]:
    """One value for each parameter."""
    if kernel not in _signatures:
        _signatures[kernel] = signature_of(kernel.py_func)
    try:
        bound = _signatures[kernel].bind(*arguments, **keywords)
    except TypeError as error:
        raise LaunchError(f"{kernel.__name__}: {error}") from None
    bound.apply_defaults()
    return tuple(bound.arguments.values())


def by_keyword(kernel: Kernel, launcher: Callable[..., None], values: Sequence[Any]) -> None:
    """Launches with one value for each parameter, though some take only a keyword."""
    count = kernel.py_func.__code__.co_argcount
    launcher(*values[:count], **dict(zip(kernel._names[count:], values[count:], strict=True)))


class Template:
    """It looks into tuples, named tuples, frozen dataclasses and marked values, as a launch does.
    It keeps none of the holes' values alive."""

    def __init__(
        self, names: Sequence[str], values: Sequence[Any], take: Callable[[Any], bool]
    ) -> None:
        """`take` is shown each piece, and says whether it becomes a hole."""
        self.paths: list[str] = []  # of the holes
        self.constants: list[Any] = []
        self._fillers = [self._read(*pair, take) for pair in zip(names, values, strict=True)]
        self.is_plain = self.paths == list(names) and not any(
            issubclass(type(value), JitVariable) for value in values
        )

    def _read(self, path: str, value: Any, take: Callable[[Any], bool], depth: int = 0) -> _Filler:
        kind = type(value)
        if issubclass(kind, JitVariable):
            marked = self._read(path, unmarked(value), take, depth + 1)
            return lambda holes: jit_variable(marked(holes))
        if take(value):
            self.paths.append(path)
            return operator.itemgetter(len(self.paths) - 1)
        if is_frozen_dataclass(kind) or (isinstance(value, tuple) and field_names(kind)):
            items = {f"{path}.{name}": getattr(value, name) for name in field_names(kind)}
        elif isinstance(value, tuple) or (kind is list and depth):
            kind, items = tuple, {f"{path}[{n}]": item for n, item in enumerate(value)}
        else:
            self.constants.append(value)
            return lambda holes: value
        fillers = [self._read(*pair, take, depth + 1) for pair in items.items()]
        return lambda holes: composite(kind, [fill(holes) for fill in fillers])

    def fill(self, holes: Sequence[Any]) -> tuple[Any, ...]:
        return tuple([fill(holes) for fill in self._fillers])


def make_template(
    kernel: Kernel, values: Sequence[Any], is_hole: Callable[[Any], bool]
) -> tuple[Template, list[Any]]:
    """Also gives what was in the holes."""
    taken: list[Any] = []

    def take(value: Any) -> bool:
        taken.extend([value] if (is_taken := is_hole(value)) else [])
        return is_taken

    return Template(kernel._names, values, take), taken

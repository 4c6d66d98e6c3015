"""Optional annotations. Those that name a kernel's type are checked; others are ignored."""

import ast
import contextlib
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, Union

import numpy as np

from ...core.errors import ConfigError
from ...core.frozen import frozen
from ..model import types
from ..model.types import Scalar, Type, options_of, scalar_named_by
from .scopes import FunctionNode
from .signatures import annotations_of


@frozen
class Array:
    """`Array[f32, 2]` is a 2-d array of float32, `Array[f32]` one of any rank."""

    dtype: np.dtype[Any] | None = None
    ndim: int | None = None

    def __class_getitem__(cls, given: Any) -> Any:
        dtype, ndim, *rest = (*given, None) if isinstance(given, tuple) else (given, None)
        with contextlib.suppress(TypeError):
            if len(rest) <= 1 and (ndim is None or (type(ndim) is int and ndim >= 0)):
                return cls(np.dtype(dtype), ndim)
        raise ConfigError(f"write Array[dtype] or Array[dtype, ndim], not Array[{given!r}]")

    def __or__(self, other: Any) -> Any:
        return Union[self, other]  # noqa: UP007

    def __ror__(self, other: Any) -> Any:
        return Union[other, self]  # noqa: UP007

    def __str__(self) -> str:
        rank = "" if self.ndim is None else f"{self.ndim}-d "
        return f"{rank}array" + ("" if self.dtype is None else f" of {self.dtype}")

    def admits(self, type_: Type) -> bool:
        if type(type_) is not types.Array or self.ndim not in (None, type_.ndim):
            return False
        element = type_.element
        return self.dtype is None or self.dtype == getattr(element, "dtype", element)


Expected = Array | Scalar

# As in Python's typing, an int will do for a float, and either for a complex.
_KINDS_FOR = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}


def meaning(annotation: object) -> Expected | None:
    if isinstance(annotation, Array):
        return annotation
    if annotation is Array or annotation is np.ndarray:
        return Array()
    return scalar_named_by(annotation)


def expected_types(function: FunctionType) -> dict[str, Expected]:
    """By parameter, and under "return"."""
    found = {}
    for name, annotation in annotations_of(function).items():
        is_quoted = isinstance(annotation, str)
        read = partial(eval, annotation, function.__globals__)
        if wanted := evaluated(read) if is_quoted else meaning(annotation):
            found[name] = wanted
    return found


def expressions_in(node: FunctionNode) -> dict[str, ast.expr]:
    """The annotations by parameter, and under "return", with the quotes taken off."""
    parameters = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
    given = {p.arg: p.annotation for p in parameters} | {"return": getattr(node, "returns", None)}
    found = {}
    for name, annotation in given.items():
        if isinstance(annotation, ast.Constant):
            with contextlib.suppress(SyntaxError):
                found[name] = ast.parse(str(annotation.value), mode="eval").body
        elif annotation:
            found[name] = annotation
    return found


def evaluated(annotation: Callable[[], object]) -> Expected | None:
    # It may name what exists only for a type checker.
    with contextlib.suppress(NameError, AttributeError, SyntaxError, TypeError):
        return meaning(annotation())
    return None


def expected_in(
    node: FunctionNode, look_up: Callable[[str, bool], object]
) -> tuple[tuple[str, Expected], ...]:
    """For an inner function, of which Python has made no object. `look_up` gets a name, and whether
    that is the whole of its annotation."""

    def evaluate(expression: ast.expr) -> object:
        nodes = (node for node in ast.walk(expression) if isinstance(node, ast.Name))
        names = {node.id: look_up(node.id, node is expression) for node in nodes}
        return eval(ast.unparse(expression), names)

    pairs = ((n, evaluated(partial(evaluate, e))) for n, e in expressions_in(node).items())
    return tuple((name, wanted) for name, wanted in pairs if wanted)


def admits(expected: Expected, type_: Type) -> bool:
    """A NumPy type admits itself, and Python numbers, which are then converted to it."""
    if isinstance(expected, Array):
        return expected.admits(type_)
    options = options_of(type_)
    return bool(options) and all(
        option is expected
        or ((option.weak or expected.weak) and option.kind in _KINDS_FOR[expected.kind])
        for option in options
    )

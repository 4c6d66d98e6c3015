"""Objects that tell a launch how to pass a value, wherever in its arguments they are."""

import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

_T = TypeVar("_T")


class JitVariable:
    """Acts as its value. A subclass of float would not do: NumPy takes one for a float64."""

    __slots__ = ("_value_",)
    _value_: Any

    def __init__(self, value: object) -> None:
        self._value_ = value

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for isinstance()
        return type(self._value_)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._value_, name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._value_, dtype, copy=copy)

    # With these, each array library is asked again with the value itself.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **keywords: Any) -> Any:
        return _call_unmarked(getattr(ufunc, method), given, keywords)

    def __array_function__(self, function: Any, _: Any, given: Any, keywords: Any) -> Any:
        return _call_unmarked(function, given, keywords)

    def __cupy_override_elementwise_kernel__(
        self, kernel: Any, *given: Any, **keywords: Any
    ) -> Any:
        return _call_unmarked(kernel, given, keywords)

    @classmethod
    def __torch_function__(
        cls, function: Any, _: Any, given: Any = (), keywords: Any = None
    ) -> Any:
        return _call_unmarked(function, given, keywords or {})

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return jit_variable, (self._value_,)


def unmarked(value: Any) -> Any:
    return value._value_ if type(value) is JitVariable else value


def _all_unmarked(value: Any) -> Any:
    value = unmarked(value)
    if type(value) is slice:
        return slice(*map(unmarked, (value.start, value.stop, value.step)))
    return type(value)(map(_all_unmarked, value)) if type(value) in (list, tuple) else value


def _call_unmarked(function: Callable[..., Any], given: Any, keywords: dict[str, Any]) -> Any:
    named = {name: _all_unmarked(value) for name, value in keywords.items()}
    return function(*map(_all_unmarked, given), **named)


def _forward(name: str, function: Callable[..., Any], order: int = 1) -> None:
    def method(*operands: Any, **keywords: Any) -> Any:
        return function(*map(unmarked, operands[::order]), **keywords)

    setattr(JitVariable, f"__{name}__", method)


def _forward_in_place(name: str) -> None:
    """An array that is changed in place stays marked."""

    def method(self: JitVariable, other: Any) -> Any:
        if not hasattr(self._value_, name):
            return NotImplemented
        getattr(self._value_, name)(unmarked(other))
        return self

    setattr(JitVariable, name, method)


_UNARY = (abs, bool, complex, float, format, hash, int, iter, len, repr, reversed, round, str)
for _function in (*_UNARY, math.ceil, math.floor, math.trunc):
    _forward(_function.__name__, _function)
for _name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "invert", "index", "call"):
    _forward(_name, getattr(operator, _name))
for _name in ("getitem", "setitem", "contains"):
    _forward(_name, getattr(operator, _name))
for _name in (
    *("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "divmod"),
    *("lshift", "rshift", "and", "or", "xor"),
):
    _operation = getattr(builtins, _name, None) or getattr(operator, f"__{_name}__")
    _forward(_name, _operation)
    _forward(f"r{_name}", _operation, -1)
    if _name != "divmod":
        _forward_in_place(f"__i{_name}__")


def jit_variable(value: _T) -> _T:
    """Marks a value for folding, wherever a launch meets it: as an argument, inside one, or among
    the captures of a function that is passed. In Python the result acts as the value.

    Marking a marked value returns that same object.
    """
    return value if type(value) is JitVariable else cast(_T, JitVariable(value))


class Placeholder:
    """The base of objects that a kernel replaces, with `substitute`, by values of its own."""

    __slots__ = ()


class Vacancy:
    """A placeholder as a kernel sees it. Those of one launch are numbered from 0."""

    def __init__(self, class_: type, number: int) -> None:
        self.class_, self.number = class_, number


vacancy = functools.cache(Vacancy)

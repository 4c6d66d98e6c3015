"""Objects that tell a launch how to pass a value, wherever in its arguments they are."""

import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

_T = TypeVar("_T")
_NUMBERS = (int, float, complex, np.number, np.bool_)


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

    @property
    def __torch_function__(self) -> Callable[..., Any]:
        if isinstance(self._value_, int):  # with this, PyTorch would not take it in zeros(n, n)
            raise AttributeError("__torch_function__")
        return lambda function, _, given=(), named=None: _call_unmarked(
            function, given, named or {}
        )

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return jit_variable, (self._value_,)


class _NotNumber(JitVariable):
    """Has items too. Libraries would take a number that had them for a sequence."""

    __slots__ = ()


def unmarked(value: Any) -> Any:
    return value._value_ if isinstance(value, JitVariable) else value


def _all_unmarked(value: Any) -> Any:
    value = unmarked(value)
    return type(value)(map(_all_unmarked, value)) if type(value) in (list, tuple) else value


def _call_unmarked(function: Callable[..., Any], given: Any, keywords: dict[str, Any]) -> Any:
    named = {name: _all_unmarked(value) for name, value in keywords.items()}
    return function(*map(_all_unmarked, given), **named)


def _forward(
    name: str, function: Callable[..., Any], order: int = 1, class_: type = JitVariable
) -> None:
    def method(*operands: Any, **keywords: Any) -> Any:
        return function(*map(unmarked, operands[::order]), **keywords)

    setattr(class_, f"__{name}__", method)


def _forward_in_place(name: str) -> None:
    """An array that is changed in place stays marked."""

    def method(self: JitVariable, other: Any) -> Any:
        if not hasattr(self._value_, name):
            return NotImplemented
        getattr(self._value_, name)(unmarked(other))
        return self

    setattr(JitVariable, name, method)


_UNARY = (abs, bool, complex, float, format, hash, int, repr, round, str)
for _function in (*_UNARY, math.ceil, math.floor, math.trunc):
    _forward(_function.__name__, _function)
for _name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "invert", "index"):
    _forward(_name, getattr(operator, _name))
for _name in ("iter", "len", "reversed", "getitem", "setitem", "contains", "call"):
    _forward(_name, getattr(builtins, _name, None) or getattr(operator, _name), class_=_NotNumber)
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
    if issubclass(type(value), JitVariable):
        return value
    return cast(_T, (JitVariable if isinstance(value, _NUMBERS) else _NotNumber)(value))


class Placeholder:
    """The base of objects that a kernel replaces, with `substitute`, by values of its own."""

    __slots__ = ()


class Vacancy:
    """A placeholder as a kernel sees it. Those of one launch are numbered from 0."""

    def __init__(self, class_: type, number: int) -> None:
        self.class_, self.number = class_, number


vacancy = functools.cache(Vacancy)

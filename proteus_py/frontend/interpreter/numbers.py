"""Arithmetic by NumPy, with the language's differences from Python."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...compiler.elementary.evaluation import evaluate

Dtype = np.dtype[Any]

_INT64, _UINT64, _FLOAT64 = np.dtype(np.int64), np.dtype(np.uint64), np.dtype(np.float64)
_CLASSES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_BITWISE = (operator.and_, operator.or_, operator.xor)
_EXACT = (operator.add, operator.sub, operator.mul, *_BITWISE)
# Counts are cut where the result is sure to overflow, so that it stays small.
_TRUE: dict[str, Callable[[int, int], int]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv,
    "%": operator.mod, "**": lambda a, b: a ** min(b, 64 + b % 2),
    "<<": lambda a, b: a << (b if 0 <= b < 64 else 64),
}  # fmt: skip


def is_weak(value: object) -> bool:
    return isinstance(value, int | float | complex) and not isinstance(value, np.generic)


def kind_of(value: Any) -> str:
    """NumPy's letter for a number, with f for bfloat16; empty for anything else."""
    if isinstance(value, np.generic):
        if value.dtype.kind == "V":
            return "" if isinstance(value, np.void) else "f"
        return value.dtype.kind if value.dtype.kind in _CLASSES else ""
    return next((kind for kind, class_ in _CLASSES.items() if isinstance(value, class_)), "")


def is_integer(value: object) -> bool:
    return kind_of(value) in ("b", "i", "u")


def _is_bfloat16(value: Any) -> bool:
    return kind_of(value) == "f" and not is_weak(value) and value.dtype.kind == "V"


def beside_bfloat16(*numbers: Any) -> tuple[Any, ...]:
    """Python's ints and floats are weak beside it too, which older ml_dtypes does not know."""
    dtype = next((number.dtype for number in numbers if _is_bfloat16(number)), None)
    if dtype is None or not all(is_weak(n) or _is_bfloat16(n) for n in numbers):
        return numbers
    return tuple(n if kind_of(n) == "c" else cast(n, dtype) for n in numbers)


def _rounded_to_odd(number: float) -> Any:
    """Older ml_dtypes rounds to float32 on the way to bfloat16. After this, that does no harm."""
    single = np.float32(number)
    if float(single) == number or single.view(np.uint32) % 2:
        return single
    return np.nextafter(single, np.float32(math.inf if number > float(single) else -math.inf))


def is_large(number: Any) -> bool:
    """Whether it is a Python int that only uint64 holds."""
    return is_weak(number) and is_integer(number) and 1 << 63 <= number < 1 << 64


def require_fit(number: Any, to: Dtype, any_integer: bool = False) -> None:
    if to.kind in "iu" and is_integer(number) and (any_integer or is_weak(number)):
        try:
            to.type(int(number))
        except OverflowError:
            raise OverflowError(f"the integer {number} is out of range for {to}") from None


def require_whole_fit(number: Any, to: Dtype, name: object) -> None:
    """The whole part of a float must fit."""
    if to.kind in "iu" and kind_of(number) == "f":
        limits = np.iinfo(to)
        if not limits.min - 1 < float(number) < limits.max + 1:
            raise OverflowError(f"the float {number} is out of range for {name}")


class Unbounded(int):
    """What a float converts to inside a clamp, where it need not fit."""


def bounded(number: Any) -> Any:
    return convert(float(number), int) if isinstance(number, Unbounded) else number


def fits_always(number: Any) -> bool:
    """Whether an int holds every number of its type."""
    is_unsigned = isinstance(number, np.uint64) or is_large(number)
    return isinstance(number, Unbounded) or (is_integer(number) and not is_unsigned)


def cast(number: Any, to: Dtype) -> Any:
    """An integer wraps, and a float saturates."""
    if to.kind in "iu":
        limits = np.iinfo(to)
        if is_integer(number):
            return to.type((int(number) - limits.min) % (1 << limits.bits) + limits.min)
        real = float(number)
        return to.type(0 if math.isnan(real) else int(min(max(real, limits.min), limits.max)))
    if isinstance(number, int):
        number = np.array(number)[()] if -(1 << 63) <= number < 1 << 64 else float(number)
    if to.kind == "V" and isinstance(number, float):
        number = _rounded_to_odd(float(number))
    return np.asarray(number).astype(to)[()]


def weak(number: Any) -> Any:
    """As a Python number."""
    kind = kind_of(number)
    if kind not in "iu":
        return _CLASSES[kind](number)
    return int(number) if is_large(int(number)) else int(cast(number, _INT64))


def convert(number: Any, class_: type) -> Any:
    """Casts to a number type of Python's or NumPy's."""
    if class_ is int and is_integer(number):
        return weak(int(number))
    if class_ is int:
        require_whole_fit(number, _INT64, "int")
    require_fit(number, np.dtype(class_))
    result = cast(number, np.dtype(class_))
    return result if issubclass(class_, np.generic) else weak(result)


def common_dtype(*numbers: Any) -> Dtype:
    """That of their product."""
    # A Python number stands for its class, since one that is out of range would be refused.
    samples = (_CLASSES[kind_of(n)](1) if is_weak(n) else type(n)(1) for n in numbers)
    product = functools.reduce(lambda a, b: operator.mul(*beside_bfloat16(a, b)), samples)
    return np.asarray(product).dtype


def in_class_of(result: Any, *numbers: Any) -> Any:
    return weak(result) if all(map(is_weak, numbers)) else result


def in_library(name: str, dtype: Dtype, *arguments: Any) -> Any:
    """A function of the CPU's math library."""
    given = (float(cast(number, dtype)) for number in arguments)
    bits = 64 if dtype == _FLOAT64 else 32
    return cast(evaluate({"gamma": "tgamma"}.get(name, name), bits, *given), dtype)


def binary(operation: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if type(a) is bool and type(b) is bool and operation not in _BITWISE:
        a = int(a)
    dtype = common_dtype(a, b)
    if dtype.kind in "biu":
        is_reciprocal = operation is operator.pow and is_weak(a) and is_weak(b) and b < 0
        if operation is operator.truediv or is_reciprocal:
            dtype = _FLOAT64
    if dtype.kind == "i" and is_weak(a) and is_weak(b) and (is_large(a) or is_large(b)):
        if operation in _EXACT:
            return weak(operation(int(a), int(b)))
        dtype = _UINT64
    require_fit(a, dtype)
    require_fit(b, dtype)
    x, y = cast(a, dtype), cast(b, dtype)
    if operation is operator.pow and dtype.kind not in "biu" and y == 2:
        return in_class_of(x * x, a, b)
    if operation is operator.pow and kind_of(x) == "f":
        return in_class_of(in_library("pow", dtype, x, y), a, b)
    return in_class_of(operation(x, y), a, b)


def unary(operation: Callable[[Any], Any], number: Any) -> Any:
    if not is_weak(number):
        return operation(number)
    if is_large(number):
        return weak(operation(number))
    return weak(operation(cast(number, common_dtype(number, 0))))


def problem_with(symbol: str, a: Any, b: Any, result: Any) -> ArithmeticError | None:
    """What debug=True reports, if an operator's result on integers is not the true one."""
    if kind_of(result) not in ("i", "u") or symbol not in _TRUE:
        return None
    if symbol in ("//", "%") and b == 0:
        return ZeroDivisionError("integer division by zero")
    if symbol == "<<" and (not is_weak(result) or is_large(a) or is_large(b)):
        return None
    if _TRUE[symbol](int(a), int(b)) == int(result):
        return None
    type_ = "int" if is_weak(result) else result.dtype
    return OverflowError(f"{a} {symbol} {b} overflows {type_}")


def meet(chosen: Any, other: Any) -> Any:
    """`chosen`, in the type that it has after a choice between the two."""
    if not kind_of(chosen) or not kind_of(other) or (is_integer(chosen) and is_integer(other)):
        return chosen
    return in_class_of(cast(chosen, common_dtype(chosen, other)), chosen, other)

"""The functions on numbers: of `math`, `cmath`, NumPy and the language itself."""

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..library import complexes, floats
from . import numbers
from .memory import element
from .numbers import (
    Dtype,
    cast,
    common_dtype,
    in_class_of,
    in_library,
    is_integer,
    is_weak,
    kind_of,
)

Function = Callable[..., Any]

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

# These are computed as in compiled code on a CPU. NumPy's own vary with the
# processor, and `math` raises errors.
_IN_LIBRARY = {
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh"),
    *("acosh", "atanh", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf"),
    *("erfc", "gamma", "lgamma", "hypot", "pow", "fmod", "remainder", "sqrt", "nextafter"),
}


def _stays_single(*arguments: Any) -> bool:
    """Whether `math` and `cmath` keep float32 or complex64 for these arguments."""
    given = [number for number in arguments if kind_of(number)]
    sample = common_dtype(*given or [0]).type(0)
    return not is_integer(sample) and sample.real.dtype.itemsize <= 4


def _like(result: Any, is_single: bool) -> Any:
    if isinstance(result, tuple):
        return tuple(_like(item, is_single) for item in result)
    if is_integer(result) or not is_single:
        return numbers.weak(result)
    return np.complex64(result) if kind_of(result) == "c" else np.float32(result)


def _math(name: str, *arguments: Any, **keywords: Any) -> Any:
    is_single = _stays_single(*arguments)
    if name in ("floor", "ceil", "trunc"):
        return _rounded(getattr(np, name), *arguments)
    if name == "log" and len(arguments) == 2:
        return numbers.binary(operator.truediv, *(_math(name, number) for number in arguments))
    if name in _IN_LIBRARY and not keywords and (name != "hypot" or len(arguments) == 2):
        return _like(in_library(name, _FLOAT32 if is_single else _FLOAT64, *arguments), is_single)
    if name == "ulp" and is_single:
        return floats.ulp(np.float32(*arguments))
    if name == "ldexp":
        is_single = _stays_single(arguments[0])
        return _like(
            np.ldexp(float(arguments[0]), cast(float(arguments[1]), np.dtype("i"))), is_single
        )
    return _like(getattr(math, name)(*arguments, **keywords), is_single)


def _cmath(name: str, *arguments: Any) -> Any:
    is_single = _stays_single(*arguments)
    if name == "rect":
        size, turn = (cast(number, _FLOAT32 if is_single else _FLOAT64) for number in arguments)
        return _like(complex(*complexes.rect(size, turn)), is_single)
    function = getattr(np, f"arc{name[1:]}" if name.startswith("a") else name)
    first, *base = (function(cast(z, np.dtype("F" if is_single else "D"))) for z in arguments)
    return _like(first / base[0] if base else first, is_single)


def _ufunc(ufunc: np.ufunc, *arguments: Any) -> Any:
    name = {"power": "pow", "float_power": "pow", "remainder": "%"}.get(
        ufunc.__name__, ufunc.__name__.replace("arc", "a")
    )
    result = ufunc(*(arguments if name == "ldexp" else numbers.beside_bfloat16(*arguments)))
    if name in _IN_LIBRARY and name != "nextafter" and kind_of(result) == "f":
        return in_library(name, result.dtype, *arguments)
    if name.startswith("logaddexp") and all(map(math.isfinite, arguments)):
        return cast(_log_of_sum(name[6:], result.dtype, *arguments), result.dtype)
    return result


def _log_of_sum(power: str, dtype: Dtype, *exponents: Any) -> Any:
    wide = _FLOAT64 if dtype == _FLOAT64 else _FLOAT32
    a, b = (cast(cast(number, dtype), wide) for number in exponents)
    if a == b:
        return a + (math.log(2) if power == "exp" else 1)
    rest = in_library("log1p", wide, in_library(power, wide, -abs(a - b)))
    return max(a, b) + (rest if power == "exp" else rest * math.log2(math.e))


def round_(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _rounded(np.rint, number)
    result = round(number, ndigits) if is_weak(number) else np.round(number, ndigits)
    return in_class_of(result, number) if math.isfinite(result) else number


def _rounded(function: Function, number: Any) -> Any:
    """To a Python int."""
    return numbers.convert(number if is_integer(number) else function(float(number)), int)


def clamped(conversion: Function, usual: Function, *arguments: Any, **keywords: Any) -> Any:
    """A conversion that is an argument of min() or max() takes any finite float."""
    number = element(arguments[0]) if len(arguments) == 1 and not keywords else None
    if kind_of(number) == "f" and math.isfinite(real := float(number or 0)):
        return numbers.Unbounded(conversion(real))
    return usual(*arguments, **keywords)


def _construct(class_: type, *arguments: Any) -> Any:
    if class_ in (bool, np.bool_):
        return class_(bool(*arguments))
    if len(arguments) == 2:
        part = type(np.dtype(class_).type(0).real)
        return class_(complex(*(numbers.convert(number, part) for number in arguments)))
    if arguments and kind_of(arguments[0]):
        return numbers.convert(arguments[0], class_)
    return class_(*arguments)


def _is_number_class(target: object) -> bool:
    if isinstance(target, type) and issubclass(target, np.generic):
        return not issubclass(target, np.flexible)
    return any(target is class_ for class_ in (bool, int, float, complex))


def find(target: Any) -> Function | None:
    """What stands for a function of `math` or `cmath`, a ufunc or a number type."""
    if isinstance(target, np.ufunc):
        return functools.partial(_ufunc, target)
    if _is_number_class(target):
        return functools.partial(_construct, target)
    for module, function in ((math, _math), (cmath, _cmath)):
        if getattr(target, "__self__", None) is module:
            return functools.partial(function, target.__name__)
    return None


def absolute(number: Any) -> Any:
    if kind_of(number) == "c":
        part = np.asarray(number).real.dtype
        return in_class_of(in_library("hypot", part, number.real, number.imag), number)
    return numbers.unary(abs, number)


def _in_own_type(name: str, *arguments: Any) -> Any:
    dtype = common_dtype(*arguments)
    if is_integer(dtype.type(0)):
        return float(in_library(name, _FLOAT64, *arguments))
    return in_class_of(in_library(name, dtype, *arguments), *arguments)


def _fma(*arguments: Any) -> Any:
    dtype = common_dtype(*arguments)
    if dtype.itemsize != 2 or is_integer(dtype.type(0)):
        return _in_own_type("fma", *arguments)
    a, b, c = (float(cast(number, dtype)) for number in arguments)
    total = a * b + c  # the product is exact
    lost = math.fsum([a * b, c, -total]) if math.isfinite(total) else 0
    is_even = np.float64(total).view(np.int64) % 2 == 0
    return cast(math.nextafter(total, lost * math.inf) if lost and is_even else total, dtype)


def _on_bits(function: Callable[[str], int], number: Any) -> int:
    """Gives `function` the binary digits of an integer, in its own width."""
    width = 8 * common_dtype(number).itemsize
    return function(f"{int(number) % (1 << width):0{width}b}")


def _bit_reverse(x: Any) -> Any:
    return in_class_of(cast(_on_bits(lambda bits: int(bits[::-1], 2), x), common_dtype(x)), x)


def _mul_hi(a: Any, b: Any) -> Any:
    dtype = common_dtype(a, b)
    numbers.require_fit(a, dtype)
    numbers.require_fit(b, dtype)
    high = int(cast(a, dtype)) * int(cast(b, dtype)) >> 8 * dtype.itemsize
    return in_class_of(cast(high, dtype), a, b)


STUBS: dict[str, Function] = {
    "fma": _fma,
    "rsqrt": lambda x: numbers.binary(operator.truediv, 1.0, _in_own_type("sqrt", x)),
    "popcount": functools.partial(_on_bits, lambda bits: bits.count("1")),
    "leading_zeros": functools.partial(_on_bits, lambda bits: len(bits) - len(bits.lstrip("0"))),
    "trailing_zeros": functools.partial(_on_bits, lambda bits: len(bits) - len(bits.rstrip("0"))),
    "bit_reverse": _bit_reverse,
    "mul_hi": _mul_hi,
}

# The methods of numbers that Python's or NumPy's lack, or that mean something else there.
METHODS: dict[str, Function] = {
    "astype": lambda number, dtype: cast(number, np.dtype(dtype)),
    "view": lambda number, dtype: np.asarray(number).view(dtype)[()],
    "item": numbers.weak,
    "conj": lambda number: number.conjugate() if is_weak(number) else np.conjugate(number),
    "bit_count": lambda number: int(number).bit_count(),
    "bit_length": lambda number: int(number).bit_length(),
    "is_integer": lambda number: float(number).is_integer(),
}

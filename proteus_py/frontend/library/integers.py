"""The functions of `math` on integers. They fail where a result does not fit in 64 bits."""

import math
import operator
from typing import Any

import numpy as np

from ..language import mul_hi
from . import replaces


def _size(number: Any) -> Any:
    bits = operator.index(number).astype(np.uint64)  # type: ignore[attr-defined]
    return -bits if number < 0 else bits


def _product(a: Any, b: Any) -> Any:
    if mul_hi(a, b):
        raise OverflowError("the result does not fit in 64 bits")
    return a * b


def _euclid(a: Any, b: Any) -> Any:
    while b:
        a, b = b, a % b
    return a


@replaces(math.gcd)
def gcd(*numbers: Any) -> Any:
    result = np.uint64(0)
    for number in numbers:
        result = _euclid(_size(number), result)
    return int(result)


@replaces(math.lcm)
def lcm(*numbers: Any) -> Any:
    result = np.uint64(1)
    for number in numbers:
        result = _product(result // _euclid(_size(number), result), _size(number))
    return int(result)


def wrapping_lcm(a: Any, b: Any) -> Any:
    """NumPy's."""
    return _size(a) // _euclid(_size(a), _size(b)) * _size(b)


def _natural(number: Any) -> Any:
    if number < 0:
        raise ValueError("expected an integer that is not negative")
    return np.uint64(operator.index(number))


@replaces(math.isqrt)
def isqrt(n: Any, /) -> Any:
    square = _natural(n)
    # Rounding can make the float's root too large by one, but never too small.
    root = min(np.uint64(math.sqrt(square)), np.uint64(0xFFFFFFFF))
    return int(np.int64(root)) - int(root * root > square)


@replaces(math.perm, math.factorial)
def perm(n: Any, k: Any = None, /) -> Any:
    factor = _natural(n)
    count = factor if k is None else _natural(k)
    result = np.uint64(count <= factor)
    while count and result:
        result, factor, count = _product(result, factor), factor - 1, count - 1
    return int(result)


@replaces(math.comb)
def comb(n: Any, k: Any, /) -> Any:
    """Divides first, so that no step on the way is larger than the result."""
    total, chosen = _natural(n), _natural(k)
    result, step = np.uint64(chosen <= total), np.uint64(0)
    while result and step < min(chosen, total - chosen):
        factor, step = total - step, step + 1
        common = _euclid(result, step)
        result = _product(result // common, factor // (step // common))
    return int(result)

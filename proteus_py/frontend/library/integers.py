"""The functions of `math` on integers. As all Python ints in a kernel, results wrap at 64 bits."""

import math
import operator
from typing import Any

import numpy as np

from . import replaces


def _size(number: Any) -> Any:
    bits = np.uint64(operator.index(number))
    return -bits if number < 0 else bits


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
        result = result // _euclid(_size(number), result) * _size(number)
    return int(result)


def _natural(number: Any) -> Any:
    if number < 0:
        raise ValueError("expected an integer that is not negative")
    return np.uint64(operator.index(number))


@replaces(math.isqrt)
def isqrt(n: Any, /) -> Any:
    square = _natural(n)
    # Rounding can make the float's root too large by one, but never too small.
    root = min(np.uint64(math.sqrt(square)), np.uint64(0xFFFFFFFF))
    return int(root) - int(root * root > square)


@replaces(math.perm, math.factorial)
def perm(n: Any, k: Any = None, /) -> Any:
    factor = _natural(n)
    count = factor if k is None else _natural(k)
    result = int(count <= factor)
    while count and result:  # a product of 66 factors in a row has wrapped to 0
        result, factor, count = result * int(factor), factor - 1, count - 1
    return result


@replaces(math.comb)
def comb(n: Any, k: Any, /) -> Any:
    """Divides last, by an inverse modulo 2**64, so that no step on the way loses bits."""
    total, chosen = _natural(n), _natural(k)
    if chosen > total:
        return 0
    above, below, twos = 1, 1, 0
    for step in range(int(min(chosen, total - chosen))):
        factor, divisor = total - np.uint64(step), step + 1
        while not factor & 1:
            factor, twos = factor >> 1, twos + 1
        while not divisor & 1:
            divisor, twos = divisor >> 1, twos - 1
        above, below = above * int(factor), below * divisor
    inverse = below  # right in 3 bits, and each round of Newton's method doubles that
    for _ in range(5):
        inverse *= 2 - below * inverse
    return above * inverse << twos

"""Random bits, and the arithmetic that makes numbers of them.

It uses only operations that IEEE 754 defines to the last bit, so every target agrees. It also
runs as plain Python, where NumPy warns of overflow, so nothing here wraps.
"""

import math
from typing import Any

import numpy as np

from .compiling import refuse

_WORD = 0xFFFFFFFF

# Taylor's series of atanh(s) / s and of sin(a) / a, in the square, from the highest term down.
_ATANH = tuple(1 / (2 * n + 1) for n in reversed(range(11)))
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(11)))


def _halves(number: Any) -> Any:
    return np.uint32(number & _WORD), np.uint32(number >> 32 & _WORD)


def _block(seed: Any, stream: Any, counter: Any) -> Any:
    """Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as
    1, 2, 3" (2011)."""
    (a, b), (c, d) = _halves(counter), _halves(stream)
    low_key, high_key = _halves(seed)
    for round_ in range(10):
        a_low, a_high = _halves(np.uint64(a) * 0xD2511F53)
        c_low, c_high = _halves(np.uint64(c) * 0xCD9E8D57)
        a = c_high ^ b ^ np.uint32(int(low_key) + round_ * 0x9E3779B9 & _WORD)
        c = a_high ^ d ^ np.uint32(int(high_key) + round_ * 0xBB67AE85 & _WORD)
        b, d = c_low, a_low
    return a, b, c, d


def require_integers(*numbers: Any) -> None:
    for number in numbers:
        if not isinstance(number, (int, np.integer)):
            refuse("pj.random expected an integer", "convert it with int()")


def _in_64_bits(number: Any) -> Any:
    return number if isinstance(number, np.uint64) else int(number)


def draw(state: Any) -> Any:
    is_row = isinstance(state, np.ndarray) and state.ndim == 1 and state.itemsize == 8
    if not (is_row or (isinstance(state, tuple) and len(state) == 3)):
        refuse(
            "this is not a state of pj.random",
            "pass one row of pj.random.states(), as in states[i], or (seed, stream, counter)",
        )
    seed, stream, counter = state
    require_integers(seed, stream, counter)
    if is_row:
        state[2] = counter + 1
    return _block(_in_64_bits(seed), _in_64_bits(stream), _in_64_bits(counter))


def float_class(dtype: Any) -> Any:
    class_ = np.dtype(dtype).type
    if class_ is not np.float32 and class_ is not np.float64:
        refuse("pj.random makes only float32 and float64", "convert the result")
    return class_


def below(words: Any, count: Any) -> Any:
    """`count` times the fraction that all 128 bits spell, rounded down."""
    count_low, count_high = _halves(count)
    carry = np.uint64(0)
    for word in words[::-1]:
        part = np.uint64(word) * count_low + (carry & _WORD)
        carry = np.uint64(word) * count_high + (part >> 32) + (carry >> 32)
    return carry


def uniform(words: Any, real: Any) -> Any:
    if real is np.float32:
        return real(words[0] >> 8) * 2.0**-24
    return real((np.uint64(words[0]) << 32 | words[1]) >> 11) * 2.0**-53


def _series(terms: Any, square: Any) -> Any:
    total = type(square)(terms[0])
    for term in terms[1:]:
        total = total * square + term
    return total


def _log(x: Any) -> Any:
    real = type(x)
    fraction, exponent = math.frexp(x)
    near_one = real(fraction)
    if near_one < 0.70703125:
        near_one, exponent = near_one * 2, exponent - 1
    s = (near_one - 1) / (near_one + 1)
    terms = _ATANH[-5:] if real is np.float32 else _ATANH
    return real(np.int32(exponent)) * 0.6931471805599453 + 2 * s * _series(terms, s * s)


def normal(words: Any, real: Any) -> Any:
    """Box and Muller's method. The sine over half a turn is distributed as over a whole one."""
    a, b, c, d = words
    chance = (real(a) + (real(b) + 0.5) * 2.0**-32) * 2.0**-32
    angle = (real(c.view(np.int32)) + (real(d) + 0.5) * 2.0**-32) * (math.pi * 2.0**-32)
    sine = angle * _series(_SINE[-7:] if real is np.float32 else _SINE, angle * angle)
    return np.sqrt(-2 * _log(chance)) * sine

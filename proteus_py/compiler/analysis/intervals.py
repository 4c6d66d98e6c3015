"""What LLVM's integer operations do to intervals. Every value is read as signed."""

import functools
import operator
from collections.abc import Callable

Interval = tuple[int, int]  # the least and the greatest value


@functools.cache
def whole(bits: int) -> Interval:
    return -(1 << bits - 1), (1 << bits - 1) - 1


def within(inner: Interval, outer: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def hull(*intervals: Interval) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return min(lows), max(highs)


def meet(a: Interval, b: Interval) -> Interval | None:
    low, high = max(a[0], b[0]), min(a[1], b[1])
    return (low, high) if low <= high else None


def _corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    values = [function(x, y) for x in a for y in b]
    return min(values), max(values)


def _quotient(x: int, y: int) -> int:
    return x // y if x >= 0 else -(-x // y)


_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "smin": min,
    "smax": max,
}
_SIGNED_TWIN = {"umin": "smin", "umax": "smax", "udiv": "sdiv", "lshr": "ashr"}


def _exact(opcode: str, a: Interval, b: Interval, bits: int) -> Interval | None:
    """The results before they wrap, or None if nothing is known of them."""
    if a[0] >= 0 and b[0] >= 0:
        opcode = _SIGNED_TWIN.get(opcode, opcode)
    naturals = [high for low, high in (a, b) if low >= 0]
    if opcode in _MONOTONIC:
        return _corners(_MONOTONIC[opcode], a, b)
    if opcode in ("shl", "ashr") and within(b, (0, bits - 1)):
        return _corners(operator.lshift if opcode == "shl" else operator.rshift, a, b)
    if opcode == "lshr" and within(b, (1, bits - 1)):
        return 0, (1 << bits) - 1 >> b[0]
    if opcode == "sdiv" and b[0] > 0:
        return _corners(_quotient, a, b)
    if opcode == "sdiv":
        return hull(a, (-a[1], -a[0]))
    if opcode == "srem":
        most = max(-b[0], b[1], 1) - 1
        return meet(hull(a, (0, 0)), (-most, most))
    if opcode == "usub.sat" and len(naturals) == 2:
        return max(a[0] - b[1], 0), max(a[1] - b[0], 0)
    if opcode in ("and", "umin", "urem") and naturals:
        return 0, min(naturals)
    if opcode in ("and", "or", "xor"):
        limit = 1 << max((end if end >= 0 else ~end).bit_length() for end in (*a, *b))
        return (0 if len(naturals) == 2 else -limit), limit - 1
    return None


@functools.lru_cache(maxsize=4096)  # unrolled code asks the same again and again
def binary(opcode: str, a: Interval, b: Interval, bits: int, may_wrap: bool) -> Interval:
    exact, everything = _exact(opcode, a, b, bits), whole(bits)
    if exact is None or (may_wrap and not within(exact, everything)):
        return everything
    return meet(exact, everything) or everything


def cast(opcode: str, a: Interval, source_bits: int, bits: int) -> Interval:
    if opcode == "zext" and a[0] < 0:
        return 0, (1 << source_bits) - 1
    return a if within(a, whole(bits)) else whole(bits)


def satisfying(a: Interval, predicate: str, b: Interval) -> Interval | None:
    """Those of `a` for which the comparison with some value of `b` holds."""
    if predicate == "eq":
        return meet(a, b)
    if predicate == "ne":
        if b[0] != b[1]:
            return a
        return meet(a, (a[0] + (a[0] == b[0]), a[1] - (a[1] == b[0])))
    is_unsigned, is_strict = predicate[0] == "u", predicate[2] == "t"
    if is_unsigned and b[0] < 0:
        return a
    if predicate[1] == "l":
        return meet(a, (0 if is_unsigned else a[0], b[1] - is_strict))
    return a if is_unsigned and a[0] < 0 else meet(a, (b[0] + is_strict, a[1]))

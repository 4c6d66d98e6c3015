"""Operations among the 32 threads of a warp, its lanes.

Every lane in `mask` that has not returned must make the same call with the same mask. It is
given by name, since CUDA and numba-cuda put it first, and any order of integers would compile.
"""

import operator
from typing import Any

import numpy as np

from ..library import scalars
from . import popcount, trailing_zeros
from .stub import stub

__all__ = [
    "ALL", "active_mask", "all", "any", "ballot", "lane", "match_all", "match_any", "max", "min",
    "reduce", "shuffle", "shuffle_down", "shuffle_up", "shuffle_xor", "size", "sum", "sync",
]  # fmt: skip

size = 32
ALL = 0xFFFFFFFF


@stub
def lane() -> Any:
    """This thread's number in its warp."""


@stub
def active_mask() -> Any:
    """Some of the lanes that are at this point together, this one among them, as a uint32."""


@stub
def sync(mask: Any = ALL) -> None:
    """Waits for the lanes in `mask`, and sees what they wrote."""


@stub
def shuffle(value: Any, lane: Any, *, mask: Any = ALL) -> Any:
    """The `value` of the given lane, modulo 32."""


@stub
def shuffle_up(value: Any, delta: Any, *, mask: Any = ALL) -> Any:
    """The `value` of the lane `delta` below; its own where there is none."""


@stub
def shuffle_down(value: Any, delta: Any, *, mask: Any = ALL) -> Any:
    """The `value` of the lane `delta` above; its own where there is none."""


@stub
def shuffle_xor(value: Any, bits: Any, *, mask: Any = ALL) -> Any:
    """The `value` of the lane whose number differs in `bits`."""


@stub
def ballot(predicate: Any, *, mask: Any = ALL) -> Any:
    """The lanes whose predicate holds, as the bits of a uint32."""


@stub
def any(predicate: Any, *, mask: Any = ALL) -> Any:
    """Whether the predicate holds in any lane."""


@stub
def all(predicate: Any, *, mask: Any = ALL) -> Any:
    """Whether the predicate holds in all lanes."""


@stub
def match_any(value: Any, *, mask: Any = ALL) -> Any:
    """The lanes whose number has the same bits as this one's, as a uint32."""


@stub
def match_all(value: Any, *, mask: Any = ALL) -> Any:
    """Whether the number has the same bits in all lanes."""


# The rest is compiled from this source.


def reduce(value: Any, operation: Any, *, mask: Any = ALL) -> Any:
    """The values of all lanes, combined in the order of the lanes by an associative `operation`.

    Every lane gets the result. Neighbours are combined first, then pairs of pairs and so on, on
    every target alike.
    """
    present, own = ballot(True, mask=mask), np.uint32(lane())
    for width in (1, 2, 4, 8, 16):
        # Each lane holds the result for its group of `width`, and asks one of the next group.
        first = (own ^ width) & 32 - width
        others = present >> first & (1 << width) - 1
        other = shuffle(
            value, first + np.uint32(trailing_zeros(others)) if others else own, mask=mask
        )
        if others:
            value = operation(other, value) if own & width else operation(value, other)
    return value


def _reduce_either_way(value: Any, operation: Any, mask: Any) -> Any:
    """For an operation whose operands can be swapped, a full warp needs less arithmetic."""
    if ballot(True, mask=mask) != ALL:
        return reduce(value, operation, mask=mask)
    for width in (1, 2, 4, 8, 16):
        value = operation(value, shuffle_xor(value, width))
    return value


def sum(value: Any, *, mask: Any = ALL) -> Any:
    """The sum over the lanes, in the type of `value`. Bools are counted."""
    if isinstance(value, (bool, np.bool_)):
        return popcount(ballot(value, mask=mask))
    return _reduce_either_way(value, operator.add, mask)


def min(value: Any, *, mask: Any = ALL) -> Any:
    """The least value of the lanes, ignoring NaNs."""
    return _reduce_either_way(value, scalars.least, mask)


def max(value: Any, *, mask: Any = ALL) -> Any:
    """The greatest value of the lanes, ignoring NaNs."""
    return _reduce_either_way(value, scalars.greatest, mask)

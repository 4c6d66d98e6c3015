"""How the threads of a launch cover a nest of loops. This is kernel code.

A schedule is a constant of its kernel. Its `run` takes sizes, which are arguments, and calls
`visit` with a position along each loop, outermost first. Positions count from 0. It does the work
of the block that it runs in, unless `block` names another.
"""

from dataclasses import dataclass
from typing import Any

import proteus_py as pj

from .integers import unsigned

FAR = 1 << 59


def _bounded(number: int) -> int:
    """Changes no number that it is given, but tells the compiler that sums with it cannot wrap."""
    return min(max(number, 0), FAR - 1)


def index_at(axis: Any, position: int) -> int:
    if not isinstance(axis, tuple):
        return int(pj.i64(axis[position]))
    floor, rest, step = axis  # the start is their sum
    if step is not None:
        position *= step
    if floor is not None:
        position = position + _bounded(rest) + floor
    elif rest is not None:
        position += rest
    return position


def unravel(number: int, counts: Any) -> Any:
    """Unsigned, since Python's own division has to round down."""
    rest = unsigned(number)
    positions: Any = ()
    for count in reversed(counts[1:]):
        positions = (int(pj.i64(rest % unsigned(count))), *positions)
        rest //= unsigned(count)
    return (int(pj.i64(rest)), *positions)


def _take_turns(visit: Any, outer: Any, first: int, count: int, lane: Any) -> None:
    for turn in range(count):
        lane[()] = turn
        visit((*outer, _bounded(first) + turn))


def _sweep(visit: Any, outer: Any, bounds: Any, lanes: int, lane: Any) -> None:
    """Loops over a box. Successive points take turns among the lanes of the reducers: that fixes
    the order of a sum in a form that can be vectorized."""
    if len(bounds) == 0:
        visit(outer)
        return
    low, high = bounds[0]
    if len(bounds) > 1 or lanes == 1:
        for position in range(low, high):
            _sweep(visit, (*outer, position), bounds[1:], lanes, lane)
        return
    # With a fixed count LLVM unrolls the loop, and keeps the lanes in vector registers.
    while low + lanes <= high:
        _take_turns(visit, outer, low, lanes, lane)
        low += lanes
    _take_turns(visit, outer, low, high - low, lane)


def _whole(counts: Any) -> Any:
    bounds: Any = ()
    for count in counts:
        bounds += ((0, _bounded(count)),)
    return bounds


@dataclass(frozen=True)
class Points:
    """A thread for each point of the outer loops; with none of those, one thread."""

    collapse: int

    def run(self, visit: Any, inner_counts: Any, lanes: int, lane: Any, block: Any) -> None:
        outer: Any = ()
        if self.collapse:
            outer = (pj.grid(1),) if self.collapse == 1 else pj.grid(self.collapse)[::-1]
        _sweep(visit, outer, _whole(inner_counts), lanes, lane)


@dataclass(frozen=True)
class Tiles:
    """Each thread of a CPU takes a run of tiles."""

    def run(self, visit: Any, sizes: Any, lanes: int, lane: Any, block: Any) -> None:
        counts, tile, across, total, share = sizes
        first = (pj.grid(1) if block is None else block) * share
        for number in range(first, min(first + share, total)):
            bounds: Any = ()
            for at, side, count in zip(unravel(number, across), tile, counts, strict=True):
                bounds += ((_bounded(at * side), _bounded(min(at * side + side, count))),)
            _sweep(visit, (), bounds, lanes, lane)


@dataclass(frozen=True)
class Blocks:
    """The blocks of a GPU stride over the tiles of the outer loops, and its threads over a tile."""

    tile: tuple[int, ...]
    points: int  # in a tile
    threads: int

    def _point(self, corner: Any, rank: int) -> Any:
        point: Any = ()
        for start, offset in zip(corner, unravel(rank, self.tile), strict=True):
            point += (start + offset,)
        return point

    def run(self, visit: Any, sizes: Any, lanes: int, lane: Any, block: Any) -> None:
        counts, across, total, blocks = sizes
        inner = _whole(counts[len(self.tile) :])
        number = pj.block_idx.x if block is None else block
        while number < total:
            corner: Any = ()
            is_full = True
            for at, side, count in zip(unravel(number, across), self.tile, counts):  # noqa: B905
                corner += (_bounded(at * side),)
                is_full &= corner[-1] + side <= count
            number += blocks
            # With no branch between a thread's points, the loads of all are in flight at once.
            if self.points > self.threads and self.points % self.threads == 0 and is_full:
                for turn in range(self.points // self.threads):
                    point = self._point(corner, turn * self.threads + pj.thread_idx.x)
                    _sweep(visit, point, inner, lanes, lane)
                continue
            rank = pj.thread_idx.x
            while rank < self.points:
                point, is_inside = self._point(corner, rank), True
                for position, count in zip(point, counts):  # noqa: B905
                    is_inside &= position < count
                if is_inside:
                    _sweep(visit, point, inner, lanes, lane)
                rank += self.threads


@dataclass(frozen=True)
class Nest:
    """Calls a body with the indices of the user's segments."""

    schedule: Points | Tiles | Blocks
    depths: tuple[int, ...]  # of each segment's loop

    def run(self, segments: Any, sizes: Any, body: Any, lanes: int, lane: Any, block: Any) -> None:
        def visit(positions: Any) -> None:
            indices: Any = ()
            for axis, depth in zip(segments, self.depths, strict=True):
                indices += (index_at(axis, positions[depth]),)
            body(*indices)

        self.schedule.run(visit, sizes, lanes, lane, block)

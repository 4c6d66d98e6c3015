"""The bytes that a loop touches, and how two loops depend on each other through them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..compiler.analysis import intervals
from ..compiler.analysis.collisions import Span, is_same_thread
from ..compiler.analysis.intervals import Interval
from ..compiler.analysis.linear_forms import Atom, Bounds, Form

# All footprints share these, and each has its own bounds for them.
POSITIONS = [Atom(axis) for axis in range(64)]

_NEVER_EQUAL = [Atom(len(POSITIONS))]
_WITHIN_ARRAY = len(POSITIONS) + 1
_MOST_PAIRS = 4000


def indices_of(ranges: Sequence[range], bounds: Bounds) -> list[Form]:
    """With a step of 1 a position is the index itself, so that ranges which overlap agree on it."""
    indices = []
    for atom, each in zip(POSITIONS, ranges, strict=False):
        if each.step == 1:
            bounds.learn(Form.of(atom), (each.start, each.stop - 1))
            indices.append(Form.of(atom))
        else:
            bounds.learn(Form.of(atom), (0, len(each) - 1))
            indices.append(Form(((atom, each.step),), each.start))
    return indices


class Region(NamedTuple):
    """The memory of an array."""

    name: str
    address: int
    reach: Interval  # its first and its last byte

    @staticmethod
    def of(name: str, address: int, sizes: Sequence[int], itemsize: int) -> "Region":
        """`sizes` are its shape and then its strides."""
        shape, strides = sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :]
        steps = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
        low, high = (address + sum(side(step, 0) for step in steps) for side in (min, max))
        return Region(name, address, (0, -1) if 0 in shape else (low, high + itemsize - 1))


class Dependence(NamedTuple):
    array: str  # as the later loop calls it
    is_pointwise: bool  # only iterations with the same indices depend on each other


class _Access(NamedTuple):
    span: Span
    reach: Interval
    writes: bool


class Footprint:
    """An index is taken to stay inside its array, as it must in any kernel."""

    def __init__(
        self,
        ranges: Sequence[range],
        bounds: Bounds,
        touches: Iterable[tuple[Region, Form | None, int, bool]],
    ) -> None:
        # Two loops mean the same index by the same position if they agree in these.
        self._grid = [each.step != 1 and (each.start, each.step) for each in ranges]
        self._accesses: dict[Region, dict[_Access, None]] = defaultdict(dict)
        for region, offset, size, writes in touches:
            start = Form.of(Atom(_WITHIN_ARRAY, region.reach))
            if offset is not None:
                start = offset.plus(Form((), region.address))
            low, high = bounds.of(start)
            if reach := intervals.meet((low, high + size - 1), region.reach):
                self._accesses[region][_Access(Span(start, size, bounds), reach, writes)] = None

    def dependence_on(self, earlier: "Footprint") -> Dependence | None:
        """None if neither loop touches a byte that the other writes."""
        found, indices = None, POSITIONS[: len(self._grid)]
        for region, other in itertools.product(self._accesses, earlier._accesses):
            if not intervals.meet(region.reach, other.reach):
                continue
            pairs = [
                (a.span, b.span)
                for a, b in itertools.product(self._accesses[region], earlier._accesses[other])
                if (a.writes or b.writes) and intervals.meet(a.reach, b.reach)
            ]
            if len(pairs) > _MOST_PAIRS:
                return Dependence(region.name, False)
            for a, b in pairs:
                if is_same_thread(a, b, _NEVER_EQUAL):
                    continue
                if self._grid != earlier._grid or not is_same_thread(a, b, indices):
                    return Dependence(region.name, False)
                found = Dependence(region.name, True)
        return found

"""Bounds the memory that a GPU's kernel touches, and proves that its threads are independent.

They are if none touches a byte that another writes, but for atomic operations. Two pointers are
taken to reach different memory. Code that relies on that has each launch check it.
"""

from collections import defaultdict
from collections.abc import Sequence

from ...core.behaviour import MOST_THREADS, Hint
from ...ir import Function
from .accesses import ANY_SIZE, Access, coordinate_of
from .collisions import Span, is_same_thread
from .intervals import Interval, hull
from .linear_forms import Form
from .origins import Origin, Origins, Stored
from .ranges import Ranges
from .thread_forms import ThreadForms
from .uniformity import uniformity

VECTOR_BYTES = 16

_MOST_PAIRS = 4000  # this keeps the proof to a small part of a compile
# Threads along each axis, by the number of axes, for arithmetic that would wrap in a larger launch.
_FEWER_THREADS = (1, 1 << 26, 1 << 14, 1 << 10)


def by_origin(accesses: Sequence[Access]) -> dict[Origin | None, list[Access]]:
    groups: dict[Origin | None, list[Access]] = defaultdict(list)
    for each in accesses:
        groups[each.origin].append(each)
    return dict(groups)


class Spans:
    """Where each access lies, in the launch that `forms` are for."""

    def __init__(self, forms: ThreadForms) -> None:
        self.forms = forms
        self._known: dict[Access, Span] = {}

    def __getitem__(self, access: Access) -> Span:
        if access not in self._known:
            scope = self.forms.scope(access.instruction.block)
            self._known[access] = Span(scope.offset(access.pointer), access.size, scope.bounds)
        return self._known[access]

    def reach(self, accesses: Sequence[Access]) -> Interval:
        """The first byte, and the one just past the last."""
        spans = [self[each] for each in accesses]
        low, high = hull(*(span.bounds.of(span.start) for span in spans))
        high += max(span.size for span in spans)
        is_unbounded = any(span.size == ANY_SIZE for span in spans)
        return -ANY_SIZE if is_unbounded else max(low, -ANY_SIZE), min(high, ANY_SIZE)

    def collide(self, accesses: Sequence[Access]) -> bool:
        """Of one origin."""
        spans = dict.fromkeys((self[a], a.writes, a.is_plain, a.commutes_as) for a in accesses)
        written = [each for each in spans if each[1]]
        if len(spans) * len(written) > _MOST_PAIRS:
            return True
        return any(
            (first[2] or first[2:] != second[2:])
            and not is_same_thread(first[0], second[0], self.forms.indices)
            for first in written
            for second in spans
        )

    def is_backward(self, access: Access) -> bool:
        terms, constant = self[access].start
        numbers = [constant, *(coefficient for _, coefficient in terms)]
        return min(numbers) < 0 and not any(each > 0 for each in numbers[1:])

    def is_unit_step(self, access: Access, axis: int) -> bool:
        step = dict(self[access].start.terms).get(self.forms.indices[axis], 0)
        return abs(step) == access.size

    def vector_hints(self, accesses: Sequence[Access]) -> Hint:
        """Of one origin."""
        places, found = {(self[each].start, each.writes) for each in accesses}, Hint(0)
        for each in (each for each in accesses if each.size < VECTOR_BYTES):
            (terms, constant), pair = self[each].start, 2 * each.size
            is_aligned = not any(c % pair for c in [constant, *dict(terms).values()])
            if is_aligned and (Form(terms, constant + each.size), each.writes) in places:
                found |= Hint.HAS_RUNS
            if self.is_unit_step(each, 0):
                found |= Hint.IS_NARROW
        return found


class Independence:
    """`function` is a kernel's entry point, with the known sizes of its launch folded."""

    def __init__(
        self, function: Function, origins: Origins, block: Sequence[int], grid: Sequence[int | None]
    ) -> None:
        self._function, self._origins, self._block, self._grid = function, origins, block, grid
        self._ranges = Ranges(function)
        self.spans = self._within([MOST_THREADS] * 3)  # these hold for any launch

    def _within(self, threads: Sequence[int]) -> Spans:
        sizes = zip(self._grid, self._block, threads, strict=True)
        blocks = [count or max(most // size, 1) for count, size, most in sizes]
        return Spans(ThreadForms(self._function, self._ranges, self._origins, self._block, blocks))

    def axes_of(self, accesses: Sequence[Access]) -> list[int]:
        """Along any other, all blocks would touch the same memory."""
        function, axes = self._function, []
        ends, everything = {b.terminator for b in function.blocks}, function.instructions()
        for axis in range(3):
            reads = [each for each in everything if coordinate_of(each) == ("ctaid", axis)]
            varying = uniformity(function, reads, ends).varying
            axes += [axis] * any(each.pointer in varying for each in accesses)
        return axes

    def _threads_that_fit(self, spans: Spans, accesses: Sequence[Access]) -> list[int]:
        """Along each axis, before the rows of a written array would run into each other."""
        most = [size * n for size, n in zip(self._block, spans.forms.most_blocks, strict=True)]
        for span in (spans[each] for each in accesses if each.writes):
            weights = {atom: abs(c) for atom, c in span.start.terms if not atom.is_uniform}
            for axis, index in enumerate(spans.forms.indices):
                low, high = span.bounds.of_atom(index)
                above = [c for c in weights.values() if c > weights.get(index, c)]
                if above and high - low >= (room := min(above) // weights[index]):
                    most[axis] = min(most[axis], room)
        return most

    def holds(self, accesses: Sequence[Access]) -> bool:
        """Where the grid is not known, it is taken to be no larger than the indices allow. The
        blocks of a larger one would collide, and those run in no fixed order under any compiler."""
        groups = by_origin(accesses)
        written = {o: group for o, group in groups.items() if any(a.writes for a in group)}
        if any(o is None or (isinstance(o, Stored) and o.holder in written) for o in groups):
            return not written

        def is_free(spans: Spans) -> bool:
            return not any(map(spans.collide, written.values()))

        if all(self._grid):
            return is_free(self.spans)
        axes = self.axes_of(accesses)
        for most in (MOST_THREADS, _FEWER_THREADS[len(axes)]):
            if is_free(wide := self._within([most if axis in axes else 1 for axis in range(3)])):
                return True
            narrow = self._within(self._threads_that_fit(wide, accesses))
            if narrow.forms.most_blocks != wide.forms.most_blocks and is_free(narrow):
                return True
        return False

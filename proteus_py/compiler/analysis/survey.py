"""Puts together what the analyses find of the entry point of an NVIDIA GPU's kernel."""

import functools
from collections.abc import Container, Iterator, Sequence

from ...core.behaviour import MOST_THREADS, VARIABLE, Footprint, Hint, Table
from ...core.job import Shape
from ...ir import Block, Function, Variable
from ...ir.control_flow import reachable
from .accesses import ANY_SIZE, thread_effects
from .arrangements import Arrangements, may_wait
from .independence import VECTOR_BYTES, Independence, by_origin
from .origins import Argument, Origin, Origins
from .tables import tables_of

_MOST_INSTRUCTIONS = 12_000  # of a kernel whose addresses are worked out


class Survey:
    def __init__(self, function: Function, shape: Shape, imports: Sequence[str]) -> None:
        self.function, self._shape = function, shape
        self.origins, self.size = Origins(function), function.size
        self.effects = thread_effects(function, self.origins)
        self._groups = by_origin(self.effects.accesses)
        self._written = [o for o, group in self._groups.items() if any(a.writes for a in group)]
        self.places: dict[Origin | None, tuple[int, int]] = {}  # as in a Footprint
        for origin in self._groups:
            if isinstance(origin, Argument):
                self.places[origin] = origin
            elif isinstance(origin, Variable) and origin.name in imports:
                self.places[origin] = VARIABLE, imports.index(origin.name)
        block = shape.block or ()
        self.arrangements = (
            Arrangements(function, self.effects, self.origins, block) if block else None
        )
        threads = (size * (count or 1) for size, count in zip(block, shape.grid, strict=False))
        self._is_small = self.size <= _MOST_INSTRUCTIONS and max(threads, default=0) <= MOST_THREADS

    @functools.cached_property
    def _independence(self) -> Independence | None:
        if not (self._shape.block and self._is_small):
            return None
        return Independence(self.function, self.origins, self._shape.block, self._shape.grid)

    @functools.cached_property
    def may_wait(self) -> bool:
        return may_wait(self.function, self.effects)

    @property
    def is_closed(self) -> bool:
        """Whether a launch knows every pointer through which it reaches memory."""
        return not self.effects.unseen and self._groups.keys() == self.places.keys()

    def is_independent(self, blocks: Container[Block] | None = None) -> bool:
        """Whether it is proved to have no data race. `blocks` are the only ones that count."""
        effects = self.effects
        if effects.uses_shared or effects.unseen not in ("", "prints") or not self._independence:
            return False
        counted = [a for a in effects.accesses if blocks is None or a.instruction.block in blocks]
        return self._independence.holds(counted)

    @property
    def are_distinct(self) -> bool:
        """Whether its parameters' attributes say that written memory has one pointer."""
        parameters = self.function.parameters
        marked = {Argument(n) for n, p in enumerate(parameters) if "noalias" in p.attributes}
        others = self._groups.keys() - marked
        return len(others) < 2 or others.isdisjoint(self._written)

    @property
    def obstacle(self) -> str:
        """As in a Behaviour."""
        if self.effects.unseen:
            return self.effects.unseen
        if self.may_wait:
            return "may wait for another block"
        if not self.is_closed:
            return "follows a pointer that is not among its arguments"
        is_passed = all(isinstance(each, Argument) for each in self._written)
        return "" if is_passed else "writes to a variable"

    @property
    def keeps_to_arrays(self) -> bool:
        """Of a Python kernel: whether it reaches only its arrays, and writes only those that it is
        taken to. Loaded code may be given an address as a number, or cast `const` away."""
        passed = {
            o: self.function.parameters[o.number] for o in self._groups if isinstance(o, Argument)
        }
        return all(
            each.type.kind == "pointer"
            and "byval" not in each.attributes
            and not (origin in self._written and "readonly" in each.attributes)
            for origin, each in passed.items()
        )

    def footprints(self, aligned: bool) -> Iterator[Footprint]:
        spans = self._independence and self._independence.spans
        for origin, (argument, offset) in self.places.items():
            group = self._groups[origin]
            reach = spans.reach(group) if spans else (-ANY_SIZE, ANY_SIZE)
            is_wide = aligned and spans and argument != VARIABLE and spans.vector_hints(group)
            floats = max(each.float_bytes for each in group)
            alignment = VECTOR_BYTES if is_wide else 1
            is_backward = not spans or any(map(spans.is_backward, group))
            is_written = origin in self._written
            yield Footprint(argument, offset, *reach, is_written, alignment, floats, is_backward)

    @functools.cached_property
    def tables(self) -> tuple[Table, ...]:
        if not self._independence:
            return ()
        spans = self._independence.spans
        return tables_of(self.function, self.effects, self.origins, spans, self.places)

    def _loads_after_store(self) -> bool:
        """Of another origin, and not through the read-only cache."""
        later: set[Block] = set()
        stores: dict[Block, Origin | None] = {}
        for each in self.effects.accesses:
            if each.writes:
                stores[each.instruction.block] = each.origin
            elif stores.get(each.instruction.block, each.origin) != each.origin:
                later.add(each.instruction.block)
        following = [each for block in stores for each in block.successors]
        later.update(reachable(following, lambda block: block.successors))
        return len(self._groups) > 1 and any(
            each.instruction.block in later and "invariant.load" not in each.instruction.metadata
            for each in self.effects.accesses
            if not each.writes
        )

    def hints(self) -> Hint:
        """Those on its threads and its memory."""
        if not (self.arrangements and self._independence and self.is_closed) or self.may_wait:
            return Hint(0)
        found, accesses = self.arrangements.hints, self.effects.accesses
        spans = self._independence.spans
        if 1 in self._independence.axes_of(accesses):
            along_x, along_y = (sum(spans.is_unit_step(a, n) for a in accesses) for n in (0, 1))
            found |= Hint.USES_Y | (Hint.IS_TRANSPOSED if along_y > along_x else Hint(0))
        for group in self._groups.values():
            found |= spans.vector_hints(group)
        return found | Hint.HAS_ALIASES if self._loads_after_store() else found

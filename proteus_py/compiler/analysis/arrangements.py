"""Decides in what other arrangements the threads of a GPU's kernel could run, if they have no data
race. `passes/remap_threads.py` makes them."""

import functools
from collections.abc import Iterable, Sequence

from ... import ir
from ...core.abi import WARP
from ...core.behaviour import Hint
from ...ir import Block, Function, Instruction, Value, Variable
from ...ir.control_flow import predecessors_of, reachable
from .accesses import ThreadEffects
from .divergence import Divergence, coordinates, lane_values, own_values
from .dominators import dominance
from .loops import find_loops
from .origins import SHARED, Origins


def may_wait(function: Function, effects: ThreadEffects) -> bool:
    """Whether a loop's course depends on what it reads of other blocks' writes, or the host's."""
    if not (effects.signals or effects.has_fence):
        return False
    for loop in find_loops(dominance(function)):
        polls = [each for each in effects.signals if each.block in loop.blocks]
        for access in effects.accesses if effects.has_fence else ():
            is_fixed = getattr(access.pointer, "block", None) not in loop.blocks
            polls += [access.instruction] * (is_fixed and access.instruction.block in loop.blocks)
        depending = Divergence(function, polls).varying if polls else set()
        stored = (e for e in depending if isinstance(e, Instruction) and e.opcode == "store")
        if not depending.isdisjoint(loop.exits) or any(
            each.block in loop.blocks and each.address.type.address_space == SHARED
            for each in stored
        ):
            return True
    return False


def shared_variables(function: Function) -> list[Variable]:
    used = (each for each in dict.fromkeys(function.uses()) if isinstance(each, Variable))
    return [each for each in used if each.type.address_space == SHARED]


class Arrangements:
    def __init__(
        self, function: Function, effects: ThreadEffects, origins: Origins, block: Sequence[int]
    ) -> None:
        self._function, self._effects, self._origins, self._block = (
            function,
            effects,
            origins,
            block,
        )
        self.keeps_blocks = effects.uses_shared or bool(effects.barriers)
        self.keeps_warps = effects.reads_lane or bool(effects.warp_operations)
        if self.keeps_warps and block[0] % WARP:  # its warps cross the rows
            self.keeps_blocks = True

    @functools.cached_property
    def _own(self) -> list[Value]:
        return own_values(self._function, self._effects, self._origins)

    @functools.cached_property
    def _meetings(self) -> list[tuple[list[Instruction], Divergence]]:
        """Each kind, with what differs between the threads that take part in it."""
        function, effects, found = self._function, self._effects, []
        if effects.barriers:
            places = coordinates(function, "tid")
            found.append((effects.barriers, Divergence(function, [*places, *self._own])))
        if effects.warp_operations:
            lanes = lane_values(function, self._block[0])
            found.append((effects.warp_operations, Divergence(function, [*lanes, *self._own])))
        return found

    def _stay_together(self) -> bool:
        """A thread that has ended counts as having arrived, and one that goes on would not."""
        return all(
            divergence.parted.isdisjoint(each.block for each in meetings)
            for meetings, divergence in self._meetings
        )

    def _before(self, meetings: Iterable[Instruction]) -> list[Block]:
        """The blocks whose branch may be followed by one of these."""
        earlier = [block for each in meetings for block in predecessors_of(each.block)]
        return reachable(earlier, predecessors_of)

    def _part_together(self) -> bool:
        """Where interleaved copies may take different ways, all threads that meet later do so."""
        if not self._meetings:
            return True
        function = self._function
        names = ("ctaid",) if self.keeps_blocks else ("ctaid", "tid")
        loads = (each for each in function.instructions() if each.opcode == "load")
        sources = [*coordinates(function, *names), *self._own, *filter(self._may_be_shared, loads)]
        differing = Divergence(function, sources).varying
        return not any(
            block.terminator in differing and block.terminator in divergence.varying
            for meetings, divergence in self._meetings
            for block in self._before(meetings)
        )

    def _may_be_shared(self, load: Instruction) -> bool:
        spaces = (getattr(each, "type", None) for each in self._origins.of(load.address))
        return any(each and each.address_space == SHARED for each in (load.address.type, *spaces))

    @property
    def shared_bytes(self) -> int | None:
        """None if some is dynamic."""
        variables, layout = shared_variables(self._function), ir.DataLayout(self._function.module)
        is_static = all(each.is_defined for each in variables)
        return sum(layout.size(each.value_type) for each in variables) if is_static else None

    @functools.cached_property
    def hints(self) -> Hint:
        effects = self._effects
        is_ordered = any(not (each.is_plain or each.commutes_as) for each in effects.accesses)
        if effects.unseen or effects.is_placed or effects.has_fence or is_ordered:
            return Hint(0)
        found = Hint(0) if self.keeps_blocks else Hint.MAY_RESIZE
        if not (self.keeps_blocks or self.keeps_warps):
            found |= Hint.MAY_RESHAPE
        if self._stay_together():
            found |= Hint.MAY_LOOP
            if self.shared_bytes is not None and self._part_together():
                found |= Hint.MAY_INTERLEAVE
        return found

"""Finds what may differ between the threads of a GPU that run an instruction together.

`uniformity.py` gives up at the first branch that they may take differently. This follows each such
branch only as far as the place where its ways join.
"""

from collections.abc import Iterable, Iterator

from ...core.abi import WARP
from ...ir import Block, Function, Instruction, Integer, Value
from ...ir.control_flow import predecessors_of, reachable
from .accesses import ThreadEffects, coordinate_of
from .dominators import immediate_dominators
from .effects import Effects, effects_of
from .origins import Origins, is_private


class Divergence:
    """`sources` are the values that tell the threads apart."""

    def __init__(self, function: Function, sources: Iterable[Value]) -> None:
        self.varying: set[Value] = set()
        self.parted: set[Block] = set()  # only some of the threads may run these
        # A way that ends in a failure ends all threads, and so parts none.
        returns = [block for block in function.blocks if block.terminator.opcode == "ret"]
        before = {block: predecessors_of(block) for block in function.blocks}
        self._end = Block()
        self._joins = immediate_dominators(self._end, {**before, self._end: returns})
        pending = list(sources)
        while pending:
            if (value := pending.pop()) not in self.varying:
                self.varying.add(value)
                pending += (user for user in value.users if isinstance(user, Instruction))
                if isinstance(value, Instruction) and value is value.block.last:
                    pending += self._after_branch(value.block)

    def _after_branch(self, block: Block) -> Iterator[Instruction]:
        ways = [each for each in dict.fromkeys(block.successors) if each in self._joins]
        if len(ways) < 2:
            return
        join = self._joins[block]

        def onward(each: Block) -> list[Block]:
            return [] if each in (join, block) else each.successors

        seen = set[Block]()
        for way in ways:
            for each in reachable([way], onward):
                yield from each.phis if each in seen else ()
                seen.add(each)
        self.parted |= (inside := seen - {join})
        # Threads leave a loop in different rounds, each with the values of its own last one.
        for value in (each for part in inside for each in part) if block in seen else ():
            users = (user for user in value.users if isinstance(user, Instruction))
            yield from (user for user in users if user.block not in inside)


def own_values(function: Function, effects: ThreadEffects, origins: Origins) -> list[Value]:
    """Those that may differ between any two threads, wherever they are."""
    counted = set(effects.barriers)
    return [
        each
        for each in function.instructions()
        if each.users
        and each not in counted
        and (
            any(is_private(origin) or origin is None for origin in origins.of(each.address))
            if each.is_plain_access
            else effects_of(each) & ~Effects.STACK or "lane" in each.operation
        )
    ]


def coordinates(function: Function, *names: str) -> list[Instruction]:
    return [e for e in function.instructions() if (coordinate_of(e) or [""])[0] in names]


def _is_same_in_warp(user: Value) -> bool:
    """Of a use of threadIdx.x, where a row is made of whole warps."""
    if not isinstance(user, Instruction) or not isinstance(limit := user.operands[-1], Integer):
        return False
    if user.opcode == "icmp":
        order = user.predicate[1:]
        return (
            order in ("lt", "ge", "gt", "le") and not (limit.value + (order in ("gt", "le"))) % WARP
        )
    if user.opcode in ("lshr", "ashr"):
        return 1 << limit.value >= WARP
    return user.opcode in ("udiv", "and") and not limit.value % WARP


def lane_values(function: Function, width: int) -> list[Value]:
    """What tells the lanes of a warp apart, in a block of that width."""
    places = coordinates(function, "tid")
    if width % WARP:
        return list(places)
    users = (user for each in places if coordinate_of(each) == ("tid", 0) for user in each.users)
    return [user for user in users if not _is_same_in_warp(user)]

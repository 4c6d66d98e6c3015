"""A function's loops, in the order in which they are copied, and which of them are worth a try."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from .... import ir
from ....ir import Block, Function, Instruction, Value
from ...analysis.dominators import dominance
from ...analysis.loops import Loop, find_loops

SCOPE = "llvm.experimental.noalias.scope.decl"
SMALL = 150  # instructions; LLVM too would unroll a loop that comes to no more


def exit_tests(loop: Loop) -> Iterator[Value]:
    """The conditions on which it ends. LLVM joins that of a `break` with the end of the count."""
    pending = [branch.operands[0] for branch in loop.exits]
    while pending:
        if isinstance(test := pending.pop(), Instruction) and test.block in loop.blocks:
            yield test
            if test.type is ir.types.I1 and test.opcode in ("and", "or", "xor", "select"):
                pending += test.operands


class Nest:
    """The function is in closed form: a value leaves its loop only through a phi."""

    def __init__(self, function: Function) -> None:
        self._metadata = function.module.metadata
        order = dominance(function)
        self.loops = find_loops(order)
        self._is_reducible = not any(function.blocks[0] in loop.blocks for loop in self.loops)
        # The blocks of each loop, and of the function under None, with one item for a loop inside.
        self.items: dict[Loop | None, list[Block | Loop]] = defaultdict(list)
        innermost: dict[Block, Loop] = {}
        outer: dict[Loop, Loop | None] = {}
        for loop in self.loops:
            outer[loop] = innermost.get(loop.header)
            innermost.update(dict.fromkeys(loop.blocks, loop))
        for block in order.order:
            if (inside := innermost.get(block)) and inside.header is block:
                self.items[outer[inside]].append(inside)
            self.items[inside].append(block)
        self._exits = {branch for loop in self.loops for branch in loop.exits}
        declaring = {each.block for each in function.instructions() if each.operation == SCOPE}
        self.scoped = {loop for loop in self.loops if not declaring.isdisjoint(loop.blocks)}

    def _may_unroll(self, loop: Loop) -> bool:
        nodes = (latch.terminator.metadata.get("llvm.loop") for latch in loop.latches)
        return not any("llvm.loop.unroll.disable" in self._metadata.loop_hints(n) for n in nodes)

    def _may_index(self, loop: Loop, pointers: Collection[Value]) -> bool:
        """Whether one of its counters reaches one of the pointers, or the end of a loop inside."""
        pending: list[Value] = [phi for phi in loop.phis if phi.type.kind != "float"]
        seen, own = set(pending), set(loop.exits)
        while pending:
            if (value := pending.pop()) in pointers or (value in self._exits and value not in own):
                return True
            users = (each for each in value.users if isinstance(each, Instruction))
            reached = {
                each for each in users if each.block in loop.blocks and each.opcode != "load"
            }
            pending += reached - seen
            seen |= reached
        return False

    def worth_trying(self, pointers: Collection[Value]) -> set[Loop]:
        """Those that may index one of the pointers, and if there are any, the small ones too, since
        they may count up an index."""
        allowed = list(filter(self._may_unroll, self.loops)) if self._is_reducible else []
        indexing = {loop for loop in allowed if self._may_index(loop, pointers)}
        small = (loop for loop in allowed if sum(1 for b in loop.blocks for _ in b) <= SMALL)
        return indexing and indexing.union(small)

"""Writes the CPU's loop over a row of threads, to suit the code of one thread."""

from collections.abc import Sequence

from .... import ir
from ....ir import Block, Builder, Function, Integer, Module, Parameter, Value
from ....ir.types import I64, I128
from ...analysis.dominators import dominance
from ...analysis.effects import Effects
from ...analysis.loops import find_loops
from ...analysis.ranges import NEGATED, SWAPPED
from .checks import is_failure, is_opaque_call
from .interior import Interior, entry_guards, find_interior, is_whole_row
from .lockstep import run_in_lockstep
from .names import ROUND
from .prefetch import NEXT_ROUND_HINT, PREFETCH_HINT

# LLVM's time for a loop grows with the square of the number of loops in it, and its time for a
# vectorized loop with the square of its length. A larger thread stays a function of its own.
_MOST_INNER_LOOPS = 32
_MOST_INLINED_INSTRUCTIONS = 6000
_MOST_COPIED_INSTRUCTIONS = 2000

# Hints for a loop that runs few iterations, and for one that has nothing to do.
_SHORT = ('!"llvm.loop.interleave.count", i32 1', '!"llvm.loop.unroll.disable"')
_IDLE = (*_SHORT, '!"llvm.loop.vectorize.width", i32 1')
# A region's loop has a small, known count, and LLVM would unroll it before it could vectorize it.
_REGION = ('!"llvm.loop.unroll.disable"',)


def _make_internal(function: Function, is_inlined: bool) -> None:
    function.linkage = "internal"
    function.attributes += "alwaysinline" if is_inlined else "noinline"
    # The entry point has these attributes for the whole launch.
    for parameter in function.parameters if is_inlined else ():
        parameter.attributes = ir.NO_ATTRIBUTES


class _Row:
    def __init__(self, module: Module, row: Function, thread: Function, is_region: bool) -> None:
        self._module, self._row, self._thread = module, row, thread
        names = ["row.from", "row.to", *(each.name for each in thread.parameters[1:])]
        row.parameters = [Parameter(p.type, n) for p, n in zip(row.parameters, names, strict=True)]
        self._from: Value = row.parameters[0]
        self._to: Value = row.parameters[1]
        self.others: list[Value] = list(row.parameters[2:])
        self._start = self._block("row.start")
        self.build = Builder(module, self._start)
        self._accesses = module.metadata.add([], is_distinct=True)
        # Threads are independent, which the vectorizer may rely on unless they reuse a stack.
        self._is_independent = not any(
            each.opcode == "alloca" or (is_opaque_call(each) and not is_failure(each))
            for each in thread.instructions()
        )
        self._has_many_rows = bool(thread.parameters[1].users) and not is_region
        self._hints: Sequence[str] = _REGION if is_region else ()
        if ROUND in thread.attributes:
            self._hints = (*self._hints, f'!"{NEXT_ROUND_HINT}"')

    def _block(self, name: str) -> Block:
        self._row.blocks.append(block := Block(name))
        return block

    def _loop(
        self,
        blocks: tuple[Block, Block, Block],
        callee: Function,
        span: tuple[Value, Value, int],
        hints: Sequence[str] = (),
    ) -> None:
        """Fills the middle block. `span` is as for Python's range, and must not be empty."""
        (before, body, after), (start, end, step) = blocks, span
        build = Builder(self._module, body)
        x = build.phi(I64, [])
        call = build.call(callee, x, *self.others)
        call.attach("llvm.access.group", self._accesses if self._is_independent else None)
        following = build.binary("add", x, step, "nuw", "nsw")
        x.set_operands([start, before, following, body])
        branch = build.branch(build.compare("slt", following, end), body, after)
        parallel = f'!"llvm.loop.parallel_accesses", {self._accesses}'
        branch.attach("llvm.loop", self._module.metadata.add_loop([parallel, *hints]))

    def _limit(self, predicate: str, bound: Value) -> None:
        """Leaves the x that compare so with the bound. No x is negative."""
        build, sign, order = self.build, predicate[:-2] or "s", predicate[-2:]
        at = build.intrinsic(f"llvm.{sign}min", I64, bound, self._to)
        after = build.binary("add", at, 1)
        if order in ("gt", "ge", "eq"):
            self._from = build.intrinsic(
                "llvm.smax", I64, self._from, after if order == "gt" else at
            )
        if order in ("lt", "le", "eq"):
            self._to = build.intrinsic("llvm.smin", I64, self._to, at if order == "lt" else after)

    def skip_idle_threads(self) -> None:
        """Those that `if x < n` or `if x == 0` leaves with nothing to do."""
        x, *parameters = self._thread.parameters
        others: dict[Value, Value] = dict(zip(parameters, self.others, strict=True))
        for test, outcome in list(entry_guards(self._thread, passing=Effects.READS)):
            sign, order = test.predicate[:-2], test.predicate[-2:]
            if x in test.operands and (order := order if outcome else NEGATED[order]) != "ne":
                is_swapped = test.operands[0] is not x
                bound = test.operands[not is_swapped]
                if bound in others or isinstance(bound, Integer):
                    self._limit(
                        sign + (SWAPPED[order] if is_swapped else order), others.get(bound, bound)
                    )
                    test.substitute(ir.TRUE if outcome else ir.FALSE)
        self._start, empty = self._block("row.some"), self._block("row.none")
        self.build.branch(self.build.compare("slt", self._from, self._to), self._start, empty)
        Builder(self._module, empty).ret()
        self.build = Builder(self._module, self._start)

    def plain(self) -> None:
        body, done = self._block("row"), self._block("row.end")
        self.build.branch(body)
        self._loop((self._start, body, done), self._thread, (self._from, self._to, 1), self._hints)
        Builder(self._module, done).ret()

    def _interior_span(self, interior: Interior, step: int) -> tuple[Value, Value, Value]:
        """Its start and end, and the end of the first edge. With no interior, that edge is all."""
        build = self.build
        first, after = (build.cast("zext", end, I128) for end in (self._from, self._to))
        low = build.intrinsic("llvm.smax", I128, interior.first, first)
        high = build.intrinsic("llvm.smin", I128, build.binary("add", interior.last, 1), after)
        room = build.binary("sub", high, low)
        steps = build.binary("and", build.cast("trunc", room, I64), -step)
        start = build.cast("trunc", low, I64)
        pause = build.select(build.compare("sge", room, step), start, self._to)
        return start, build.binary("add", start, steps), pause

    def split(self, interior: Interior, step: int) -> None:
        """One loop serves both edges."""
        start, end, pause = self._interior_span(interior, step)
        names = ("edge.start", "edge", "edge.end", "interior", "interior.end", "row.done")
        edge_start, edge, edge_end, middle, middle_end, done = map(self._block, names)
        self.build.branch(edge_start)

        build = Builder(self._module, edge_start)
        edge_from = build.phi(I64, [(self._from, self._start), (end, middle_end)])
        edge_to = build.phi(I64, [(pause, self._start), (self._to, middle_end)])
        build.branch(build.compare("slt", edge_from, edge_to), edge, edge_end)
        hints: Sequence[str] = _IDLE if interior.is_all_work else _SHORT
        self._loop((edge_start, edge, edge_end), self._thread, (edge_from, edge_to, 1), hints)

        build = Builder(self._module, edge_end)
        build.branch(build.compare("eq", edge_to, self._to), done, middle)
        hints = (*_SHORT, f'!"{PREFETCH_HINT}"') if self._has_many_rows else self._hints
        self._loop((edge_end, middle, middle_end), interior.thread, (start, end, step), hints)
        Builder(self._module, middle_end).branch(edge_start)
        Builder(self._module, done).ret()


def define_row(module: Module, name: str, thread_name: str, is_region: bool = False) -> None:
    """Defines the declared function that runs a thread for each x in a range. A region is the part
    of a thread between two meetings."""
    declared, thread = module.function(name), module.function(thread_name)
    assert thread
    if not declared:  # the region turned out to be dead code
        thread.erase()
        return
    row, size = _Row(module, declared, thread, is_region), len(thread.instructions())
    if is_region:
        row.skip_idle_threads()
    has_many_loops = len(find_loops(dominance(thread))) > _MOST_INNER_LOOPS
    is_inlined = size <= _MOST_INLINED_INSTRUCTIONS and not has_many_loops
    if is_inlined and size <= _MOST_COPIED_INSTRUCTIONS:
        interior = find_interior(thread, f"{thread_name}.interior", row.others, row.build)
        lanes = run_in_lockstep(interior.thread)
        _make_internal(interior.thread, is_inlined=True)
        if lanes or not is_whole_row(interior):
            row.split(interior, lanes or 1)
        else:
            interior.thread.erase()
            row.plain()
    else:
        row.plain()
    _make_internal(thread, is_inlined)
    _make_internal(declared, is_inlined=True)
    declared.attributes += "nounwind"

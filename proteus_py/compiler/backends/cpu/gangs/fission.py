"""Turns the code of a thread into that of a gang: its common control flow, around loops over the
threads."""

from dataclasses import dataclass

from ..... import ir
from .....ir import Block, Builder, Function, Instruction, Integer, Module, Parameter, Value
from .....ir.control_flow import new_block, phis_of, reachable, remove_calls
from .....ir.types import I8, I32, I64, PTR, VOID
from ....analysis.effects import effects_of
from ....code import Code
from ....optimizer import tidy
from ..axes import prefers_y
from ..names import ROUND
from ..rows import define_row
from .convergence import Convergence, Divergent
from .exchanges import Exchanges
from .meetings import BALLOT, BARRIER, MATCH, POLL, SHUFFLE, SOME_FOR, kind_of, meetings_in
from .memory import Layout, move_arrays
from .outlining import Columns, Outlined, outline
from .regions import Region, cut_into_regions, may_trap
from .resumable import make_resumable
from .widening import can_widen, widen

# MEMBER takes x, y, z and other parameters. GANG takes its memory, those that `_BOUNDS` names, two
# cells for votes, and the same others.
MEMBER, GANG = "cpu.member", "cpu.gang"
_BOUNDS = ("from", "to", "rows", "planes", "row.step", "plane.step")
_PAUSES = ("cpu.pause.waiting", "cpu.pause.free")
REGION = "cpu.region."
_MOST_INLINED_REGIONS = 24  # LLVM's time for a function grows with the square of its loops


@dataclass(frozen=True)
class Gang:
    threads: int  # at most
    is_complete: bool  # there are always that many
    has_rows: bool = False  # y or z may be more than 0
    is_warp: bool = False  # GANG is then resumable, and pauses at barriers


def _rows_of(name: str, inputs: list[Value]) -> str:
    """Loops over the rows of a block, which is not empty."""
    rest = "".join(f", {each.type} %in{n}" for n, each in enumerate(inputs))
    return f"""
define internal void @{name}.rows({", ".join(f"i64 %{n}" for n in _BOUNDS)}{rest}) nounwind {{
start:
br label %plane
plane:
%z = phi i64 [0, %start], [%next.z, %plane.end]
%plane.first = mul nuw nsw i64 %z, %plane.step
br label %row
row:
%y = phi i64 [0, %plane], [%next.y, %row]
%row.first = mul nuw nsw i64 %y, %row.step
%first = add nuw nsw i64 %plane.first, %row.first
call void @{name}.row(i64 %from, i64 %to, i64 %y, i64 %z, i64 %first{rest})
%next.y = add nuw nsw i64 %y, 1
%more.rows = icmp slt i64 %next.y, %rows
br i1 %more.rows, label %row, label %plane.end
plane.end:
%next.z = add nuw nsw i64 %z, 1
%more.planes = icmp slt i64 %next.z, %planes
br i1 %more.planes, label %plane, label %done
done:
ret void
}}"""


def _turn(region: Function) -> None:
    """Exchanges its x and y. A new last parameter is how far apart two rows are in a column."""
    x, y, _, first = region.parameters[:4]
    region.parameters[:2] = y, x
    region.parameters.append(step := Parameter(I64))
    for number in first.users:
        assert isinstance(number, Instruction)
        along = Builder.before(region.module, number).binary("mul", y, step, "nuw", "nsw")
        number.replace_operand(x, along)


def _is_pure(region: Region) -> bool:
    """Whether threads that have ended may run it too."""
    own = {each for block in region.chain for each in block if not kind_of(each)}
    return not region.private and not any(
        effects_of(each) or may_trap(each) for each in own.difference(region.shared)
    )


class _Fission:
    def __init__(self, thread: Function, gang: Gang) -> None:
        self._thread, self._gang, self._module = thread, gang, thread.module
        found = Convergence(thread, thread.parameters[:3])
        self._regions = {region.head: region for region in cut_into_regions(found)}
        regions = list(self._regions.values())
        losing = [head for each in regions if each.loses_threads for head in each.following]
        self._masked = set(reachable(losing, lambda head: self._regions[head].following))
        has_votes = any(each.users for each in meetings_in(thread))
        is_polled = all(kind_of(each) == POLL for each in meetings_in(thread))
        self._counts_columns = gang.has_rows or not is_polled  # and reads beyond the last thread
        self._tracks_live = bool(losing) or (has_votes and not gang.is_complete)

        self._bounds = [Parameter(I64, f"gang.{name}") for name in _BOUNDS]
        self._votes = Parameter(PTR, "gang.votes")
        others = [Parameter(each.type, each.name) for each in thread.parameters[3:]]
        parameters = [*self._bounds, self._votes, *others]
        self.function = Function(GANG, VOID, parameters, "nounwind")
        self._module.add(self.function)
        self._common: dict[Value, Value] = dict(zip(thread.parameters[3:], others, strict=True))
        self._entry = Builder(self._module, new_block(self.function))
        self.columns = Columns(found, regions, gang.threads, self._entry)
        self._blocks = {head: new_block(self.function) for head in self._regions}
        self._ends: dict[Block, Block] = {}  # where the gang is when it leaves a thread's block
        self.names: list[str] = []

    def _exchanges(self, build: Builder, is_masked: bool) -> Exchanges:
        is_complete = self._gang.is_complete and not is_masked
        return Exchanges(build, self.columns, self._common, is_complete)

    def _span(self, build: Builder) -> Value | None:
        """How many elements of a column are in use, where that may be few of them."""
        if self._gang.is_complete or self._gang.has_rows:
            return None
        return build.binary("sub", self._bounds[1], self._bounds[0])

    def _pause(self, build: Builder, is_free_to_go: bool) -> None:
        build.call(self._module.declare(_PAUSES[is_free_to_go], VOID, [], "convergent nounwind"))

    def _barrier(self, call: Instruction, build: Builder, exchanges: Exchanges) -> Value | None:
        """Warps add up their votes in the first of two cells, and get the sum in the second."""
        count = exchanges.count(call.operands[1]) if call.users else None
        if not self._gang.is_warp:
            return count
        if count:
            build.store(build.binary("add", build.load(I32, self._votes), count), self._votes)
        self._pause(build, is_free_to_go=False)
        return count and build.load(I32, build.offset(self._votes, 4))

    def _meet(self, call: Instruction, build: Builder, is_masked: bool) -> None:
        kind, exchanges, result = kind_of(call), self._exchanges(build, is_masked), None
        if kind == BARRIER:
            result = self._barrier(call, build, exchanges)
        elif kind == POLL:
            if self._gang.is_warp and call.operands[2] is ir.TRUE:
                self._pause(build, is_free_to_go=True)
            result = exchanges.poll(call.operands[1], self._span(build))
        elif call.users:
            result = (
                exchanges.shuffle(call) if kind == SHUFFLE else exchanges.ballot(call.operands[2])
            )
        if result:
            self._common[call] = result

    def _run(self, outlined: Outlined, build: Builder) -> None:
        name, inputs = outlined.function.name, [self._common.get(v, v) for v in outlined.inputs]
        if self._gang.is_warp and can_widen(outlined):
            widen(outlined, inputs, build)
            outlined.function.erase()
            return
        bounds: list[Value] = [*self._bounds]
        if self._gang.has_rows and prefers_y(outlined.function, outlined.elements):
            _turn(outlined.function)
            start, width, rows, planes, row_step, plane_step = bounds
            bounds = [start, rows, width, planes, ir.integer(I64, 1), plane_step]
            inputs.append(row_step)
        types = [I64, *(each.type for each in outlined.function.parameters)]
        row = self._module.declare(f"{name}.row", VOID, types)
        self.names.append(name)
        if self._gang.has_rows:
            ir.parse_into(self._module, _rows_of(name, inputs))
            build.call(self._module.symbol(f"{name}.rows"), *bounds, *inputs)
        else:
            zero = ir.integer(I64, 0)
            first = build.binary("sub", zero, self._bounds[0])
            build.call(row, *self._bounds[:2], zero, zero, first, *inputs)

    def _write(self, region: Region) -> None:
        head, block = region.head, self._blocks[region.head]
        build, is_masked = Builder(self._module, block), head in self._masked
        for phi in phis_of(head):
            if phi not in self.columns.varying:
                self._common[phi] = build.phi(phi.type, [])
        marks_live = self._tracks_live and head is self._thread.blocks[0]
        if marks_live and self._counts_columns:
            live, size = self.columns.live, ir.integer(I64, self._gang.threads)
            build.intrinsic("llvm.memset", VOID, live, ir.integer(I8, 0), size, ir.FALSE)
        if head.first and kind_of(head.first):
            self._meet(head.first, build, is_masked)
        for each in region.shared:
            self._common[each] = block.insert(each.clone(self._common))
        name = f"{REGION}{len(self.names)}"
        is_masked &= not _is_pure(region)
        if outlined := outline(
            self._thread, region, self.columns, name, is_masked=is_masked, marks_live=marks_live
        ):
            if any(each.first and kind_of(each.first) == POLL for each in region.following):
                outlined.function.attributes += f'"{ROUND}"'
            self._run(outlined, build)
        if region.loses_threads:
            block, empty = new_block(self.function), new_block(self.function)
            left = self._exchanges(build, is_masked=True).poll(ir.TRUE, self._span(build))
            build.branch(build.compare("ne", build.binary("and", left, SOME_FOR), 0), block, empty)
            Builder(self._module, empty).ret()
            build = Builder(self._module, block)
        self._ends[region.chain[-1]] = block
        if region.decision:
            block.insert(region.decision.clone(self._common))
        elif region.following:
            build.branch(self._blocks[region.following[0]])
        else:
            build.ret()

    def run(self) -> None:
        self._common.update(self._blocks.items())
        for region in self._regions.values():
            self._write(region)
        self._entry.branch(self._blocks[self._thread.blocks[0]])
        for phi in (each for head in self._regions for each in phis_of(head)):
            if isinstance(copy := self._common.get(phi), Instruction):
                edges = [(self._common.get(v, v), self._ends[block]) for v, block in phi.incoming]
                copy.set_operands([each for edge in edges for each in edge])


def _check_masks(thread: Function) -> None:
    """Vector operations serve the calls in which all of a warp takes part."""
    for each in meetings_in(thread):
        kind, mask = kind_of(each), each.operands[1]
        is_whole = isinstance(mask, Integer) and mask.value == -1
        if kind == MATCH or (kind in (BALLOT, SHUFFLE) and not is_whole):
            raise Divergent


def _define_rows(module: Module, names: list[str], gang: Gang) -> None:
    for name in names:
        define_row(module, f"{name}.row", name, is_region=True)
        outer = module.function(f"{name}.rows" if gang.has_rows else f"{name}.row")
        assert outer
        outer.attributes -= {"alwaysinline"}
        outer.attributes += "alwaysinline" if len(names) <= _MOST_INLINED_REGIONS else "noinline"


def _give_memory(function: Function, gang: Gang) -> int:
    if gang.is_warp:
        pauses: dict[Instruction, bool] = {}
        for call in function.instructions():
            if isinstance(call, ir.Call) and call.callee.name in _PAUSES:
                pauses[call] = bool(_PAUSES.index(call.callee.name))
        size = make_resumable(function, pauses)
        for each in pauses:
            each.erase()
        return size
    layout, memory = Layout(), Parameter(PTR, "gang.memory")
    move_arrays(function, memory, layout)
    function.parameters.insert(0, memory)
    return layout.size


def split_member(code: Code, gang: Gang) -> int:
    """Replaces MEMBER with GANG, or raises Divergent. Returns the bytes of memory that it needs."""
    code.run("loop_simplify")
    thread = code.ir.function(MEMBER)
    assert thread
    _check_masks(thread)
    remove_calls(thread, ("llvm.assume",))
    fission = _Fission(thread, gang)
    fission.run()
    thread.erase()
    tidy(code)
    _define_rows(code.ir, fission.names, gang)
    function = code.ir.function(GANG)
    assert function
    function.linkage = "internal"
    function.attributes += "alwaysinline"
    return _give_memory(function, gang)

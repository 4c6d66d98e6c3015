"""Makes each region a function of one thread.

A value that a later region needs gets a *column*: an array with an element for each thread. An
index or an address is computed again instead, so that LLVM sees how it steps from thread to thread.
"""

from dataclasses import dataclass

from ..... import ir
from .....ir import Block, Builder, Function, Instruction, Parameter, Type, Value
from .....ir.control_flow import incoming_from, live_into, new_block, phis_of
from .....ir.types import I1, I8, I64
from ....analysis.dominators import dominance
from ....analysis.effects import Effects, effects_of
from ....analysis.ranges import CLAMPS
from .convergence import Convergence
from .meetings import kind_of
from .memory import LINE, local_arrays
from .regions import Region

_CHEAP = {*ir.INTEGER_BINARY, *CLAMPS, "getelementptr", "icmp", "select", "sext", "zext", "trunc"}
_MOST_REPEATED = 32  # instructions for one value


class Columns:
    """`live` holds a byte that is 1 for each thread that exists and has not ended."""

    def __init__(
        self, found: Convergence, regions: list[Region], threads: int, entry: Builder
    ) -> None:
        """`entry` gets an alloca for each column."""
        self.threads, self.varying, self._entry = threads, found.varying, entry
        self._sizes = ir.DataLayout(found.thread.module)
        self._columns: dict[Value, Value] = {}
        self.live = self._add(1)
        self.arrays = {each: (self._add(n), n) for each, n in local_arrays(found.thread).items()}
        self.repeated: dict[Value, int] = dict.fromkeys(self.arrays, 1)
        self.needed_in: dict[Value, set[Block]] = {}  # by the heads of regions
        heads = {region.head for region in regions}
        self.order = {block: n for n, block in enumerate(dominance(found.thread).order)}
        for block in self.order:
            for each in block:
                if each in self.varying and each.users and not self._can_repeat(each):
                    self.needed_in[each] = live_into(each) & heads

    def _add(self, size: int) -> Value:
        """The gap keeps columns of equal size out of each other's sets in the cache."""
        return self._entry.alloca(ir.types.array(size * self.threads + LINE, I8), LINE)

    def _can_repeat(self, each: Instruction) -> bool:
        if each.operation in _CHEAP and each.type.kind in ("integer", "pointer"):
            parts = [p for p in each.operands if p in self.varying and isinstance(p, Instruction)]
            cost = 1 + sum(self.repeated.get(part, _MOST_REPEATED) for part in parts)
            if cost <= _MOST_REPEATED:
                self.repeated[each] = cost
        return each in self.repeated

    def is_kept(self, each: Instruction) -> bool:
        return bool(self.needed_in.get(each)) or any(map(kind_of, each.users))

    def of(self, value: Value) -> Value:
        if value not in self._columns:
            self._columns[value] = self._add(self._sizes.size(value.type))
        return self._columns[value]


def stored(type_: Type) -> Type:
    return I8 if type_ is I1 else type_


@dataclass(frozen=True)
class Outlined:
    """Its parameters are x, y, z, the number of the thread whose x is 0, and `inputs`."""

    function: Function
    inputs: list[Value]
    elements: dict[Value, Value]  # for the address of each element of a column, that parameter


class _Outliner:
    def __init__(self, thread: Function, region: Region, columns: Columns, name: str) -> None:
        self._region, self._columns, self._module = region, columns, thread.module
        own = [Parameter(I64, "", each.attributes) for each in thread.parameters[:3]]
        first = Parameter(I64)
        parameters = [*own, first]
        self.function = self._module.add(Function(name, parameters=parameters))
        self.function.attributes += "nounwind"
        self._start = Builder(self._module, new_block(self.function))
        self._number = self._start.binary("add", first, own[0], "nsw")
        self._copies: dict[Value, Value] = dict(zip(thread.parameters, own, strict=False))
        self._blocks = {block: new_block(self.function) for block in region.blocks}
        self._repeats: dict[tuple[Value, Block], Value] = {}
        self.inputs: dict[Value, Parameter] = {}
        self.elements: dict[Value, Value] = {}
        self.has_work = False

    def _element(self, build: Builder, column: Value, type_: Type) -> Value:
        base = self._input(column)
        address = build.offset(base, self._number, "inbounds", element=stored(type_))
        self.elements[address] = base
        return address

    def _input(self, value: Value) -> Value:
        return self.inputs.setdefault(value, Parameter(value.type, "", _known_of(value)))

    def _keep(self, build: Builder, value: Value, column: Value) -> None:
        address = self._element(build, column, value.type)
        build.store(build.cast("zext", value, I8) if value.type is I1 else value, address)
        self.has_work = True

    def _fetch(self, build: Builder, column: Value, type_: Type) -> Value:
        value = build.load(stored(type_), self._element(build, column, type_))
        return build.compare("ne", value, 0) if type_ is I1 else value

    def _value(self, value: Value, block: Block) -> Value:
        """What stands for it at the end of that block of the function, as far as it is written."""
        columns, build = self._columns, Builder(self._module, block)
        if isinstance(value, ir.Constant):
            return value
        if value not in columns.varying:
            return self._input(value)
        if value in columns.repeated:
            if (value, block) not in self._repeats:
                self._repeats[value, block] = self._repeat(value, block)
            return self._repeats[value, block]
        if value in self._copies and self._region.head not in columns.needed_in.get(value, ()):
            return self._copies[value]
        return self._fetch(build, columns.of(value), value.type)

    def _repeat(self, value: Value, block: Block) -> Value:
        assert isinstance(value, Instruction)
        if value in self._columns.arrays:
            column, size = self._columns.arrays[value]
            return self._element(Builder(self._module, block), column, ir.types.array(size, I8))
        return block.insert(value.clone({p: self._value(p, block) for p in value.operands}))

    def _leave(self, source: Block, targets: list[Block], block: Block) -> None:
        """All are read before any is written, since one phi may get the old value of another."""
        phis = [p for each in targets for p in phis_of(each) if p in self._columns.varying]
        passed = [(phi, incoming_from(phi, source)) for phi in phis]
        values = [(phi, self._value(value, block)) for phi, value in passed if value is not phi]
        build = Builder(self._module, block)
        for phi, value in values:
            if value.spelling not in ("undef", "poison"):
                self._keep(build, value, self._columns.of(phi))
        build.ret()

    def _finish(self, source: Block, block: Block) -> None:
        """Ends the copy of a block. What its successors' phis need has to be at hand by then."""
        region, end = self._region, source.terminator
        if end is region.decision:
            self._leave(source, region.following, block)
            return
        if end.opcode == "ret" and region.loses_threads:
            self._keep(Builder(self._module, block), ir.FALSE, self._columns.live)
        replaced: dict[Value, Value] = {}
        for each in end.operands:
            if not isinstance(each, Block):
                replaced[each] = self._value(each, block)
            elif each in self._blocks and each is not region.head:
                replaced[each] = self._blocks[each]
                for phi in phis_of(each):
                    copy, value = self._copies[phi], self._value(incoming_from(phi, source), block)
                    assert isinstance(copy, Instruction)
                    copy.set_operands([*copy.operands, value, block])
            elif each not in replaced:
                replaced[each] = way_out = new_block(self.function)
                self._leave(source, [each], way_out)
        block.insert(end.clone(replaced))

    def _copy(self, source: Block, block: Block) -> None:
        columns, build = self._columns, Builder(self._module, block)
        for each in source:
            if each is source.last or each not in columns.varying or kind_of(each):
                continue
            if each.opcode == "phi":
                is_new = source is not self._region.head
            else:
                is_new = True
                if each not in columns.repeated:
                    operands = {operand: self._value(operand, block) for operand in each.operands}
                    self._copies[each] = block.insert(each.clone(operands))
                    self.has_work |= bool(effects_of(each) & (Effects.WRITES | Effects.ORDERED))
            if is_new and columns.is_kept(each):
                own = self._copies.get(each) or self._value(each, block)
                self._keep(build, own, columns.of(each))

    def run(self, is_masked: bool, marks_live: bool) -> None:
        region, start, live = self._region, self._start, self._columns.live
        for source, block in self._blocks.items():
            for phi in phis_of(source) if source is not region.head else ():
                self._copies[phi] = Builder(self._module, block).phi(phi.type, [])
        if marks_live:
            self._keep(start, ir.TRUE, live)
        if is_masked:
            idle = new_block(self.function)
            Builder(self._module, idle).ret()
            start.branch(self._fetch(start, live, I1), self._blocks[region.head], idle)
        else:
            start.branch(self._blocks[region.head])
        for source in sorted(
            self._blocks, key=lambda b: (b is not region.head, self._columns.order[b])
        ):
            self._copy(source, self._blocks[source])
            self._finish(source, self._blocks[source])
        self.function.parameters += self.inputs.values()


def _known_of(value: Value) -> ir.Attributes:
    return value.attributes & ("range",) if isinstance(value, Parameter) else ir.NO_ATTRIBUTES


def outline(
    thread: Function,
    region: Region,
    columns: Columns,
    name: str,
    *,
    is_masked: bool,
    marks_live: bool,
) -> Outlined | None:
    """Returns None if the threads have nothing to do in it. The first three parameters of `thread`
    are its position."""
    outliner = _Outliner(thread, region, columns, name)
    outliner.run(is_masked, marks_live)
    if outliner.has_work:
        return Outlined(outliner.function, list(outliner.inputs), outliner.elements)
    outliner.function.erase()
    return None

"""Writes a warp's region as vector operations, if it only computes columns from columns.

With no loop to index them, the columns between two shuffles become registers. All sides of
its branches are computed, and masks choose among the results.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial, reduce

from ..... import ir
from .....core.abi import WARP
from .....ir import Block, Builder, Call, Function, Instruction, Type, Value
from .....ir.control_flow import incoming_from
from .....ir.types import I32, vector
from ....analysis.dominators import dominance
from ....analysis.loops import find_loops
from ....analysis.ranges import CLAMPS
from .memory import LINE
from .outlining import Outlined

_OPERATIONS = {
    *(ir.INTEGER_BINARY - {"udiv", "sdiv", "urem", "srem"}),
    *("fadd", "fsub", "fmul", "fdiv", "fneg", "icmp", "fcmp", "select", "freeze"),
    *(ir.CASTS - {"ptrtoint", "ptrtoaddr", "inttoptr", "addrspacecast"}),
    *CLAMPS,
    *("llvm.fma", "llvm.fabs", "llvm.ctpop", "llvm.minimumnum", "llvm.maximumnum"),
}


_MOST_WITH_BRANCHES = 200  # instructions


def zeros(type_: Type) -> Value:
    return ir.literal(type_, "zeroinitializer")


def splat(build: Builder, value: Value, count: int) -> Value:
    type_ = vector(count, value.type)
    first = Instruction("insertelement", type_, (zeros(type_), value, ir.integer(I32, 0)))
    order = zeros(type_.with_scalar(I32))
    return build.insert(Instruction("shufflevector", type_, (build.insert(first), first, order)))


def _is_simple(each: Instruction, elements: Mapping[Value, Value]) -> bool:
    if each in elements or each.opcode in ("ret", "br"):
        return True
    if each.opcode == "phi":
        return each.type.kind in ("integer", "float")
    if each.opcode in ("load", "store"):
        moved = each.operands[0] if each.opcode == "store" else each
        return each.address in elements and moved.type.kind in ("integer", "float")
    operands = each.arguments if isinstance(each, Call) else each.operands
    are_numbers = all(value.type.kind in ("integer", "float") for value in (each, *operands))
    return each.operation in _OPERATIONS and are_numbers


def can_widen(outlined: Outlined) -> bool:
    function, instructions = outlined.function, outlined.function.instructions()
    if not all(_is_simple(each, outlined.elements) for each in instructions):
        return False
    if all(len(block.successors) < 2 for block in function.blocks):
        return True
    return len(instructions) <= _MOST_WITH_BRANCHES and not find_loops(dominance(function))


class _Widener:
    def __init__(self, outlined: Outlined, inputs: list[Value], build: Builder) -> None:
        x, *others = outlined.function.parameters
        self._elements, self._build, zero = outlined.elements, build, ir.integer(x.type, 0)
        self._scalars: dict[Value, Value] = dict(zip(others, [zero] * 3 + inputs, strict=True))
        lanes = ", ".join(f"{x.type} {lane}" for lane in range(WARP))
        self._wide: dict[Value, Value] = {x: ir.literal(vector(WARP, x.type), f"<{lanes}>")}
        # For each block, the lanes that come to it from each other one.
        self._arrivals: defaultdict[Block, dict[Block, Value]] = defaultdict(dict)

    def _of(self, value: Value) -> Value:
        if value not in self._wide:
            self._wide[value] = splat(self._build, self._scalars.get(value, value), WARP)
        return self._wide[value]

    def _branch(self, each: Instruction, mask: Value) -> None:
        """A lane that is not here may have poison for its condition."""
        build, sides, none = self._build, each.block.successors, self._of(ir.FALSE)
        if len(set(sides)) == 1:
            self._arrivals[sides[0]][each.block] = mask
            return
        taken = build.unary("freeze", self._of(each.operands[0]))
        for side, choices in zip(sides, ((mask, none), (none, mask)), strict=True):
            self._arrivals[side][each.block] = build.select(taken, *choices)

    def _write(self, each: Instruction, mask: Value) -> None:
        build, of, wide = self._build, self._of, self._wide
        if each.opcode == "load":
            column = self._scalars[self._elements[each.address]]
            wide[each] = build.load(vector(WARP, each.type), column, LINE)
        elif each.opcode == "store":
            column, value = self._scalars[self._elements[each.address]], of(each.operands[0])
            if mask is not of(ir.TRUE):
                value = build.select(mask, value, build.load(value.type, column, LINE))
            build.store(value, column, LINE)
        elif each.opcode == "br":
            self._branch(each, mask)
        elif each.opcode == "phi":
            (_, first), *others = (
                (lanes, of(incoming_from(each, source)))
                for source, lanes in self._arrivals[each.block].items()
            )
            wide[each] = reduce(lambda rest, way: build.select(way[0], way[1], rest), others, first)
        elif isinstance(each, Call):
            type_ = vector(WARP, each.type)
            wide[each] = build.intrinsic(each.operation, type_, *map(of, each.arguments))
        elif each.operation in _OPERATIONS:
            wide[each] = copy = each.clone({operand: of(operand) for operand in each.operands})
            copy.type, copy.metadata = vector(WARP, each.type), {}
            build.insert(copy)

    def run(self, function: Function) -> None:
        for block in dominance(function).order:
            arrivals = list(self._arrivals[block].values()) or [self._of(ir.TRUE)]
            mask = reduce(partial(self._build.binary, "or"), arrivals)
            for each in block:
                self._write(each, mask)


def widen(outlined: Outlined, inputs: list[Value], build: Builder) -> None:
    """Lanes that have ended may compute too, since nothing reads their elements."""
    _Widener(outlined, inputs, build).run(outlined.function)

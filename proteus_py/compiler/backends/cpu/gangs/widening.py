"""Writes a warp's region as vector operations, if it only computes columns from columns.

With no loop to index them, the columns between two shuffles become registers.
"""

from collections.abc import Mapping

from ..... import ir
from .....ir import Builder, Call, Instruction, Type, Value
from .....ir.types import I32, vector
from ....analysis.ranges import CLAMPS
from .meetings import WARP
from .memory import LINE
from .outlining import Outlined

_OPERATIONS = {
    *(ir.INTEGER_BINARY - {"udiv", "sdiv", "urem", "srem"}),
    *("fadd", "fsub", "fmul", "fdiv", "fneg", "icmp", "fcmp", "select", "freeze"),
    *(ir.CASTS - {"ptrtoint", "ptrtoaddr", "inttoptr", "addrspacecast"}),
    *CLAMPS,
    *("llvm.fma", "llvm.fabs", "llvm.ctpop", "llvm.minimumnum", "llvm.maximumnum"),
}


def zeros(type_: Type) -> Value:
    return ir.literal(type_, "zeroinitializer")


def splat(build: Builder, value: Value, count: int) -> Value:
    type_ = vector(count, value.type)
    first = Instruction("insertelement", type_, (zeros(type_), value, ir.integer(I32, 0)))
    order = zeros(type_.with_scalar(I32))
    return build.insert(Instruction("shufflevector", type_, (build.insert(first), first, order)))


def _is_simple(each: Instruction, elements: Mapping[Value, Value]) -> bool:
    if (
        each in elements
        or each.opcode == "ret"
        or (each.opcode == "br" and len(each.operands) == 1)
    ):
        return True
    if each.opcode in ("load", "store"):
        moved = each.operands[0] if each.opcode == "store" else each
        return each.address in elements and moved.type.kind in ("integer", "float")
    operands = each.arguments if isinstance(each, Call) else each.operands
    are_numbers = all(value.type.kind in ("integer", "float") for value in (each, *operands))
    return each.operation in _OPERATIONS and are_numbers


def can_widen(outlined: Outlined) -> bool:
    return all(_is_simple(each, outlined.elements) for each in outlined.function.instructions())


def widen(outlined: Outlined, inputs: list[Value], build: Builder) -> None:
    """Lanes that have ended compute too, since nothing reads their elements."""
    x, *others = outlined.function.parameters
    zero = ir.integer(x.type, 0)
    scalars: dict[Value, Value] = dict(zip(others, [zero] * 3 + inputs, strict=True))
    lanes = ", ".join(f"{x.type} {lane}" for lane in range(WARP))
    wide: dict[Value, Value] = {x: ir.literal(vector(WARP, x.type), f"<{lanes}>")}

    def of(value: Value) -> Value:
        if value not in wide:
            wide[value] = splat(build, scalars.get(value, value), WARP)
        return wide[value]

    for each in outlined.function.instructions():
        if each.opcode == "load":
            column = scalars[outlined.elements[each.address]]
            wide[each] = build.load(vector(WARP, each.type), column, LINE)
        elif each.opcode == "store":
            build.store(of(each.operands[0]), scalars[outlined.elements[each.address]], LINE)
        elif isinstance(each, Call):
            wide[each] = build.intrinsic(
                each.operation, vector(WARP, each.type), *map(of, each.arguments)
            )
        elif each.operation in _OPERATIONS:
            wide[each] = copy = each.clone({operand: of(operand) for operand in each.operands})
            copy.type, copy.metadata = vector(WARP, each.type), {}
            build.insert(copy)

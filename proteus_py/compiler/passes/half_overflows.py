"""LLVM 22 takes an integer with few significant bits, such as n << 60, for one that a half holds
exactly. So it must not see that what becomes a half may be an integer."""

from ... import ir
from ...ir import Builder, Module, Type, Value
from ...ir.types import FLOAT, HALF


def _number(type_: Type, spelling: str) -> Value:
    scalar = ir.literal(type_.scalar, spelling)
    return ir.Composite(type_, "splat (", [scalar], ")") if type_.count else scalar


def keep_half_overflows(module: Module) -> None:
    if not any(function.mentions("itofp") for function in module.definitions):
        return
    for function in (each for each in module.definitions if each.mentions("half")):
        for each in function.instructions():
            if each.type.scalar is not HALF or each.opcode not in ("sitofp", "uitofp", "fptrunc"):
                continue
            build, value = Builder.before(module, each), each.operands[0]
            if (
                each.opcode != "fptrunc"
            ):  # an integer that a float would round is infinite as a half
                value = build.cast(each.opcode, value, each.type.with_scalar(FLOAT))
            if value.type.scalar.bits <= 64:
                less = build.binary("fmul", value, _number(value.type, "0.5"))
                same = build.binary("fmul", less, _number(value.type, "2.0"))
                each.substitute(build.cast("fptrunc", same, each.type))

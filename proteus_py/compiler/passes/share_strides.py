"""Lets the neighbours in a stencil share one address.

The address of u[z + 1, y, x] is a chain of one product for each axis. With the step of one stride
moved to the end of it, the rest of the chain is that of u[z, y, x], which is computed once.
"""

import itertools

from ...ir import Builder, Constant, Function, Instruction, Integer, Value
from ...ir.types import I8, I64, PTR
from ..analysis.dominators import dominance

Step = tuple[Value, Integer]  # a stride, and a constant number of them


def _split(offset: Value) -> tuple[Value, Step] | None:
    """For (index + constant) * stride, the index and the step."""
    if not isinstance(offset, Instruction) or offset.opcode != "mul":
        return None
    for total, stride in itertools.permutations(offset.operands):
        if isinstance(total, Instruction) and total.opcode == "add":
            index, count = total.operands
            if isinstance(count, Integer) and not isinstance(stride, Constant):
                return index, (stride, count)
    return None


def _is_byte_offset(each: Instruction) -> bool:
    return (
        each.opcode == "getelementptr"
        and each.element is I8
        and each.type is PTR
        and each.operands[-1].type is I64
    )


def share_strides(function: Function) -> None:
    if not function.mentions("mul"):
        return
    # For each new address, the one before its steps, and those steps.
    deferred: dict[Value, tuple[Value, list[Step]]] = {}
    for block in dominance(function).order:
        for each in filter(_is_byte_offset, block):
            given, offset = each.operands
            (base, steps), split = deferred.get(given, (given, [])), _split(offset)
            if not (steps or split):
                continue
            build = Builder.before(function.module, each)
            if split:
                index, step = split
                offset, steps = build.binary("mul", index, step[0]), [*steps, step]
            start = at = build.offset(base, offset)
            for stride, count in steps:
                at = build.offset(at, build.binary("mul", stride, count))
            deferred[at] = start, steps
            each.substitute(at)

"""Prepares the code of a lane, so that more of it is seen to be common to its warp."""

import itertools

from ..... import ir
from .....core.abi import WARP
from .....ir import Builder, Function, Instruction, Integer, Value
from .....ir.types import I32, I64, PTR
from ....analysis.addresses import as_sum
from .meetings import SHUFFLE, kind_of, meetings_in


def _operand_of(value: Value, opcode: str) -> Value | None:
    return value.operands[0] if isinstance(value, Instruction) and value.opcode == opcode else None


def _is_high_half(value: Value, whole: Value) -> bool:
    shift = _operand_of(value, "trunc")
    if not isinstance(shift, Instruction) or shift.opcode != "lshr":
        return False
    return list(shift.operands) == [whole, ir.integer(I64, 32)]


def join_halves(thread: Function) -> None:
    """The front end shuffles 32 bits at a time, as a GPU must."""
    module, calls = thread.module, meetings_in(thread)
    for low, high in itertools.pairwise(calls):
        if (
            not low.operands
            or not kind_of(low) == kind_of(high) == SHUFFLE
            or low.block is not high.block
        ):
            continue
        context, mask, half, *route, _ = low.operands
        whole = _operand_of(half, "trunc")
        is_same_way = [mask, *route] == [high.operands[1], *high.operands[3:5]]
        if whole and is_same_way and _is_high_half(high.operands[2], whole):
            types = [PTR, I32, I64, I32, I32]
            wide = module.declare(f"{SHUFFLE}.i64", I64, types, "convergent nounwind")
            build = Builder.before(module, low)
            moved = build.call(wide, context, mask, whole, *route)
            high.substitute(build.cast("trunc", build.binary("lshr", moved, 32), I32))
            low.substitute(build.cast("trunc", moved, I32))


def _ignores_lane(each: Instruction) -> bool:
    """Whether its result is the same for 32k and for any number up to 32k + 31."""
    constant = each.operands[-1] if each.operands else None
    if not isinstance(constant, Integer) or constant.type is not I64:
        return False
    if each.opcode == "icmp":
        return constant.value % WARP == {"lt": 0, "gt": WARP - 1}.get(each.predicate[1:])
    if each.opcode in ("lshr", "ashr"):
        return 1 << constant.value % 64 >= WARP
    return each.opcode in ("and", "udiv") and constant.value % WARP == 0


def drop_lane_terms(thread: Function) -> None:
    """Computes `thread_idx.x // 32`, `thread_idx.x < 64` and the like without the lane."""
    lane = thread.parameters[0]
    for each in filter(_ignores_lane, thread.instructions()):
        terms = as_sum(each.operands[0])
        if terms.pop((lane,), 0) != 1 or any(factor % WARP for factor in terms.values()):
            continue
        build = Builder.before(thread.module, each)
        total: Value = ir.integer(I64, 0)
        for values, factor in terms.items():
            term: Value = ir.integer(I64, factor)
            for value in values:
                wide = value if value.type is I64 else build.cast("sext", value, I64)
                term = build.binary("mul", term, wide)
            total = build.binary("add", total, term)
        each.set_operand(0, total)
        each.flags = ()

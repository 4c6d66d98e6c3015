"""Works round the cost of precise division.

The assembler makes each a few products and a branch to a slow path. It moves no load across that
branch, and it refines the reciprocal of a float64 at run time even where the divisor is a constant.
"""

import math
import struct

from ....ir import Block, Builder, Function, Instruction, Literal
from ....ir.types import DOUBLE
from ...analysis.effects import Effects, effects_of
from ...analysis.origins import SHARED

_BRANCHING = ("fdiv", "llvm.sqrt", *(f"llvm.nvvm.{name}.rn" for name in ("div", "sqrt", "rcp")))
_MOST_LOADS = 4  # that move above one division; each keeps a register meanwhile
_LONGEST_ADDRESS = 8  # in instructions

# Within these exponents, no step below overflows or loses a bit.
_DIVISOR_EXPONENTS, _DIVIDEND_EXPONENTS = 200, 700


def _branches(each: Instruction) -> bool:
    return each.operation.startswith(_BRANCHING) and not {"afn", "arcp"} & set(each.flags)


def _needed_by(load: Instruction, places: dict[Instruction, int], top: int) -> list[Instruction]:
    """The load, after all that it needs from `top` on. Empty unless those are cheap and pure."""
    found = [load]
    for each in found:
        for operand in each.operands:
            if isinstance(operand, Instruction) and places.get(operand, -1) >= top:
                is_dear = operand.opcode == "call" or "div" in operand.opcode or effects_of(operand)
                if is_dear or "rem" in operand.opcode or len(found) > _LONGEST_ADDRESS:
                    return []
                found += [operand] * (operand not in found)
    return sorted(found, key=places.__getitem__)


def _hoist_in(block: Block) -> None:
    places = {each: place for place, each in enumerate(block)}
    divisions: list[Instruction] = []  # since the last instruction that no load may cross
    since_store, room = 0, dict[Instruction, int]()
    for each in list(places):
        effects = effects_of(each)
        if _branches(each):
            divisions.append(each)
        elif each.opcode == "store" and each.is_plain_access:
            since_store = len(divisions)
        elif effects & ~Effects.READS:
            divisions, since_store = [], 0
        elif each.opcode == "load" and each.address.type.address_space != SHARED:
            crossed = divisions[0 if "invariant.load" in each.metadata else since_store :]
            for division in crossed[-_MOST_LOADS:]:
                has_room = room.get(division, 0) < _MOST_LOADS
                if has_room and (moved := _needed_by(each, places, places[division])):
                    room[division] = room.get(division, 0) + 1
                    for one in moved:
                        places[block.insert(one.detach(), division)] = places[division] - 1
                    break


def hoist_loads(function: Function) -> None:
    for block in function.blocks if any(map(function.mentions, _BRANCHING)) else ():
        if any(map(_branches, block)):
            _hoist_in(block)


def _number(value: Literal) -> float:
    text = value.spelling
    if text.startswith("0x"):
        return float(struct.unpack(">d", int(text, 16).to_bytes(8))[0])
    return float(text) if text[-1].isdigit() else math.nan


def _by_constant(divisor: float) -> str:
    """One correction makes the product with the rounded reciprocal exact (Markstein; Brisebarre,
    Muller and Raina)."""
    inverse, negated, own = (
        f"0d{struct.pack('>d', x).hex()}" for x in (1 / divisor, -divisor, divisor)
    )
    least, span = (1023 - _DIVIDEND_EXPONENTS) << 20, 2 * _DIVIDEND_EXPONENTS << 20
    return (
        "{ .reg .f64 q, e; .reg .b32 low, high; .reg .pred far; mov.b64 {low, high}, $1; "
        f"and.b32 high, high, 0x7FFFFFFF; sub.u32 high, high, {least}; "
        f"setp.ge.u32 far, high, {span}; mul.rn.f64 q, $1, {inverse}; "
        f"fma.rn.f64 e, q, {negated}, $1; fma.rn.f64 q, e, {inverse}, q; "
        f"@far div.rn.f64 q, $1, {own}; mov.f64 $0, q; }}"
    )


def divide_by_constants(function: Function) -> None:
    for each in function.search("fdiv double"):
        if each.opcode != "fdiv" or each.type is not DOUBLE:
            continue
        dividend, divisor = each.operands
        number = _number(divisor) if isinstance(divisor, Literal) else math.nan
        if math.isfinite(number) and number and abs(math.frexp(number)[1]) < _DIVISOR_EXPONENTS:
            build = Builder.before(function.module, each)
            each.substitute(build.pure_assembly(_by_constant(number), "=d,d", DOUBLE, dividend))

"""Writes approximate divisions as the steps that the assembler makes of them.

The last step is a product, which the assembler may fuse with a later sum, or merge with a later
product by a power of two, even one that names its rounding. Written out, it can be pinned.
"""

import math

from ....ptx import Function, Instruction, Operand
from ....ptx.definitions import Definitions
from ....ptx.editing import Edit
from ....ptx.floats import float_type, is_approximate, single, value_of

_SMALLEST, _LARGEST = 2.0**-126, 2.0**126  # of the divisors that need no scaling
_UP, _DOWN = single(2.0**24), single(0.25)
RECIPROCAL = "rcp.approx.ftz.f32"


def _is_division(each: Instruction) -> bool:
    is_scaled_reciprocal = each.opcode == "rcp" and "ftz" not in each.modifiers
    return (
        (each.opcode == "div" or is_scaled_reciprocal)
        and is_approximate(each)
        and float_type(each) == "f32"
    )


def _tests(edit: Edit, each: Instruction) -> list[tuple[str, Operand]]:
    """When the divisor is scaled, and by what."""
    is_large = each.opcode == "rcp" or "full" in each.modifiers
    cases = [("gt", _LARGEST, _DOWN)] * is_large
    cases += [("lt", _SMALLEST, _UP)] * ("ftz" not in each.modifiers)
    size = edit.compute("f32", "abs.f32", each.operands[-1]) if cases else ""
    return [
        (edit.compute("pred", f"setp.{test}.f32", size, single(limit)), factor)
        for test, limit, factor in cases
    ]


def _expand(edit: Edit, each: Instruction, known: float, multiply: str) -> None:
    suffix = ".ftz" * ("ftz" in each.modifiers) + ".f32"
    result, divisor = each.operands[0], each.operands[-1]
    dividend = each.operands[1] if each.opcode == "div" else single(1)
    is_plain = _SMALLEST <= abs(known) <= _LARGEST
    tests = [] if is_plain else _tests(edit, each)

    def scaled(value: Operand) -> Operand:
        for test, factor in tests:
            product = edit.compute("f32", f"mul.rn{suffix}", value, factor)
            value = edit.compute("f32", "selp.f32", product, value, test)
        return value

    if each.opcode == "div":
        dividend, divisor = scaled(dividend), scaled(divisor)
    elif tests:
        for test, factor in reversed(tests):
            dividend = edit.compute("f32", "selp.f32", factor, dividend, test)
        divisor = edit.compute("f32", "mul.rn.f32", divisor, dividend)
    is_exact = is_plain and abs(math.frexp(known)[0]) == 0.5
    reciprocal = single(1 / known) if is_exact else edit.compute("f32", RECIPROCAL, divisor)
    edit.add(multiply + suffix, result, dividend, reciprocal)


def expand_divisions(function: Function, multiply: str = "mul.rn") -> Function:
    """`multiply` is how the last step begins."""
    if not any(map(_is_division, function.instructions())):
        return function
    definitions, edit = Definitions(function), Edit(function, "division")
    for at, each in definitions.instructions.items():
        if _is_division(each):
            known = definitions.literal(at, each.operands[-1])
            edit.replace(at)
            _expand(edit, each, value_of(known, 32) if known else math.nan, multiply)
    return edit.finished()

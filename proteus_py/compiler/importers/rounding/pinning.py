"""Writes the choices into a function, so that no assembler has any left."""

from ....ptx import Function, Instruction, Location, Number, Operand, bits_of
from ....ptx.editing import Edit
from ....ptx.floats import float_type, rounded
from ...backends.nvptx.approximations import EVALUATED, SCALED_PRODUCT, hidden, lower
from .freedom import POWER, Freedom, Origin

_BOTH_SIGNS = Number(-0x7FFFFFFF80000000)
NO_SITE = 1  # the line of every other instruction


def _register_type(type_: str) -> str:
    return type_ if type_ in ("f32", "f64") else f"b{bits_of(type_)}"


def _negated(edit: Edit, operand: Operand, type_: str) -> Operand:
    if isinstance(operand, Number) and operand.float_bits:
        return Number(operand.value ^ 1 << operand.float_bits - 1, operand.float_bits)
    if type_ == "f32x2":
        return edit.compute("b64", "xor.b64", operand, _BOTH_SIGNS)
    return edit.compute(_register_type(type_), f"neg.{type_}", operand)


def _absorbing(
    edit: Edit, each: Instruction, earlier: Instruction, origin: Origin, inputs: list[Operand]
) -> Instruction:
    """One instruction for `each` and the earlier one, whose inputs these are."""
    type_, (first, *rest) = float_type(each), inputs
    if earlier.mnemonic == POWER:
        operands = each.operands[0], _negated(edit, first, type_)
        return each._replace(opcode=earlier.opcode, operands=operands)
    is_subtracted = each.opcode == "sub" and origin.operand == 2
    if origin.is_negated != is_subtracted:
        first = _negated(edit, first, type_)
    if each.opcode == "rcp":
        return each._replace(opcode="mov", modifiers=(type_,), operands=(each.operands[0], first))
    other = each.operands[3 - origin.operand]
    if each.opcode == "sub" and not is_subtracted:
        other = _negated(edit, other, type_)
    modifiers = tuple(word for word in each.modifiers if word != "rn")
    each = each._replace(operands=(each.operands[0], first, *rest, other))
    if each.opcode == "mul":
        return each._replace(opcode=SCALED_PRODUCT, modifiers=modifiers)
    return each._replace(opcode="fma", modifiers=("rn", *modifiers))


def _carry_inputs(freedom: Freedom, edit: Edit) -> dict[int, list[Operand]]:
    """A register may be written again before the site. So the inputs of the earlier instruction
    are copied there, and again wherever its result is."""
    code, carried = freedom.definitions.instructions, dict[int, list[Operand]]()
    for site in freedom.sites.values():
        if not site.chosen:
            continue
        first = code[site.chosen.path[0]]
        type_, inputs = _register_type(float_type(first)), list(first.operands[1:])
        for at in site.chosen.path:
            if at not in carried:
                edit.replace(at)
                carried[at] = [
                    each if isinstance(each, Number) else edit.compute(type_, f"mov.{type_}", each)
                    for each in inputs
                ]
            inputs = carried[at]
    return carried


def pinned(freedom: Freedom, first_line: int | None = None) -> Function:
    """With `first_line` it is real PTX, in which the line of a site is that plus its place."""
    edit = Edit(freedom.function, "pinned")
    carried = _carry_inputs(freedom, edit)
    for at, each in freedom.definitions.instructions.items():
        site, is_evaluated = freedom.sites.get(at), freedom.evaluated.get(at)
        edit.replace(at)
        if site and site.chosen:
            first, last = site.chosen.path[0], site.chosen.path[-1]
            earlier = freedom.definitions.instructions[first]
            each = _absorbing(edit, each, earlier, site.chosen, carried[last])
        elif is_evaluated:
            each = each._replace(modifiers=(*each.modifiers, EVALUATED))
        is_free = site or is_evaluated is not None or at in freedom.inversions
        if first_line is None or not is_free:
            edit.keep(rounded(each))
            continue
        edit.keep(Location(1, first_line + at))
        if each.opcode == SCALED_PRODUCT:
            lower(edit, each, lambda operand: operand)
        elif each.opcode == "rcp" or is_evaluated is not None:
            lower(edit, each, lambda operand: hidden(edit, operand, float_type(each)))  # noqa: B023
        else:
            edit.keep(rounded(each))
        edit.keep(Location(1, NO_SITE))
    return edit.finished(keeps_lines=first_line is None)

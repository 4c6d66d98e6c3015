"""Which of a function's arguments are worth folding, for one that has no annotation.

A value matters if the optimizer could do more with it as a constant than save a register: if it
decides a branch or a loop's length, divides, or scales an index.
"""

from collections import defaultdict

from .ir_text import Function, Instruction, Module, names_in, parse_instruction
from .layout import constant_offset

Source = tuple[int, int]  # an IR argument, and an offset if it is `byval`

_DECIDING = ("icmp", "fcmp", "switch", "br", "mul", "shl", "lshr", "ashr")
_DIVIDING = ("sdiv", "udiv", "srem", "urem", "fdiv", "frem")
_ADDRESSING = ("getelementptr", "addrspacecast", "bitcast")
_OPAQUE = ("load", "store", "atomicrmw", "cmpxchg", "call", "getelementptr")


def _sources(module: Module, function: Function, body: list[Instruction]) -> dict[str, Source]:
    """The values that are arguments, or are loaded from a known place in a `byval` one."""
    arguments = list(enumerate(function.header.arguments))
    found = {a.name: (i, 0) for i, a in arguments if not a.byval}
    places = {a.name: (i, 0) for i, a in arguments if a.byval}
    for each in body:
        names = [name for name in names_in(" ".join(each.operands)) if name in places]
        if not each.result or not names:
            continue
        argument, offset = places[names[0]]
        if each.opcode == "load":
            found[each.result] = argument, offset
        elif each.opcode in _ADDRESSING:
            step = constant_offset(module, each.operands) if each.opcode == "getelementptr" else 0
            if step is not None:
                places[each.result] = argument, offset + step
    return found


def _weighed_operands(instruction: Instruction) -> list[str]:
    if instruction.opcode in _DECIDING:
        return instruction.operands
    if instruction.opcode in _DIVIDING:
        return instruction.operands[1:]
    if instruction.opcode == "select":
        return instruction.operands[:1]
    is_power = instruction.opcode == "call" and "pow" in (instruction.callee or "")
    return instruction.operands if is_power else []


def sources_that_matter(module: Module, function: Function) -> set[Source]:
    """`function` is simplified: its calls are inlined, and its variables are in registers."""
    body = list(filter(None, map(parse_instruction, function.lines[1:])))
    made_of = defaultdict[str, list[str]](list)
    for each in body:
        is_arithmetic = each.opcode not in _OPAQUE or (each.callee or "").startswith("@llvm.")
        if each.result and is_arithmetic:
            made_of[each.result] = names_in(" ".join(each.operands))
    weighed = [name for each in body for name in names_in(" ".join(_weighed_operands(each)))]
    reached = set(weighed)
    while weighed:
        fresh = set(made_of[weighed.pop()]) - reached
        reached |= fresh
        weighed += fresh
    return {source for name, source in _sources(module, function, body).items() if name in reached}

"""Keeps the assembler from computing a GPU's approximate instructions itself.

libdevice builds exp, pow and others on them. Given a constant, the assembler rounds correctly where
a GPU does not. It takes the reciprocal of a reciprocal to be the number itself, and that of 2 to
the x to be 2 to the -x. So folding an argument would change the answer. An operand that it might
see through is therefore mixed with a zero that is read at run time.
"""

from collections.abc import Callable
from dataclasses import replace

from ....ptx import Address, Function, Instruction, Module, Operand, Variable, bits_of, parse_module
from ....ptx.definitions import Definitions
from ....ptx.editing import Edit
from ....ptx.floats import float_type, is_approximate
from ....ptx.semantics import inputs_of, results_of
from .divisions import expand_divisions

# These two are not PTX. The importer writes them for what the user's own assembler did.
EVALUATED = "evaluated"  # a last modifier: it computed this instruction, and ours is to as well
SCALED_PRODUCT = "mulscaled"  # an opcode: it made one instruction of a * b * a power of two

ZERO = Variable("proteus_zero", "const", "b64", linkage="visible")
_COPIES = ("mov", "neg", "abs", "cvt")
_ARITHMETIC = ("add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt", "min", "max")
_FORWARDED = frozenset(["local", "shared", "shared::cta", "const"])


def _varying(function: Function, definitions: Definitions) -> set[str]:
    """The registers that the assembler cannot know, whichever path it specializes."""

    def is_unknown(each: Instruction) -> bool:
        if each.opcode == "ld" and "param" in each.modifiers:
            return not parameters.isdisjoint(inputs_of(each))
        if each.opcode == "ld":
            return _FORWARDED.isdisjoint(each.modifiers)
        if each.opcode in ("tex", "atom", "mma", "wmma"):
            return True
        if each.opcode in _COPIES:
            return not varying.isdisjoint(inputs_of(each)) and varying.issuperset(inputs_of(each))
        if each.opcode == "selp":
            return all(operand in varying for operand in each.operands[1:3])
        is_float = (each.opcode in _ARITHMETIC and float_type(each)) or is_approximate(each)
        return bool(is_float or each.opcode == SCALED_PRODUCT) and not varying.isdisjoint(
            inputs_of(each)
        )

    # A value that only goes round a loop varies if all that enters the loop does.
    parameters = {each.name for each in function.parameters if function.is_kernel}
    varying, pending = set(definitions.writers), list(reversed(definitions.instructions))
    while pending:
        each = definitions.instructions[pending.pop()]
        if (names := varying.intersection(results_of(each))) and not is_unknown(each):
            varying -= names
            pending += (at for name in names for at in definitions.readers.get(name, ()))
    return varying


def invertibles(definitions: Definitions) -> set[str]:
    """The registers that may hold, but for its sign, an approximation whose reciprocal the
    assembler would get in another way."""
    found = (each for each in definitions.instructions.values() if each.opcode in ("rcp", "ex2"))
    seeds = (name for each in found if is_approximate(each) for name in results_of(each))
    return definitions.reached(seeds, lambda each: each.opcode in (*_COPIES, "selp"))


def hidden(edit: Edit, operand: Operand, type_: str) -> str:
    bits = f"b{bits_of(type_)}"
    zero = edit.compute(bits, f"ld.const.{bits}", Address(ZERO.name))
    copy = edit.compute(bits, f"mov.{type_ if type_ in ('f32', 'f64') else bits}", operand)
    return edit.compute(bits, f"xor.{bits}", copy, zero)


def lower(edit: Edit, each: Instruction, shown: Callable[[Operand], Operand]) -> None:
    """Adds real PTX for an approximate instruction, or for one of the importer's own."""
    if each.opcode == SCALED_PRODUCT:
        result, a, b, scale = each.operands
        flushes = ".ftz" * ("ftz" in each.modifiers)
        product = edit.compute("f32", f"mul{flushes}.f32", shown(a), shown(b))
        edit.add(".".join(("mul.rn", *each.modifiers)), result, product, scale)
    elif each.modifiers[-1] == EVALUATED:
        edit.keep(each._replace(modifiers=each.modifiers[:-1]))
    else:
        edit.keep(each._replace(operands=(*each.operands[:-1], shown(each.operands[-1]))))


def _hide_in(function: Function) -> Function:
    definitions, edit = Definitions(function), Edit(function, "hidden")
    varying, cancelling = _varying(function, definitions), invertibles(definitions)

    def shown(operand: Operand) -> Operand:
        is_safe = operand in varying and not (each.opcode == "rcp" and operand in cancelling)
        return operand if is_safe else hidden(edit, operand, float_type(each))

    for at, each in definitions.instructions.items():
        if is_approximate(each) or each.opcode == SCALED_PRODUCT:
            edit.replace(at)
            lower(edit, each, shown)
    return edit.finished()


def with_zero(module: Module) -> Module:
    is_used = any(ZERO.name in each.mentions() for each in module.functions.values())
    return replace(module, variables=module.variables | {ZERO.name: ZERO}) if is_used else module


def needs_full_effort(ptx: str) -> bool:
    """Only then does the assembler compute an approximation, or make one instruction of a scaled
    product."""
    return f".{EVALUATED}" in ptx or SCALED_PRODUCT in ptx


def hide_operands(ptx: str) -> str:
    if not any(word in ptx for word in (".approx", ".full", SCALED_PRODUCT)):
        return ptx  # Most kernels need not be parsed.
    module = parse_module(ptx)
    functions = {name: _hide_in(expand_divisions(each)) for name, each in module.functions.items()}
    if functions == module.functions:
        return ptx
    return str(with_zero(replace(module, functions=functions)))

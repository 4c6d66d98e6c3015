"""What kind of floating-point instruction one is, as far as its rounding goes."""

from .statements import Instruction

_TYPES = frozenset(["f16", "f16x2", "bf16", "bf16x2", "f32", "f32x2", "f64"])
_ROUNDINGS = frozenset(["rn", "rz", "rm", "rp"])


def float_type(instruction: Instruction) -> str:
    """Such as "f32", or "" if it names none."""
    return next((each for each in instruction.modifiers if each in _TYPES), "")


def is_unrounded(instruction: Instruction) -> bool:
    """Whether it is a product or a sum that names no rounding, which the assembler may fuse."""
    return (
        instruction.opcode in ("mul", "add", "sub")
        and _ROUNDINGS.isdisjoint(instruction.modifiers)
        and bool(float_type(instruction))
    )


def is_approximate(instruction: Instruction) -> bool:
    return "approx" in instruction.modifiers or (
        instruction.opcode == "div" and "full" in instruction.modifiers
    )

"""What kind of floating-point instruction one is, as far as its rounding goes."""

import struct

from .operands import Number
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


def rounded(instruction: Instruction) -> Instruction:
    """The same, but that the assembler cannot fuse it."""
    if is_unrounded(instruction):
        return instruction._replace(modifiers=("rn", *instruction.modifiers))
    return instruction


def single(value: float) -> Number:
    return Number(int.from_bytes(struct.pack("<f", value), "little"), 32)


def value_of(number: Number, bits: int) -> float:
    """What the number means to an instruction on floats of that size. An integer is its bits."""
    size = (number.float_bits or bits) // 8
    data = (number.value % 256**size).to_bytes(size, "little")
    value: float = struct.unpack({2: "<e", 4: "<f", 8: "<d"}[size], data)[0]
    return value

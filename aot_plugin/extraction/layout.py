"""Sizes and offsets of IR types, which are the same on all the 64-bit targets that we support."""

import re

from proteus_py.core.ir_syntax import leading_type, split_list, value_of

from .ir_text import Module

_SCALAR_BYTES = {"half": 2, "bfloat": 2, "float": 4, "double": 8, "x86_fp80": 16, "fp128": 16}
_SEQUENCE = re.compile(r"([\[<])(\d+) x (.*)[\]>]")


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def _power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()


def _members(module: Module, struct: str) -> tuple[list[tuple[str, int]], int, int]:
    """The type and offset of each, and the struct's size and alignment."""
    members, end, strictest = [], 0, 1
    for member in split_list(struct, struct.index("{") + 1)[0]:
        size, alignment = _measure(module, member)
        if struct.startswith("<"):
            alignment = 1
        members.append((member, _round_up(end, alignment)))
        end, strictest = members[-1][1] + size, max(strictest, alignment)
    return members, _round_up(end, strictest), strictest


def _measure(module: Module, type_: str) -> tuple[int, int]:
    type_ = module.types.get(type_, type_)
    if sequence := _SEQUENCE.fullmatch(type_):
        size, alignment = _measure(module, sequence[3])
        size *= int(sequence[2])
        return (size, alignment) if sequence[1] == "[" else (_power_of_two(size),) * 2
    if "{" in type_:
        return _members(module, type_)[1:]
    if type_.startswith("i"):
        size = (int(type_[1:]) + 7) // 8
        alignment = min(_power_of_two(size), 16)
        return _round_up(size, alignment), alignment
    return (_SCALAR_BYTES.get(type_, 8),) * 2


def size_of(module: Module, type_: str) -> int:
    return _measure(module, type_)[0]


def members_of(module: Module, struct: str) -> list[tuple[str, int]]:
    """The type and offset of each."""
    return _members(module, struct)[0]


def sequence_of(type_: str) -> str | None:
    """The element type of an array or a vector."""
    sequence = _SEQUENCE.fullmatch(type_)
    return sequence[3] if sequence else None


def constant_offset(module: Module, operands: list[str]) -> int | None:
    """What a getelementptr with these operands adds, unless an index is a variable."""
    indices = [value_of(operand) for operand in operands[2:]]
    if not all(re.fullmatch(r"-?\d+", index) for index in indices):
        return None
    element = leading_type(re.sub(r"^(?:(?:inbounds|nuw|nusw) )*", "", operands[0]))
    type_, offset = f"[0 x {element}]", 0
    for index in map(int, indices):
        type_ = module.types.get(type_, type_)
        if inner := sequence_of(type_):
            type_ = inner
            offset += index * size_of(module, type_)
        else:
            type_, start = members_of(module, type_)[index]
            offset += start
    return offset

"""What a fold of memory needs, whichever compiler has read the source."""

from typing import Protocol

from .native import CType, Fold

_X87_BYTES = 10


class MayChange(Exception):
    """Folded memory may change during a call. The text says how."""


class Writes(Protocol):
    """What the function does through one pointer."""

    escapes: bool

    def overlap(self, start: int, end: int | None) -> bool: ...


def check_unwritten(fold: Fold, writes: Writes, is_immutable: bool = False) -> None:
    """Raises MayChange if the fold's own pointer may be used to change what it leads to."""
    end = None if fold.count_argument >= 0 else fold.offset + fold.count * fold.type.size
    if writes.overlap(fold.offset, end):
        raise MayChange("the function writes to it")
    if writes.escapes and not is_immutable:
        raise MayChange(
            "its address is stored, or goes to code in another file, which may write to it"
        )


def filled(type_: CType, has_x87: bool) -> bytes:
    """For each byte, whether it holds part of the value."""
    if type_.kind == "array" and type_.element and type_.element.size:
        return filled(type_.element, has_x87) * (type_.size // type_.element.size)
    if type_.kind == "struct":
        held = bytearray(type_.size)
        for _, offset, member in type_.fields:
            for index, holds in enumerate(filled(member, has_x87), offset):
                held[index] |= holds
        return bytes(held)
    size = _X87_BYTES if has_x87 and type_.name == "long double" else type_.size
    return (b"\1" * size).ljust(type_.size, b"\0")


def padding_of(type_: CType, has_x87: bool) -> tuple[tuple[int, int], ...]:
    held, runs, start = filled(type_, has_x87) + b"\1", [], 0
    while (start := held.find(0, start)) >= 0:
        end = held.index(1, start)
        runs.append((start, end - start))
        start = end
    return tuple(runs)

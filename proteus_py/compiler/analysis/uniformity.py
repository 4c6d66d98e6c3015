"""Finds the values that may differ between threads."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from ...ir import Function, Instruction, Value


@dataclass(frozen=True)
class Uniformity:
    varying: frozenset[Value]  # with the stores and branches that use such a value
    diverges: bool  # threads may take different branches, and then any phi may vary too


def uniformity(
    function: Function, sources: Iterable[Value], agreed: Container[Value] = ()
) -> Uniformity:
    """`sources` are the values that tell threads apart. Memory is taken to be the same for all of
    them, so the caller lists any allocas and atomic operations among the sources. `agreed` are
    branches that the caller will make all threads take alike."""
    varying: set[Value] = set()

    def spread(pending: list[Value]) -> None:
        while pending:
            if (value := pending.pop()) not in varying and value not in agreed:
                varying.add(value)
                pending += (user for user in value.users if isinstance(user, Instruction))

    spread(list(sources))
    diverges = any(b.terminator in varying and len(b.successors) > 1 for b in function.blocks)
    if diverges:
        spread([each for each in function.instructions() if each.opcode == "phi"])
    return Uniformity(frozenset(varying), diverges)

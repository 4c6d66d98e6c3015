"""Folded values that are no argument: a Fortran module's variable, or what a descriptor holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .packable import packable

_EXPRESSION = re.compile(r"\b(?:getelementptr|ptrtoint|inttoptr)(?: \w+)* \(")


@packable
@dataclass(frozen=True)
class Place:
    """Where a function finds a value, which stays the same until it returns."""

    root: int | str  # an IR argument that is a pointer, or the name of an import
    # Each is added in turn, and each but the last leads to a pointer, which is followed.
    # With none, the value is one byte that says whether the root is other than null.
    offsets: tuple[int, ...] = (0,)

    def moved(self, offset: int) -> "Place":
        return Place(self.root, (*self.offsets[:-1], self.offsets[-1] + offset))

    def followed(self) -> "Place":
        return Place(self.root, (*self.offsets, 0))


def through_locals(lines: Sequence[str], symbol: str, name: str) -> tuple[list[str], list[str]]:
    """Makes a function reach a variable from the local `name`, as it would an argument. Returns
    the lines to put first, and the others. What is within another constant expression stays."""
    bare = rf"{re.escape(symbol)}(?![-\w.$])"
    use = re.compile(rf"getelementptr(?: \w+)* \(i8, ptr {bare}, i64 (-?\d+)\)|{bare}")
    steps = {name: f"getelementptr i8, ptr {symbol}, i64 0"}

    def local(found: re.Match[str]) -> str:
        if not found[1]:
            return name
        steps[f"{name}.{found[1]}"] = f"getelementptr i8, ptr {name}, i64 {found[1]}"
        return f"{name}.{found[1]}"

    edited = []
    for line in lines:
        changed = use.sub(local, line) if symbol in line else line
        edited.append(line if _EXPRESSION.search(changed) else changed)
    return [f"{step} = {operation}" for step, operation in steps.items()], edited

"""How the front end says that it cannot compile something."""

import ast
from typing import NamedTuple

from ..core.errors import CompileError

# As it is stored: the file, the function, the line's text and number, and the two columns.
PlainPlace = tuple[str, str, str, int, int, int | None]


class Place(NamedTuple):
    """A piece of source code."""

    file: str
    function: str
    node: ast.stmt | ast.expr
    line: str
    is_ours: bool = False

    @property
    def plain(self) -> PlainPlace:
        node = self.node
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        return self.file, self.function, self.line, node.lineno, node.col_offset, end

    @staticmethod
    def of(plain: PlainPlace) -> "Place":
        file, function, line, number, start, end = plain
        node = ast.Pass(lineno=number, end_lineno=number, col_offset=start, end_col_offset=end)
        return Place(file, function, node, line)

    def __str__(self) -> str:
        node, encoded, end = self.node, self.line.encode(), self.plain[-1]
        text = self.line.strip()
        indent = len(self.line) - len(self.line.lstrip())
        before = len(encoded[: node.col_offset].decode(errors="replace")) - indent
        width = len(encoded[node.col_offset : end].decode(errors="replace").rstrip())
        return (
            f'  File "{self.file}", line {node.lineno}, in {self.function}\n'
            f"    {text}\n    {' ' * before}{'^' * max(width, 1)}"
        )


class Refusal(Exception):
    """Each function that it passes through adds its place."""

    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(reason, remedy)
        self.reason, self.remedy = reason, remedy
        self.places: list[Place] = []

    def error(self, kernel: str) -> CompileError:
        chain = [str(place) for place in reversed(self.places) if not place.is_ours]
        remedy = f"{self.remedy[0].upper()}{self.remedy[1:]}."
        return CompileError("\n".join([f"cannot compile {kernel}: {self.reason}", *chain, remedy]))


def as_refusal(error: Exception) -> Refusal:
    """So that whatever stops the front end is shown at the user's line."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RecursionError):
        return Refusal("this nests too deeply", "split it into several statements")
    refusal = Refusal(f"compiling this raised {error!r}", "write it in another way")
    refusal.__cause__ = error
    return refusal

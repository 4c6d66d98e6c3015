"""Finds the functions of the lowered C, and splits it into tokens where it is asked to."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ...sources.line_markers import file_and_line

_TOKEN = re.compile(
    r"""(?:\s|(?<=\n)\#.*)*+("(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|[\w$]++|->|\+\+|--|&&|\|\|"""
    r"|\.\.\.|(?:<<|>>|[-+*/%&|^<>=!])=?|.|\Z)"
)
_NAME = r".*?([\w$]++)\((?![(*])"
_KERNEL = re.compile(rf"__global__ {_NAME}")
_DEVICE_FUNCTION = re.compile(rf"___device__\([\w ]*\){_NAME}")
_CLOSING = {"(": ")", "[": "]", "{": "}"}


class Unreadable(Exception):
    """The C has a form that is not known here."""


class Tokens:
    """`next` is the token that `take` will return, and is empty at the end of the text."""

    def __init__(self, text: str, position: int) -> None:
        self._text, self.next = text, ""
        self.seek(position)

    def seek(self, position: int) -> None:
        token = _TOKEN.match(self._text, position)
        assert token
        self.next, (self.position, self._end) = token[1], token.span(1)

    def take(self) -> str:
        if not (token := self.next):
            raise Unreadable
        self.seek(self._end)
        return token

    def accept(self, token: str) -> bool:
        return self.next == token and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise Unreadable

    def group(self) -> list[str]:
        """Takes one token, or a bracket and all up to its counterpart."""
        tokens, depth = [], 0
        while True:
            tokens.append(token := self.take())
            depth += (token in _CLOSING) - (token in _CLOSING.values())
            if depth <= 0:
                return tokens


class Source:
    def __init__(self, path: str | Path) -> None:
        self.text = Path(path).read_text("utf-8", "surrogateescape")
        # A definition comes after its prototype, and so replaces it.
        self.kernels = {head[1]: head.end() for head in _KERNEL.finditer(self.text)}

    @cached_property
    def _heads(self) -> list[tuple[int, str]]:
        heads = (*_KERNEL.finditer(self.text), *_DEVICE_FUNCTION.finditer(self.text))
        return sorted((head.start(1), head[1]) for head in heads)

    @cached_property
    def functions(self) -> dict[str, int]:
        """Where the parameters of each begin, as `kernels` says of those."""
        return {symbol: start + len(symbol) + 1 for start, symbol in self._heads}

    def tokens(self, position: int) -> Tokens:
        return Tokens(self.text, position)

    def location(self, position: int) -> tuple[str, int]:
        return file_and_line(self.text, position, "<unknown>")

    def calls(self, symbols: str) -> Iterator[tuple[str, str]]:
        """The caller and the callee, for callees whose symbols start with this pattern."""
        for call in re.finditer(rf"(?:{symbols})[\w$]*+(?=\()", self.text):
            start, caller = self._heads[bisect_right(self._heads, (call.start() + 1, "")) - 1]
            if start != call.start():
                yield caller, call[0]

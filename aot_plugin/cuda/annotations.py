"""Finds annotate("jit", ...) under nvcc, whose front end drops that attribute.

The front end runs once more, on a copy of the preprocessed file in which each annotation is
something that it keeps: a call at the start of a body, or launch bounds on a prototype. So macros,
templates, overloads and constant expressions mean what they mean to nvcc.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..extraction import ANNOTATION
from ..extraction.annotations import Annotation, index_in
from ..extraction.debug_info import Location
from ..sources.line_markers import file_and_line
from .lowered.source import Source, Tokens

_ANNOTATION = re.compile(rf"(?:\b(?:clang|gnu)\s*::\s*)?\b(?:__)?{ANNOTATION}")
_BOUNDS = re.compile(r"(?<=__attribute__\(\()(?:launch_bounds|maxnreg|block_size)\b")
_KERNEL = re.compile(r"__attribute__\s*\(\(\s*global\b")
_FOR_DEVICE = re.compile(r"__attribute__\s*\(\(\s*(?:global|device)\b")
_NOT_FOR_CALLS = re.compile(r"\bconst(?:expr|eval)\b")
_LITERAL = re.compile(r'(\d+)[uUlL]*|(?:"(?:\\.|[^"\\])*"\s*)+|true|false|\d*\.\d*\w*|nullptr')
_CALLED = "_Z20__proteus_annotationI"
_CARRIED = re.compile(r"__launch_bounds__\((\d+),(\d+)\).*? void ([\w$]+)\(")
_MASK_BITS = 30
_PRELUDE = f"""
template <long long...>
__attribute__((host)) __attribute__((device)) void __proteus_annotation() {{}}
constexpr int __proteus_mask() {{ return 1 << {_MASK_BITS}; }}
template <class... Rest> constexpr int __proteus_mask(long long first, Rest... rest) {{
    return 1 << (first > 0 && first < {_MASK_BITS} ? first : 0) | __proteus_mask(rest...);
}}
"""


@dataclass
class _Head:
    """A declaration with one annotation or more."""

    location: Location
    start: int
    literals: list[str]
    expressions: list[str]

    def indices(self) -> Iterator[int]:
        for literal in self.literals:
            number = _LITERAL.fullmatch(literal)
            strings = re.findall(r'"((?:\\.|[^"\\])*)"', literal)
            text = re.sub(r"\\(.)", r"\1", "".join(strings)) if strings else None
            yield int(number[1]) if number and number[1] else index_in(text, self.location)


def _arguments(text: str, tokens: Tokens) -> Iterator[str]:
    """Takes an attribute's, with their parentheses."""
    while tokens.take() != ")":
        words, depth = [], 0
        while tokens.next != ")" and (depth or tokens.next != ","):
            start, group = tokens.position, tokens.group()
            depth = max(0, depth + {"<": 1, ">": -1, ">>": -2}.get(group[0], 0))
            words.append(text[start : tokens.position])
        yield re.sub(r"\n#.*|\n", " ", "".join(words)).strip()


def _end_of_head(text: str, position: int) -> int:
    """Where the body or the semicolon is. It is -1 for an attribute of a parameter."""
    tokens, depth = Tokens(text, position), 2  # as in __attribute__(( and [[
    while tokens.next and (depth or tokens.next not in ("{", ";")):
        depth -= tokens.group()[0] in (")", "]")
        if depth < 0:
            return -1
    return tokens.position if tokens.next else -1


class Annotations:
    def __init__(self, text: str) -> None:
        """`text` is the preprocessed file."""
        self._text = text
        self._heads: dict[int, _Head] = {}  # by the position of the body or the semicolon
        for found in _ANNOTATION.finditer(text) if '"jit"' in text else ():
            tokens = Tokens(text, text.index("(", found.start()))
            arguments = list(_arguments(text, tokens))[1:]
            if (end := _end_of_head(text, tokens.position)) < 0:
                continue
            location = Location(*file_and_line(text, found.start(), "<unknown>"))
            start = max(text.rfind(sign, 0, found.start()) for sign in ";{}") + 1
            head = self._heads.setdefault(end, _Head(location, start, [], []))
            for argument in arguments:
                is_literal = _LITERAL.fullmatch(argument)
                (head.literals if is_literal else head.expressions).append(argument)

    def __bool__(self) -> bool:
        return bool(self._heads)

    def marked_text(self) -> str:
        edits, text = [], self._text  # where each begins and ends, and its text
        for number, (end, head) in enumerate(self._heads.items(), 1):
            arguments = ", ".join(head.expressions)
            if not _FOR_DEVICE.search(text, head.start, end):
                continue
            if text[end] == "{" and not _NOT_FOR_CALLS.search(text, head.start, end):
                call = f"::__proteus_annotation<{number}{', ' * bool(arguments)}{arguments}>();"
                edits.append((end + 1, end + 1, call))
            elif _KERNEL.search(text, head.start, end):
                bounds = f" __attribute__((launch_bounds({number}, ::__proteus_mask({arguments}))))"
                edits.append((end, end, bounds))
        if any(text[start] == ";" and "launch_bounds" in new for start, _, new in edits):
            edits += [(*found.span(), "proteus_ignored") for found in _BOUNDS.finditer(text)]
        pieces, copied = [_PRELUDE], 0
        for start, end, new in sorted(edits):
            pieces += text[copied:start], new
            copied = end
        return "".join([*pieces, text[copied:]])

    def found_in(self, marked: Source) -> dict[str, Annotation]:
        """By each function's symbol, from what the front end made of `marked_text`."""
        heads, uses = list(self._heads.values()), defaultdict[str, list[Sequence[int]]](list)
        for caller, symbol in marked.calls(_CALLED):
            numbers = re.findall(r"Lx(n?\d+)E", symbol)
            uses[caller].append([int(number.replace("n", "-")) for number in numbers])
        for number, mask, symbol in _CARRIED.findall(marked.text):
            if int(mask) >> _MASK_BITS:
                bits = (bit for bit in range(_MASK_BITS) if int(mask) >> bit & 1)
                uses[symbol].append([int(number), *bits])
        found = {}
        for symbol, own in uses.items():
            indices = {i for number, *more in own for i in (*heads[number - 1].indices(), *more)}
            found[symbol] = Annotation(heads[own[0][0] - 1].location, tuple(sorted(indices)))
        return found

"""Takes apart the IR that LLVM prints of any C++ function, as far as folding needs."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

NAME = r'(?:[-\w.$]+|"[^"]*")'
LOCAL = re.compile(f"%{NAME}")
GLOBAL = re.compile(f"@{NAME}")

_FUNCTION = re.compile(r"^(define .*)\{\n((?:.*\n)*?)\}$", re.MULTILINE)
_GROUP = re.compile(r"^attributes (#\d+) = \{(.*)\}$", re.MULTILINE)
_PUNCTUATION = re.compile(r'"[^"]*"|[][(){}<>, ]')
_ESCAPES = [f"\\{byte:02X}" for byte in range(256)]


def _outermost(text: str, start: int = 0) -> Iterator[tuple[int, str]]:
    """The commas and spaces outside any brackets, and a bracket that closes an earlier one."""
    depth = 0
    for match in _PUNCTUATION.finditer(text, start):
        mark = match[0]
        if mark in "([{<":
            depth += 1
        elif depth and mark in ")]}>":
            depth -= 1
        elif not depth and len(mark) == 1:
            yield match.start(), mark


def closing(text: str, opening: int) -> int:
    return next(at for at, mark in _outermost(text, opening + 1) if mark not in ", ")


def split(text: str, separator: str = ",") -> list[str]:
    cuts = [-1, *(at for at, mark in _outermost(text) if mark == separator), len(text)]
    pieces = (text[start + 1 : end].strip() for start, end in itertools.pairwise(cuts))
    return list(filter(None, pieces))


def type_of(operand: str) -> str:
    first, *rest = split(operand, " ")
    return f"{first} {rest[0]}" if rest and rest[0].startswith("addrspace(") else first


def value_of(operand: str) -> str:
    """The last word: all of the value, unless that is a constant expression."""
    return split(operand, " ")[-1]


def spelled(name: str) -> str:
    """A global's name, as LLVM prints it."""
    if re.fullmatch(r"[-a-zA-Z._][-\w.]*", name, re.ASCII):
        return f"@{name}"
    plain = set(range(32, 127)) - set(b'"\\')
    return '@"' + "".join(chr(b) if b in plain else _ESCAPES[b] for b in name.encode()) + '"'


def byte_string(data: bytes) -> str:
    return f'[{len(data)} x i8] c"{"".join(map(_ESCAPES.__getitem__, data))}"'


@dataclass
class Function:
    start: str  # from `define` to the result's type
    name: str
    parameters: list[str]
    end: str  # what follows the parameters
    lines: list[str]  # the entry block's label comes first
    attributes: str  # the contents of its group

    def prepend(self, lines: list[str]) -> None:
        self.lines[1:1] = lines

    def printed(self, group: str) -> str:
        group = group if self.attributes.strip() else ""
        end, count = re.subn(r"#\d+", group, self.end, count=1)
        if not count:
            end = re.sub(r"^( \w*unnamed_addr)?", rf"\g<0> {group}", end)
        header = f"{self.start}{self.name}({', '.join(self.parameters)}){end}{{"
        attributes = group and f"attributes {group} = {{ {self.attributes} }}"
        return "\n".join([header, *self.lines, "}", attributes])


def _function(header: str, body: str, groups: dict[str, str]) -> Function:
    name = GLOBAL.search(header)
    assert name
    last = closing(header, name.end())
    end = header[last + 1 :]
    group = re.search(r"#\d+", end)
    return Function(
        header[: name.start()],
        name[0],
        split(header[name.end() + 1 : last]),
        end,
        [line.strip() for line in body.split("\n") if line],
        groups[group[0]] if group else "",
    )


def edit_functions(module: str, edit: Callable[[list[Function]], str | None]) -> str:
    """Has `edit` change the list of definitions in place. It may return more top-level text."""
    groups = dict(_GROUP.findall(module))
    functions = [_function(header, body, groups) for header, body in _FUNCTION.findall(module)]
    more = edit(functions) or ""
    unused = max((int(group[1:]) for group in groups), default=0) + 1
    printed = (function.printed(f"#{n}") for n, function in enumerate(functions, unused))
    return "\n".join([_FUNCTION.sub("", module), *printed, more, ""])

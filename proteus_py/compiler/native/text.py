"""Takes apart the IR that LLVM prints of any C++ function, as far as folding needs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...core.ir_syntax import NAME, closing, split

LOCAL = re.compile(f"%{NAME}")
GLOBAL = re.compile(f"@{NAME}")

_FUNCTION = re.compile(r"^(define .*)\{\n((?:.*\n)*?)\}$", re.MULTILINE)
_GROUP = re.compile(r"^attributes (#\d+) = \{(.*)\}$", re.MULTILINE)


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


def named(functions: Sequence[Function], symbol: str) -> Function:
    return next(function for function in functions if function.name == f"@{symbol}")


def edit_functions(module: str, edit: Callable[[list[Function]], str | None]) -> str:
    """Has `edit` change the list of definitions in place. It may return more top-level text."""
    groups = dict(_GROUP.findall(module))
    functions = [_function(header, body, groups) for header, body in _FUNCTION.findall(module)]
    more = edit(functions) or ""
    unused = max((int(group[1:]) for group in groups), default=0) + 1
    printed = (function.printed(f"#{n}") for n, function in enumerate(functions, unused))
    return "\n".join([_FUNCTION.sub("", module), *printed, more, ""])

"""Reads the comments that mark a procedure: !$proteus jit(n, weights, shape(x)).

The compiler drops comments before it says anything, so they are read from the source.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..messages import BuildError
from ..toolchain.command import Command, flatten

_DIRECTIVE = re.compile(r"(?:\s*!|[c*])\$proteus(?![\w$])(.*)", re.IGNORECASE)
_INCLUDE = re.compile(r"""\s*(#\s*)?include\s*["'<](.*?)["'>]""", re.IGNORECASE)
_LINE = re.compile(r'#\s*(?:line\s*)?(\d+)(?:\s+"(.+?)")?')
_FLANG_START = re.compile(r'#line "(.+)" \d+')
_USE = re.compile(r"^[^!]*\buse\b[\w\s,:]*\bproteus\b|^[^!]*proteus_jit", re.IGNORECASE)
_CONDITION = re.compile(r"\s*#\s*if")
_DESIGNATOR = r"[a-z][\w$]*(?:%[a-z][\w$]*)*"
_ITEM = re.compile(rf"({_DESIGNATOR})|(shape|strides)\(({_DESIGNATOR}(?:,{_DESIGNATOR})*)\)")
_FIXED_SUFFIXES = (".f", ".for", ".fpp", ".f77")
_PREPROCESSOR_FLAGS = ("-D", "-U", "-I", "-cpp", "-nocpp", "-fopenmp", "-fopenacc")


@dataclass(frozen=True)
class Directive:
    file: str
    line: int
    text: str  # after the sentinel, with its continuations

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def items(self) -> list[tuple[str, str]]:
        """What to fold of each designator: its value, shape or strides."""
        whole = re.fullmatch(r"jit(?:\((.*)\))?", re.sub(r"\s", "", self.text).lower())
        listed = re.split(r",(?![^(]*\))", whole[1]) if whole and whole[1] else []
        matches = [match for item in listed if (match := _ITEM.fullmatch(item))]
        if not whole or len(matches) < len(listed):
            raise BuildError(
                f"{self}: error: cannot read the directive '{' '.join(self.text.split())}'; it is "
                "written as in !$proteus jit(n, weights, grid%size, shape(x), strides(y))"
            )
        return [(m[2] or "value", name) for m in matches for name in (m[1] or m[3]).split(",")]


def _lines_of(path: str) -> list[str]:
    """None of a pipe, which can be read only once."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return []
    with open(path, encoding="utf-8-sig", errors="replace", newline="\n") as file:
        return [line.rstrip("\r\n") for line in file]  # flang ends no line at a lone return


class Marks:
    """Those of one source and of what it includes."""

    def __init__(self, command: Command, source: str) -> None:
        self._command, self._source = command, source
        flags = ["".join(option) for option in command.options]
        self._folders = [flag[2:] for flag in flags if flag.startswith("-I")]
        self._flags = [o for o in command.options if o[0].startswith(_PREPROCESSOR_FLAGS)]
        self._has_width = any(flag.startswith("-ffixed-line-length=") for flag in flags)
        forms = [flag for flag in flags if flag in ("-ffixed-form", "-ffree-form")]
        is_fixed = source.lower().endswith(_FIXED_SUFFIXES)
        self._is_fixed = forms[-1] == "-ffixed-form" if forms else is_fixed
        # A capital in the suffix is what gives a file the command's macros.
        self._has_macros = os.path.splitext(source)[1].isupper()
        self._found: list[Directive] = []
        self._calls: list[str] = []  # the places that may use the module
        self.files: list[str] = []
        self._skeleton = list(self._read(source, ()))

    @property
    def first_place(self) -> str | None:
        """None if it is certain that nothing is marked."""
        return next(map(str, (*self.directives, *self._calls)), None)

    def _directive_text(self, line: str) -> str | None:
        found = _DIRECTIVE.match(line) if "$" in line else None
        if not found or not (self._is_fixed or line.lstrip().startswith("!")):
            return None
        # Cards are numbered from column 73.
        may_be_card = self._is_fixed and not self._has_width
        is_card = may_be_card and re.fullmatch(r"\w*\d", line[72:].strip())
        return (line[found.start(1) : 72] if is_card else found[1]).partition("!")[0].strip()

    def _included(self, name: str, includer: str) -> str | None:
        folders = [os.path.dirname(includer), os.path.dirname(self._source), *self._folders, ""]
        return next(filter(os.path.isfile, (os.path.join(f, name) for f in folders)), None)

    def _read(self, path: str, parents: tuple[str, ...]) -> Iterator[str]:
        """Yields the preprocessor's lines, and a statement in place of each directive."""
        lines = _lines_of(path)
        self.files.append(path)
        # CMake's Ninja builds compile what flang's preprocessor wrote, which has no comments.
        if not parents and lines and (first := _FLANG_START.fullmatch(lines[0])):
            self._has_macros = True
            yield from self._read(first[1], (path,))
        is_open = continues = False
        name, number = path, 0
        for line in lines:
            number += 1
            if continues:
                yield line
            elif (text := self._directive_text(line)) is not None:
                if self._found and (is_open or text.startswith("&")):
                    last = self._found.pop()
                    joined = last.text + text.strip("&")
                    self._found.append(Directive(last.file, last.line, joined))
                else:
                    yield f"      proteus_directive_{len(self._found)}"
                    self._found.append(Directive(name, number, text.rstrip("&")))
                is_open = text.endswith("&")
            elif (include := _INCLUDE.match(line)) and (file := self._included(include[2], path)):
                if file not in (*parents, path):
                    yield from self._read(file, (*parents, path))
            elif marker := _LINE.match(line):
                name, number = marker[2] or name, int(marker[1]) - 1
            elif line.lstrip().startswith("#") and not include and not _FLANG_START.match(line):
                yield line
            elif "proteus" in line.lower() and _USE.match(line):
                self._calls.append(f"{name}:{number}")
            if line.strip() and "$" not in line and not line.lstrip().startswith("!"):
                is_open = False
            continues = line.endswith("\\") and (continues or line.lstrip().startswith("#"))

    @cached_property
    def directives(self) -> list[Directive]:
        """Those that the preprocessor would keep."""
        if not self._found or not any(map(_CONDITION.match, self._skeleton)):
            return self._found
        macros = "-cpp" if self._has_macros else "-nocpp"
        words = [self._command.compiler[-1], macros, *flatten(self._flags)]
        kept = subprocess.run(
            [*words, "-E", "-P", "-ffree-form", "-x", "f95", "-"],
            input="\n".join([*self._skeleton, ""]).encode(),
            capture_output=True,
        )
        if kept.returncode:  # the compile will say why
            return self._found
        numbers = map(int, re.findall(rb"proteus_directive_(\d+)", kept.stdout))
        return [self._found[number] for number in numbers]

"""One source file on its way to an object."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .command import Command, Input
from .extraction import may_be_annotated
from .messages import warn

_MARKER = re.compile(r'^# *(?:line +)?(\d+) "((?:\\.|[^"\\])*)".*\n', re.MULTILINE)
_ANNOTATION = re.compile(r'annotate(?:__)?\s*\(\s*"jit"')
_CALL = re.compile(r"\b(?:jit_(?:arg|array|object|variable)|register_lambda|shared_array)\b")


def _unescape(name: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 8)]) if escape[1] else escape[2]

    return os.fsdecode(re.sub(rb"\\(?:([0-7]{3})|(.))", byte, os.fsencode(name)))


@dataclass(frozen=True)
class Unit:
    command: Command
    source: Input
    preprocessed: str  # for the host, by the user's compiler, with line markers
    scratch: Path  # an empty folder of this unit's own

    @cached_property
    def is_annotated(self) -> bool:
        """If not, it is relocatable device code, which the kernels of other files may call."""
        return may_be_annotated(self.preprocessed)

    def place(self, position: int) -> str:
        """The file and line of a position in the preprocessed text."""
        markers = list(_MARKER.finditer(self.preprocessed, 0, position))
        start = markers[-1].end() if markers else 0
        name, line = (markers[-1][2], int(markers[-1][1])) if markers else (self.source.path, 1)
        line += self.preprocessed.count("\n", start, position)
        return f"{_unescape(name)}:{line}"

    @property
    def annotations(self) -> list[int]:
        """The positions of the `jit` attributes in the preprocessed text."""
        return [found.start() for found in _ANNOTATION.finditer(self.preprocessed)]

    @property
    def first_place(self) -> str:
        """Where to point a message that concerns the whole file: at the user's first annotation."""
        positions = self.annotations + [call.start() for call in _CALL.finditer(self.preprocessed)]
        places = (self.place(position) for position in sorted(positions))
        return next((p for p in places if "JitInterface.h:" not in p), f"{self.source.path}:1")

    def stays_generic(self, reason: str) -> None:
        warn(self.first_place, f"the annotated code of this file stays generic: {reason}")

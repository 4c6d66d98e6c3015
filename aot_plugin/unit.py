"""One source file on its way to an object."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .command import Command, Input
from .extraction import ANNOTATION, HEADER_END, may_be_annotated
from .messages import warn
from .scanning import preprocessed

_MARKER = re.compile(r'^# *(?:line +)?(\d+) "((?:\\.|[^"\\])*)".*\n', re.MULTILINE)
_ANNOTATION = re.compile(ANNOTATION)
_REST_OF_HEAD = re.compile(r'(?:"(?:\\.|[^"\\])*"|[^";{])*')
_KERNEL = re.compile(r"__attribute__\s*\(\(\s*global\b|\b__global__\b")
_FOR_DEVICE = re.compile(rf"{_KERNEL.pattern}|__attribute__\s*\(\(\s*device\b|\b__device__\b")
_CALL = re.compile(r"jit_(?:arg|array|object|variable)\b|register_lambda|proteus_note_")


def marked_path(name: str) -> str:
    """The path that a line marker spells with escapes."""

    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 8)]) if escape[1] else escape[2]

    return os.fsdecode(re.sub(rb"\\(?:([0-7]{3})|(.))", byte, os.fsencode(name)))


@dataclass(frozen=True)
class Unit:
    command: Command
    source: Input
    scratch: Path  # an empty folder of this unit's own
    scanned: bytes | None = None  # what the preprocessor made of it, if that has run

    @cached_property
    def preprocessed(self) -> str:
        """For the host, by the user's compiler, with line markers."""
        return os.fsdecode(self.scanned or preprocessed(self.command, self.source, None))

    @cached_property
    def is_annotated(self) -> bool:
        """If not, it is relocatable device code, which the kernels of other files may call."""
        return self.scanned is None or may_be_annotated(self.scanned) or self.is_guessed

    @property
    def is_guessed(self) -> bool:
        return self.command.guesses_in(self.source)

    def place(self, position: int) -> str:
        """The file and line of a position in the preprocessed text."""
        markers = list(_MARKER.finditer(self.preprocessed, 0, position))
        start = markers[-1].end() if markers else 0
        name, line = (markers[-1][2], int(markers[-1][1])) if markers else (self.source.path, 1)
        line += self.preprocessed.count("\n", start, position)
        return f"{marked_path(name)}:{line}"

    @cached_property
    def _calls(self) -> list[int]:
        """Where the header's functions are named, after the header."""
        start = self.preprocessed.find(HEADER_END)
        return [c.start() for c in _CALL.finditer(self.preprocessed, start)] if start >= 0 else []

    @cached_property
    def _annotations(self) -> dict[int, str]:
        """The position of each `jit` attribute, and the head of the declaration that has it."""
        text, heads = self.preprocessed, {}
        for found in _ANNOTATION.finditer(text):
            start = max(text.rfind(end, 0, found.start()) for end in ";{}") + 1
            rest = _REST_OF_HEAD.match(text, found.end())
            heads[found.start()] = text[start : rest.end() if rest else found.end()]
        return heads

    @property
    def marks_only_kernels(self) -> bool:
        """Whether it is certain that no host code is annotated."""
        if self.source.language not in ("cuda", "hip") or self.command.guesses_host_functions:
            return False
        return not self._calls and all(map(_KERNEL.search, self._annotations.values()))

    @property
    def host_annotation(self) -> str | None:
        """The place of an annotation on a function that is certainly for the host alone."""
        heads = self._annotations.items()
        return next((self.place(at) for at, head in heads if not _FOR_DEVICE.search(head)), None)

    @property
    def first_place(self) -> str:
        """Where to point a message that concerns the whole file: at its first annotation."""
        positions = [*self._annotations, *self._calls]
        return self.place(min(positions)) if positions else f"{self.source.path}:1"

    def stays_generic(self, reason: str) -> None:
        warn(self.first_place, f"the annotated code of this file stays generic: {reason}")

"""One source file on its way to an object."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..extraction import ANNOTATION, HEADER_END, Declared, may_be_annotated, without_raw_strings
from ..messages import warn
from ..toolchain.command import Command, Input
from .cxx_modules import annotated_modules, preprocessed_interface
from .declarations import Head
from .line_markers import file_and_line
from .preprocessing import preprocessed

_ANNOTATION = re.compile(ANNOTATION)
_KERNEL = re.compile(r"__attribute__\s*\(\(\s*global\b|\b__global__\b")
_FOR_DEVICE = re.compile(rf"{_KERNEL.pattern}|__attribute__\s*\(\(\s*device\b|\b__device__\b")
_CALL = re.compile(r"jit_(?:arg|array|object|variable)\b|register_lambda|proteus_note_")


@dataclass(frozen=True)
class Unit:
    command: Command
    source: Input
    scratch: Path  # an empty folder of this unit's own
    scanned: bytes | None = None  # what the preprocessor made of it, if that has run

    @cached_property
    def _own_text(self) -> bytes:
        return self.scanned or preprocessed(self.command, self.source, None)

    @cached_property
    def _modules(self) -> tuple[str, ...]:
        return annotated_modules(self.command, self.source, self._own_text)

    @cached_property
    def preprocessed(self) -> str:
        """For the host, by the user's compiler, with line markers. The sources of the annotated
        modules that it imports come first."""
        imported = [preprocessed_interface(self.command, path) for path in self._modules]
        return os.fsdecode(without_raw_strings(b"".join([*imported, self._own_text])))

    @cached_property
    def is_annotated(self) -> bool:
        """If not, it is relocatable device code, which the kernels of other files may call."""
        is_marked = self.scanned is None or may_be_annotated(self.scanned)
        return is_marked or self.is_guessed or bool(self._modules)

    @property
    def is_guessed(self) -> bool:
        return self.command.guesses_in(self.source)

    def _file_and_line(self, position: int) -> tuple[str, int]:
        return file_and_line(self.preprocessed, position, self.source.path)

    def place(self, position: int) -> str:
        """The file and line of a position in the preprocessed text."""
        return "{}:{}".format(*self._file_and_line(position))

    @cached_property
    def _calls(self) -> list[int]:
        """Where the header's functions are named, after the header."""
        start = self.preprocessed.find(HEADER_END)
        return [c.start() for c in _CALL.finditer(self.preprocessed, start)] if start >= 0 else []

    @cached_property
    def _heads(self) -> list[Head]:
        return [Head.around(found) for found in _ANNOTATION.finditer(self.preprocessed)]

    def declared(self) -> list[Declared]:
        """The annotations that the source puts on functions which it defines."""
        found = []
        for head in self._heads:
            name, positions = head.definitions()
            places = tuple(map(self._file_and_line, positions))
            found.append(Declared(name, places, head.indices))
        return found

    @property
    def marks_only_kernels(self) -> bool:
        """Whether it is certain that no host code is annotated."""
        if self.source.language not in ("cuda", "hip") or self.command.guesses_host_functions:
            return False
        return not self._calls and all(_KERNEL.search(head.words) for head in self._heads)

    @property
    def host_annotation(self) -> str | None:
        """The place of an annotation on a function that is certainly for the host alone."""
        heads = (head for head in self._heads if not _FOR_DEVICE.search(head.words))
        return next((self.place(head.attribute) for head in heads), None)

    @property
    def first_place(self) -> str:
        """Where to point a message that concerns the whole file: at its first annotation."""
        positions = [*(head.attribute for head in self._heads), *self._calls]
        return self.place(min(positions)) if positions else f"{self.source.path}:1"

    def stays_generic(self, reason: str) -> None:
        warn(self.first_place, f"the annotated code of this file stays generic: {reason}")

"""Reads little-endian 64-bit ELF files: objects, executables, cubins and AMD's code objects.

Whatever is cut short or damaged raises ValueError. Only what is asked for is read, so a file may
be mapped and large.
"""

import struct
from collections.abc import Iterator
from mmap import mmap
from typing import Any, NamedTuple

MAGIC = b"\x7fELF"
RELOCATABLE, EXECUTABLE, SHARED = 1, 2, 3  # types of files
INTERPRETER, NOTES = 3, 4  # types of segments

_SYMBOLS = 2
_RELOCATIONS = {4: "<12xI8x", 9: "<12xI"}  # by type of section, where each has its symbol
_ELSEWHERE = 0xFFFF


def is_readable_elf(data: bytes) -> bool:
    return data.startswith(MAGIC + b"\2\1")


def _fields(layout: str, data: bytes | mmap, at: int = 0) -> tuple[Any, ...]:
    try:
        return struct.unpack_from(layout, data, at)
    except (struct.error, OverflowError):
        raise ValueError("the ELF file is cut short or damaged") from None


def _rows(layout: str, data: bytes) -> list[tuple[Any, ...]]:
    return [_fields(layout, data, at) for at in range(0, len(data), struct.calcsize(layout))]


def string_at(strings: bytes, start: int) -> str:
    return strings[start : strings.index(0, start)].decode(errors="replace")


class Symbol(NamedTuple):
    name: str
    binding: int
    type: int
    other: int
    section: int  # 0 if it is undefined
    start: int
    size: int


class Section(NamedTuple):
    name: str
    type: int
    body: bytes
    link: int
    info: int

    def relocated_symbols(self) -> list[int]:
        """The numbers of the symbols that it puts into section `info`, if it holds relocations."""
        layout = _RELOCATIONS.get(self.type)
        return [number for (number,) in _rows(layout, self.body)] if layout else []


class Segment(NamedTuple):
    type: int
    start: int
    size: int


class _Table(NamedTuple):
    start: int
    step: int
    rows: int


class Elf:
    def __init__(self, data: bytes | mmap) -> None:
        self._data, header = data, _fields("<8xB7xHH12xQQI2x5H", data)
        self.abi_version, self.type, self.machine, segments, sections, self.flags = header[:6]
        self._segments = _Table(segments, *header[6:8])
        self._sections, self._names = _Table(sections, *header[8:10]), header[10]

    def is_whole(self) -> bool:
        """Whether both tables of headers lie within the file. Tools put one of them last."""
        tables = self._segments, self._sections
        return all(start + step * rows <= len(self._data) for start, step, rows in tables)

    def segments(self) -> list[Segment]:
        start, step, rows = self._segments
        return [Segment(*_fields("<I4xQ16xQ", self._data, start + n * step)) for n in range(rows)]

    def notes(self) -> Iterator[tuple[int, bytes]]:
        """The type and the contents of each."""
        for type_, at, size in self.segments():
            end = at + size
            while type_ == NOTES and at < end:
                name_bytes, note_bytes, note = _fields("<III", self._data, at)
                at += 12 + name_bytes + -name_bytes % 4
                yield note, self._data[at : at + note_bytes]
                at += note_bytes + -note_bytes % 4

    def sections(self) -> list[Section]:
        start, step, rows = self._sections

        def header(number: int) -> tuple[Any, ...]:
            return _fields("<II16xQQII16x", self._data, start + number * step)

        if not start or not step:
            return []
        # Past 65,279 sections, their count and the number of their names move to the first header.
        _, _, _, count, link, _ = header(0)
        _, _, at, size, _, _ = header(link if self._names == _ELSEWHERE else self._names)
        names = self._data[at : at + size]
        return [
            Section(string_at(names, name), type_, self._data[at : at + size], link, info)
            for name, type_, at, size, link, info in map(header, range(rows or count))
        ]


def symbols_in(sections: list[Section]) -> tuple[list[Symbol], bytes]:
    """The symbols, and the table of strings that has their names."""
    table = next((section for section in sections if section.type == _SYMBOLS), None)
    if not table or table.link >= len(sections):
        raise ValueError("the ELF file has no symbols")
    strings, rows = sections[table.link].body, _rows("<IBBHQQ", table.body)
    return [Symbol(string_at(strings, n), i >> 4, i & 0xF, *rest) for n, i, *rest in rows], strings

"""What a file holds: a bundle's items, or those of the bundles inside a binary. It is only read."""

import mmap
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import msgpack

from ..core import elf
from ..core.bundle import FORMAT, MOST_BYTES, read_bundle
from ..core.errors import CompileError
from ..core.packing import pack
from . import stored

# A map's first member. It is put together here, so that the text is in no file but a bundle.
_BUNDLE = re.compile(b"[\x81-\x8f]" + re.escape(pack("format") + pack(FORMAT)))
_ELF_TYPES = {
    elf.RELOCATABLE: "object file",
    elf.EXECUTABLE: "executable",
    elf.SHARED: "shared library",
}
_HINTS = {
    b"{": "if it is a stats file, `proteus-py report` shows it",
    b"BC\xc0\xde": "of an object built with -flto, inspect the program that it is linked into",
    b"!<thin>": "of a thin archive, inspect the members",
    b"proteus-py recording": "`proteus-py cache warm` turns a recording into entries",
}


@dataclass(frozen=True)
class Contents:
    path: str
    kind: str
    items: tuple[object, ...]


def _elf_kind(data: mmap.mmap) -> str:
    try:
        file = elf.Elf(data)
        # Only this tells a position-independent executable from a library.
        is_program = any(segment.type == elf.INTERPRETER for segment in file.segments())
    except ValueError:
        return "damaged ELF file"
    return "executable" if is_program else _ELF_TYPES.get(file.type, "ELF file")


def _embedded(file: BinaryIO, data: mmap.mmap, path: str) -> Iterator[object]:
    end = 0
    while found := _BUNDLE.search(data, end):
        file.seek(start := found.start())
        source = f"the code at byte {start:,} of {path}"
        reader = msgpack.Unpacker(file, max_buffer_size=MOST_BYTES)
        try:
            reader.skip()
        except (ValueError, msgpack.UnpackException):
            raise CompileError(f"{source} is cut short or damaged; build it again") from None
        yield from read_bundle(data[start : (end := start + reader.tell())], source)


def _read(file: BinaryIO, path: str) -> Contents | stored.Stored:
    start = file.read(64)
    if start.startswith(stored.MAGIC):
        return stored.read_entry(path)
    if _BUNDLE.match(start):
        return Contents(path, "bundle", read_bundle(start + file.read(MOST_BYTES), path))
    if not start.startswith((elf.MAGIC, b"!<arch>\n")):
        hint = "".join(f"; {hint}" for magic, hint in _HINTS.items() if start.startswith(magic))
        what = "not a bundle, an executable, a library, an object file or a cache entry"
        raise CompileError(f"{path} is {what if start else 'empty'}{hint}")
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        kind = _elf_kind(data) if start.startswith(elf.MAGIC) else "archive"
        if not (items := tuple(dict.fromkeys(_embedded(file, data, path)))):
            raise CompileError(
                f"{path} ({kind}) holds no annotated code; build it with proteus-cc, "
                "or inspect the shared library that has the annotations"
            )
    return Contents(path, kind, items)


def read_file(path: str) -> Contents | stored.Stored:
    try:
        if stat.S_ISDIR(mode := os.stat(path).st_mode):
            raise CompileError(f"{path} is a folder; `proteus-py cache list` shows a cache's keys")
        if not stat.S_ISREG(mode):
            raise CompileError(f"{path} is not a plain file")
        with open(path, "rb") as file:
            return _read(file, path)
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None

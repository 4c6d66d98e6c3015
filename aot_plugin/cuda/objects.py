"""Reads the little that is needed of an ELF object."""

import struct
from collections.abc import Iterator


def sections(elf: bytes) -> Iterator[tuple[str, bytes]]:
    """The name and contents of each section of a little-endian 64-bit object."""
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)

    def header(index: int) -> tuple[int, ...]:
        return struct.unpack_from("<IIQQQQI", elf, table + index * size)

    # Past 65,279 sections, these two numbers move into the first header.
    count = count or header(0)[5]
    names = header(header(0)[6] if names_index == 0xFFFF else names_index)[4]
    for index in range(1, count):
        name, _, _, _, start, length, _ = header(index)
        spelled = elf[names + name : elf.index(0, names + name)].decode("latin-1")
        yield spelled, elf[start : start + length]


def is_elf(data: bytes) -> bool:
    return data.startswith(b"\x7fELF\x02\x01")

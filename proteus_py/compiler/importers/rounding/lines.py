"""Reads which line each instruction of a cubin has, from its DWARF.

nvdisasm could tell, but only in a run of its own, and it takes longer to start than most kernels
take to compile.
"""

import io
import itertools
import struct
from collections.abc import Iterator

from ....core.elf import Elf
from .sass import INSTRUCTION_BYTES

_EXTENDED, _COPY, _ADVANCE_ADDRESS, _ADVANCE_LINE, _ADVANCE_FAR, _ADVANCE_FIXED = 0, 1, 2, 3, 8, 9
_END = b"\1"  # an extended opcode
_HEADER = struct.Struct("<6xIBxbBB")  # of version 2, which is what ptxas writes
_HEADER_START = 10  # from where its length counts


def _number(stream: io.BytesIO, is_signed: bool = False) -> int:
    value, shift, byte = 0, 0, 128
    while byte >= 128:
        byte = stream.read(1)[0]
        value, shift = value | (byte & 127) << shift, shift + 7
    return value - (1 << shift) * (is_signed and byte >= 64)


def _rows(table: bytes) -> Iterator[tuple[int, int]]:
    """Addresses and lines. The assembler puts a whole program into one sequence."""
    size, step, least_advance, advances, first_special = _HEADER.unpack_from(table)
    stream, address, line = io.BytesIO(table[_HEADER_START + size :]), 0, 1
    while True:
        opcode = stream.read(1)[0]
        if opcode >= first_special:
            steps, advance = divmod(opcode - first_special, advances)
            address, line = address + step * steps, line + least_advance + advance
        elif opcode == _EXTENDED and stream.read(_number(stream)) == _END:
            break
        elif opcode == _ADVANCE_ADDRESS:
            address += step * _number(stream)
        elif opcode == _ADVANCE_LINE:
            line += _number(stream, is_signed=True)
        elif opcode == _ADVANCE_FAR:
            address += step * ((255 - first_special) // advances)
        elif opcode == _ADVANCE_FIXED:
            address += int.from_bytes(stream.read(2), "little")
        elif opcode != _EXTENDED:
            for _ in range(table[_HEADER.size + opcode - 1]):
                _number(stream)
        if opcode == _COPY or opcode >= first_special:
            yield address, line
    yield address, 0


def lines_in(cubin: bytes) -> dict[int, int]:
    """By the instruction's place in the kernel."""
    table = next(each.body for each in Elf(cubin).sections() if each.name == ".debug_line")
    return {
        address // INSTRUCTION_BYTES: line
        for (start, line), (end, _) in itertools.pairwise(_rows(table))
        for address in range(start, end, INSTRUCTION_BYTES)
    }

"""Reads the symbols of a relocatable cubin.

nvJitLink compares prototypes too, but after a mismatch it prints a line and reports success.
"""

import struct
from dataclasses import dataclass

from .signatures import Signature, of_prototype

_SYMBOLS, _PROTOTYPES = 2, 0x70000002  # types of sections
_GLOBAL, _WEAK = 1, 2
_IS_KERNEL = 0x10
_NEW_HEADER = 8  # from this version of the ABI the architecture is the flags' second byte


@dataclass(frozen=True)
class Cubin:
    architecture: int
    defines: dict[str, Signature | None]
    needs: dict[str, Signature | None]


def _read(data: bytes) -> Cubin:
    table, flags, _, _, _, step, count = struct.unpack_from("<QI5H", data, 40)
    headers = [struct.unpack_from("<4xI16xQQI", data, table + n * step) for n in range(count)]
    sections = [(type_, data[at : at + size], link) for type_, at, size, link in headers]
    symbols, link = next((body, link) for type_, body, link in sections if type_ == _SYMBOLS)
    strings: bytes = sections[link][1]

    def string(start: int) -> str:
        return strings[start : strings.index(0, start)].decode(errors="replace")

    listed = b"".join(body for type_, body, _ in sections if type_ == _PROTOTYPES)
    prototypes = {n: of_prototype(string(at)) for n, at in struct.iter_unpack("<II", listed)}
    cubin = Cubin(flags >> 8 * (data[8] >= _NEW_HEADER) & 0xFF, {}, {})
    for n, (name, info, other, section) in enumerate(struct.iter_unpack("<IBBH16x", symbols)):
        if section and info >> 4 in (_GLOBAL, _WEAK) and not other & _IS_KERNEL:
            cubin.defines[string(name)] = prototypes.get(n)
        elif not section and info >> 4 == _GLOBAL and n in prototypes:
            cubin.needs[string(name)] = prototypes[n]
    return cubin


def read_cubin(data: bytes) -> Cubin | None:
    """None if it is damaged."""
    try:
        return _read(data)
    except (struct.error, StopIteration, IndexError, ValueError, OverflowError):
        return None

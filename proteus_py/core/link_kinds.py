"""Tells what kind of link input some bytes are."""

import re
import struct
from collections.abc import Iterator

from . import elf
from .cuda_release import cuda_release
from .errors import CompileError
from .link_input import ARCHIVE, BITCODE, CUBIN, CUDA, FATBIN, LLVM_IR, LTO_IR, OBJECT, PTX

_FATBIN_MAGIC = b"\x50\xed\x55\xba"
_MAGIC = {
    b"BC\xc0\xde": BITCODE,
    b"\xde\xc0\x17\x0b": BITCODE,
    b"\xed\x43\x4e\x7f": LTO_IR,
    _FATBIN_MAGIC: FATBIN,
    elf.MAGIC: OBJECT,
    b"!<ar": ARCHIVE,
}
_FATBIN_START = re.compile(re.escape(_FATBIN_MAGIC + b"\1\0\x10\0"))  # version 1, header of 16
_FATBIN_HEADER, _LEAST_ENTRY = 16, 48
_LTO_ENTRY = 8
_ARCHIVE_HEADER, _MEMBER_HEADER = 8, 60
_CUDA_MACHINE = 190
# The version of LTO IR's container, which a fatbin repeats. CUDA 12 writes 1.64.
_FIRST_OF_CUDA_13 = 1, 65
_TEXTS = {
    PTX: rb"^\s*\.version\s+\d+\.\d+\s",
    LLVM_IR: rb"^\s*(?:define [^@\n]*@|target (?:triple|datalayout) =|source_filename =)",
    CUDA: rb"\b__device__\b",
}


def _lto_versions_in_fatbin(data: bytes, start: int) -> Iterator[tuple[int, int]]:
    at = start + _FATBIN_HEADER
    end = at + struct.unpack_from("<Q", data, start + 8)[0]
    while at < end:
        kind, header, size, packed, minor, major = struct.unpack_from("<H2xIQI4xHH", data, at)
        at += header + size
        if header < _LEAST_ENTRY or packed > size or at > min(end, len(data)):
            raise ValueError
        if kind == _LTO_ENTRY:
            yield major, minor


def _is_whole(kind: str, data: bytes) -> bool:
    if kind == ARCHIVE:
        at = _ARCHIVE_HEADER
        while at < len(data):
            size = abs(int(data[at + 48 : at + 58]))
            at += _MEMBER_HEADER + size + size % 2
        return at <= len(data) + 1
    return elf.Elf(data).is_whole()


def _lto_versions(kind: str, data: bytes) -> list[tuple[int, int]]:
    """Raises if the sizes in it do not add up. nvJitLink trusts them: it would read past the end,
    and on an entry of no size it never returns."""
    if kind == LTO_IR:
        return [struct.unpack_from("<BB18x", data, 4)]
    if kind != FATBIN and not _is_whole(kind, data):
        raise ValueError
    starts = [0] if kind == FATBIN else [found.start() for found in _FATBIN_START.finditer(data)]
    return [version for start in starts for version in _lto_versions_in_fatbin(data, start)]


def _binary_kind(data: bytes, name: str) -> str:
    kind = _MAGIC[data[:4]]
    try:
        if kind == OBJECT and (file := elf.Elf(data)).machine == _CUDA_MACHINE:
            kind = CUBIN
            if file.type != elf.RELOCATABLE:
                raise CompileError(
                    f"{name} is a finished cubin, whose functions cannot be called; "
                    "build it with -rdc=true"
                )
        versions = [] if kind == BITCODE else _lto_versions(kind, data)
    except (ValueError, OverflowError, struct.error):
        raise CompileError(f"{name} ({kind}) is cut short or damaged; build it again") from None
    if kind in (OBJECT, ARCHIVE) and not (b"__nv_relfatbin" in data and _FATBIN_MAGIC in data):
        raise CompileError(
            f"{name} holds no relocatable device code; for a GPU build it with nvcc -dc, and for "
            "the CPU give its source or its bitcode (clang -c -emit-llvm)"
        )
    if versions and any((each < _FIRST_OF_CUDA_13) != (cuda_release() == 12) for each in versions):
        other = "13 or later" if cuda_release() == 12 else "12 or earlier"
        raise CompileError(
            f"{name} {'is' if kind == LTO_IR else 'holds'} LTO IR of CUDA {other}, and LTO IR "
            f"links only within one major version; build it again with CUDA {cuda_release()}, or "
            "give its PTX or its source"
        )
    return kind


def kind_of(data: bytes, name: str) -> str | None:
    """None for text of no known kind. Raises, with `name`, if it could never be linked."""
    if data[:4] in _MAGIC:
        return _binary_kind(data, name)
    if b"\0" in data.rstrip(b"\0") or not data.strip(b"\0 \t\r\n"):
        raise CompileError(
            f"{name} is {'of no kind that can be linked' if data else 'empty'}; give bitcode, "
            "source, PTX, a cubin, a fatbin or LTO IR"
        )
    return next((kind for kind, form in _TEXTS.items() if re.search(form, data, re.M)), None)

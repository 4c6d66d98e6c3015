"""Tells what kind of link input some bytes are."""

import re

from .errors import CompileError
from .link_input import ARCHIVE, BITCODE, CUBIN, CUDA, FATBIN, LLVM_IR, LTO_IR, OBJECT, PTX

_FATBIN_MAGIC = b"\x50\xed\x55\xba"
_MAGIC = {
    b"BC\xc0\xde": BITCODE,
    b"\xde\xc0\x17\x0b": BITCODE,
    b"\xed\x43\x4e\x7f": LTO_IR,
    _FATBIN_MAGIC: FATBIN,
    b"\x7fELF": OBJECT,
    b"!<ar": ARCHIVE,
}
_FATBIN_HEADER = 16
_CUDA_MACHINE = (190).to_bytes(2, "little")
_RELOCATABLE = (1).to_bytes(2, "little")
# The header of LTO IR has the version of NVVM's IR. CUDA 12.9 writes 2.93, and 13.0 writes 2.98.
_FIRST_OF_CUDA_13 = bytes([2, 98])
_TEXTS = {
    PTX: rb"^\s*\.version\s+\d+\.\d+\s",
    LLVM_IR: rb"^\s*(?:define [^@\n]*@|target (?:triple|datalayout) =|source_filename =)",
    CUDA: rb"\b__device__\b",
}


def _binary_kind(data: bytes, name: str) -> str:
    kind = _MAGIC[data[:4]]
    if kind == OBJECT and data[18:20] == _CUDA_MACHINE:
        if data[16:18] != _RELOCATABLE:
            raise CompileError(
                f"{name} is a finished cubin, whose functions cannot be called; "
                "build it with -rdc=true"
            )
        return CUBIN
    if kind in (OBJECT, ARCHIVE) and not (b"__nv_relfatbin" in data and _FATBIN_MAGIC in data):
        raise CompileError(
            f"{name} holds no relocatable device code; for a GPU build it with nvcc -dc, and for "
            "the CPU give its source or its bitcode (clang -c -emit-llvm)"
        )
    # nvJitLink would read past the end.
    if kind == FATBIN and len(data) < _FATBIN_HEADER + int.from_bytes(data[8:16], "little"):
        raise CompileError(f"{name} is a fatbin that has been cut short; build it again")
    if kind == LTO_IR and data[6:8] < _FIRST_OF_CUDA_13:
        raise CompileError(
            f"{name} is LTO IR of CUDA 12 or earlier, and LTO IR links only within one major "
            "version; build it again with CUDA 13, or give its PTX or its source"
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

"""Code compiled elsewhere, which a kernel is linked with."""

from dataclasses import dataclass

from .packing import packable

BITCODE, LLVM_IR, CUDA = "LLVM bitcode", "LLVM IR", "CUDA source"
PTX, CUBIN, FATBIN, LTO_IR = "PTX", "cubin", "fatbin", "LTO IR"
OBJECT, ARCHIVE = "object file", "archive"  # of the host, with a fatbin inside


@packable
@dataclass(frozen=True)
class LinkInput:
    """It has no path, so a key changes with the contents alone. A field may be added with a
    default; none may be removed or change its meaning."""

    kind: str
    data: bytes
    headers: tuple[tuple[str, bytes], ...] = ()  # of CUDA source, by the names that it includes
    options: tuple[str, ...] = ()  # for NVRTC

"""Code compiled elsewhere, which a kernel is linked with, and the functions that it calls there.

These values are stored in bundles and recordings. A field may be added with a default; none may be
removed or change its meaning.
"""

import re

from .frozen import frozen
from .packable import packable

BITCODE, LLVM_IR, CUDA = "LLVM bitcode", "LLVM IR", "CUDA source"
PTX, CUBIN, FATBIN, LTO_IR = "PTX", "cubin", "fatbin", "LTO IR"
OBJECT, ARCHIVE = "object file", "archive"  # of the host, with a fatbin inside


@packable
@frozen
class LinkInput:
    """It has no path, so a key changes with the contents alone."""

    kind: str  # empty where a native program has left it to the worker to tell
    data: bytes
    headers: tuple[tuple[str, str], ...] = ()  # of CUDA source, as in a CudaSource
    options: tuple[str, ...] = ()  # for NVRTC

    @property
    def label(self) -> str:
        """What a worker calls it. runtime/program/keys/links.c computes the same."""
        import hashlib  # which most workers never load

        return f"<input {hashlib.sha256(self.data).hexdigest()[:8]}>"


@packable
@frozen
class External:
    """A function that Python code has declared. The IR calls it as `i1 @extern.N`, with its
    arguments and room for its result, and learns whether it threw an exception."""

    symbol: str
    types: tuple[str, ...]  # the result's and then the parameters': "void", "int32", "float64*"
    inputs: tuple[int, ...]  # the numbers of those to search, in order

    @property
    def label(self) -> str:
        return f"<declaration {self.symbol} {' '.join(self.types)}>"


# By label: the file of an input and the place of a declaration, which no job holds.
origins: dict[str, str] = {}


def with_origins(message: str) -> str:
    def origin(label: re.Match[str]) -> str:
        return origins.get(label[0], "its declaration" if label[1] == "declaration" else label[0])

    return re.sub(r"<(input|declaration) [^<>]*>", origin, message)

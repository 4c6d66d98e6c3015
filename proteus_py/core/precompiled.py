"""A generic GPU kernel as machine code, which a bundle holds for where nothing can be compiled."""

from .frozen import frozen
from .packable import packable


@packable
@frozen
class Precompiled:
    """A field may be added with a default; none may be removed or change its meaning.

    It assumes nothing of its arguments or its launch. Its parameters are a word of 8 bytes for each
    part of each declared type (a C struct is its members, and a C pointer one word), and then the
    trailer of core/abi.py. Threads past the trailer's extents do not run.
    """

    name: str  # of the TypedCode or NativeCode
    symbol: str  # of the NativeCode; empty for a TypedCode
    target: str
    entry: str
    cubin: bytes
    ptx: bytes  # compressed by zlib
    parameter_bytes: int
    registers: int
    spill_bytes: int
    shared_bytes: int
    extra_shared_bytes: int  # the part of shared_bytes that a launch has to ask for
    is_cooperative: bool = False

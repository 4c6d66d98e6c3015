"""A bundle: the kernels and functions of some sources, ready to be specialized.

It is one msgpack map. `items` holds each one packed on its own, so that a native program can hash
it and hand it to a worker without understanding it.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from . import native, precompiled  # noqa: F401 (so that their classes can be unpacked)
from .errors import CompileError
from .packing import pack, packable, unpack

FORMAT = "proteus-py bundle"
VERSION = 1


@packable
@dataclass(frozen=True)
class TypedSite:
    """Somewhere that a TypedCode prints or fails."""

    template: str  # for str.format
    values: str  # their types, in JSON
    is_failure: bool
    place: tuple[str, str, str, int, int, int | None]  # file, function, text, line and columns


@packable
@dataclass(frozen=True)
class TypedCode:
    """A Python kernel or function, lowered for the types that it is annotated with. As with a
    NativeCode, a field may be added with a default, and none may change its meaning."""

    name: str
    ir: str  # of a body, as core/abi.py has it
    is_kernel: bool
    parameters: tuple[tuple[str, str], ...]  # the name, and the type in JSON
    defaults: tuple[tuple[str, bool | int | float], ...]
    result: str  # its type, in JSON
    specialize: tuple[str, ...]
    jit: str | None
    device: str | None
    fastmath: bool
    reads: tuple[str, ...]  # slots of the thread
    written: tuple[int, ...]  # parameters
    shared_arrays: tuple[int, ...]
    stack_bytes: int
    communicates: bool
    blockwise: bool
    logs: bool
    sites: tuple[TypedSite, ...]


def _checksum(items: Sequence[bytes]) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(item).digest() for item in items)).digest()


def write_bundle(items: Sequence[object]) -> bytes:
    packed = [pack(item) for item in items]
    return pack(
        {"format": FORMAT, "version": VERSION, "checksum": _checksum(packed), "items": packed}
    )


def read_bundle(data: bytes, source: str) -> tuple[object, ...]:
    """`source` names the bundle in errors."""
    try:
        bundle = unpack(data, dict)
        if bundle["format"] != FORMAT:
            raise ValueError
        if bundle["version"] > VERSION:
            raise CompileError(
                f"{source} is a bundle of format {bundle['version']}, and this release reads up "
                f"to {VERSION}; upgrade proteus-py"
            )
        if bundle["checksum"] != _checksum(bundle["items"]):
            raise ValueError
        return tuple(unpack(item, object) for item in bundle["items"])
    except (KeyError, TypeError, ValueError):
        raise CompileError(f"{source} is not a bundle, or is damaged; build it again") from None

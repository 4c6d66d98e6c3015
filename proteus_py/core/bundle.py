"""A bundle: the kernels and functions of some sources, ready to be specialized.

It is one msgpack map. `items` holds each one packed on its own, so that a native program can hash
it and hand it to a worker without understanding it.
"""

import hashlib
from collections.abc import Sequence

from .errors import CompileError
from .packing import pack, unpack

FORMAT = "proteus-py bundle"
VERSION = 1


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

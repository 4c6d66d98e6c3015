"""A bundle: the kernels and functions of some sources, ready to be specialized.

It is one msgpack map. `items` holds each one packed on its own, so that a native program can hash
it and hand it to a worker without understanding it. `digests` has their hashes, for such a program
to check; the earliest bundles lack it.
"""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass
from typing import BinaryIO

import msgpack

from . import native, precompiled  # noqa: F401 (so that their classes can be unpacked)
from .errors import CompileError
from .link_input import External, LinkInput
from .packable import packable
from .packing import pack, unpack
from .schema import MOST_DEPTH, conforms

FORMAT = "proteus-py bundle"
VERSION = 1
MOST_BYTES = 1 << 30

_START_BYTES = 64  # in which every bundle says that it is one
_LARGE_BYTES = 1 << 20  # a smaller file is not worth a first look, and a pipe does not allow one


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
    effort: str | None = None
    externals: tuple[External, ...] = ()  # as in a KernelCode
    inputs: tuple[LinkInput, ...] = ()


def _digests(items: Sequence[bytes]) -> bytes:
    return b"".join(hashlib.sha256(item).digest() for item in items)


def _check_size(size: int, source: str) -> None:
    if size > MOST_BYTES:
        raise CompileError(
            f"{source} has {size:,} bytes, and a bundle may have {MOST_BYTES:,}; "
            "build its kernels into several bundles"
        )


def _damaged(source: str) -> CompileError:
    return CompileError(f"{source} is not a bundle, or is damaged; build it again")


def write_bundle(items: Sequence[object]) -> bytes:
    packed = [pack(item) for item in items]
    digests = _digests(packed)
    checksum = hashlib.sha256(digests).digest()
    members = {"checksum": checksum, "digests": digests, "items": packed}
    data = pack({"format": FORMAT, "version": VERSION, **members})
    _check_size(len(data), "the output")
    return data


def _is_one_value(file: BinaryIO, size: int) -> bool:
    """It reads no further than the value goes, and holds one item at a time."""
    reader = msgpack.Unpacker(file, max_buffer_size=MOST_BYTES)
    try:
        reader.skip()
    except (ValueError, msgpack.UnpackException):
        return False
    return bool(reader.tell() == size)


def bundle_in_file(path: str) -> bytes:
    """Its contents. A file that cannot be a bundle is refused as soon as that shows."""
    with open(path, "rb") as file:
        _check_size(size := os.fstat(file.fileno()).st_size, path)
        if FORMAT.encode() not in (start := file.read(_START_BYTES)):
            raise _damaged(path)
        if size < _LARGE_BYTES:
            return start + file.read()
        file.seek(0)
        if not _is_one_value(file, size):
            raise _damaged(path)
        file.seek(0)
        return file.read()


def _packed_items(data: bytes, source: str) -> tuple[bytes, ...]:
    _check_size(len(data), source)
    bundle = unpack(data, dict)
    if bundle.pop("format") != FORMAT or type(version := bundle.pop("version")) is not int:
        raise ValueError
    if version > VERSION:
        raise CompileError(
            f"{source} is a bundle of format {version}, and this release reads up to {VERSION}; "
            "upgrade proteus-py"
        )
    items: tuple[bytes, ...] = bundle.pop("items")
    digests = _digests(items)
    expected = {"checksum": hashlib.sha256(digests).digest(), "digests": digests}
    if version < 1 or not isinstance(items, tuple) or {"digests": digests, **bundle} != expected:
        raise ValueError
    return items


def read_bundle(data: bytes, source: str) -> tuple[object, ...]:
    """`source` names the bundle in errors."""
    try:
        packed = _packed_items(data, source)
    except (KeyError, TypeError, ValueError):
        raise _damaged(source) from None
    try:
        items = tuple(unpack(item, object) for item in packed)
        if all(is_dataclass(item) and conforms(item, type(item)) for item in items):
            return items
    except (ValueError, RecursionError):
        pass
    raise CompileError(
        f"{source} holds what this release cannot read: it is newer, damaged, or has structs "
        f"nested more than {MOST_DEPTH // 3 - 5} deep; upgrade proteus-py, or build it again"
    )

"""The names and the contents of the cache's files. runtime/program/cache.c reads the same.

A file is a header with the format's version, a SHA-256 of the rest, and a msgpack array of the key
and the value. Compiled code is followed by the kernel's name and its target.
"""

import hashlib
import re
from typing import Any

from ..core.job import Compiled
from ..core.packing import pack, unpack

CODE, VERDICT, TOOLCHAIN, HISTORY, CLAIM, TEMPORARY = "pjc", "pjv", "pjt", "pjh", "claim", "tmp"
KINDS = {CODE: "code", VERDICT: "verdict", TOOLCHAIN: "toolchain", HISTORY: "history"}
TALLY = "proteus-py.tally"
MOST_BYTES = 256 << 20

SHARD_NAME = re.compile("[0-9a-f]{2}")
FILE_NAME = re.compile(r"([0-9a-f]{64})\.(?:(pjc|pjv|pjt|pjh)|(?:[0-9a-f]{16}\.)?(?:claim|tmp))")

_HEADER = b"proteus-py entry 1\n"
_PAYLOAD_AT = len(_HEADER) + hashlib.sha256().digest_size
_VALUES: dict[str, type] = {CODE: Compiled, VERDICT: bytes, TOOLCHAIN: dict, HISTORY: dict}


def encode(key: str, *members: object) -> bytes:
    payload = pack((key, *members))
    return _HEADER + hashlib.sha256(payload).digest() + payload


def decode(data: bytes, key: str, suffix: str) -> tuple[Any, ...] | None:
    """What follows the key, or None for a damaged or foreign file."""
    payload = data[_PAYLOAD_AT:]
    if data[:_PAYLOAD_AT] != _HEADER + hashlib.sha256(payload).digest():
        return None
    try:
        members = unpack(payload, tuple)
    except ValueError:
        return None
    is_ours = len(members) > 1 and members[0] == key and isinstance(members[1], _VALUES[suffix])
    return members[1:] if is_ours else None

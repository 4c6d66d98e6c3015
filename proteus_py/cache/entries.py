"""The names of the cache's files, and their values.

runtime/engine/cache/cache_entry.h has the format.
"""

import re
from typing import Any

from .. import _runtime
from ..core.job import Compiled
from ..core.packing import unpack

CODE, RESULT, TOOLCHAIN, HISTORY, CLAIM, TEMPORARY = "pjc", "pjv", "pjt", "pjh", "claim", "tmp"
LOWERING = "pjl"  # see dispatch/lowerings.py
KINDS = {
    CODE: "code",
    RESULT: "verdict",
    TOOLCHAIN: "toolchain",
    HISTORY: "history",
    LOWERING: "lowering",
}
TALLY = "proteus-py.tally"
MOST_BYTES = 256 << 20

SHARD_NAME = re.compile("[0-9a-f]{2}")
FILE_NAME = re.compile(r"([0-9a-f]{64})\.(?:(pj[cvthl])|(?:[0-9a-f]{16}\.)?(?:claim|tmp))")

_VALUES: dict[str, type] = {
    CODE: Compiled,
    RESULT: bytes,
    TOOLCHAIN: dict,
    HISTORY: dict,
    LOWERING: dict,
}


def members_of(payload: bytes | None, suffix: str) -> tuple[Any, ...] | None:
    """What follows the key, or None if that is no value of this kind."""
    try:
        members = unpack(payload, tuple)[1:] if payload else None
    except ValueError:
        return None
    return members if members and isinstance(members[0], _VALUES[suffix]) else None


def decode(data: bytes, key: str, suffix: str) -> tuple[Any, ...] | None:
    """Of a whole file. None if it is damaged or foreign."""
    return members_of(_runtime.entry_payload(data, key), suffix)

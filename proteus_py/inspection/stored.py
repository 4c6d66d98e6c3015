"""Finds cache entries and reads them. That does not count as a use, and none of them is loaded."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ..cache import entries, eviction
from ..core.config import settings
from ..core.errors import CacheError
from ..core.job import Compiled
from ..core.provenance import provenance_of
from ..core.schema import conforms
from .stages import Texts

MAGIC = b"proteus-py entry "

_START = re.compile(MAGIC + rb"(\d{1,9})\n(?:.{35}([0-9a-f]{64}))?", re.DOTALL)
_AMBIGUOUS_SHOWN = 5


@dataclass(frozen=True)
class Stored:
    path: str
    key: str
    kind: str
    members: tuple[Any, ...]

    @property
    def texts(self) -> Texts:
        if not isinstance(compiled := self.members[0], Compiled):
            raise CacheError(f"{self.path} holds a {self.kind}, and no code")
        name, target = (*map(str, self.members[1:3]), "", "")[:2]
        return Texts(name, target, compiled, provenance_of(compiled))


def read_entry(path: str) -> Stored:
    """The file may have been renamed."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            is_file = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            data = file.read(entries.MOST_BYTES) if is_file else b""
    except OSError as error:
        raise CacheError(f"cannot read {path}: {error.strerror}") from None
    if (start := _START.match(data)) and int(start[1]) > 1:
        raise CacheError(f"{path} is a cache entry of format {int(start[1])}; upgrade proteus-py")
    if start and start[2]:
        for suffix, kind in sorted(entries.KINDS.items(), key=lambda k: not path.endswith(k[0])):
            members = entries.decode(data, start[2].decode(), suffix)
            if members and (suffix != entries.CODE or conforms(members[0], Compiled)):
                return Stored(path, start[2].decode(), kind, members)
    raise CacheError(f"{path} is a damaged cache entry, or one that this release cannot read")


def cache_folders() -> list[str]:
    return [str(path) for path in (settings().cache_dir, *settings().cache_layers) if path]


def find_entry(prefix: str, folders: Iterable[str]) -> Stored:
    """`prefix` is two or more hexadecimal digits."""
    found, folders = dict[str, str](), list(folders)
    for folder in folders:
        with contextlib.suppress(OSError, ValueError):
            for name in os.listdir(shard := os.path.join(folder, prefix[:2])):
                if (
                    name.startswith(prefix)
                    and (own := entries.FILE_NAME.fullmatch(name))
                    and own[2]
                ):
                    found.setdefault(name, os.path.join(shard, name))
    if not found:
        places = ", ".join(folders) or "there is no cache"
        raise CacheError(
            f"no entry's key starts with {prefix} ({places}); name a cache with --cache"
        )
    if len(found) > 1:
        some = ", ".join(name[: len(prefix) + 6] for name in sorted(found)[:_AMBIGUOUS_SHOWN])
        raise CacheError(f"{len(found)} keys start with {prefix}, such as {some}; give more of one")
    return read_entry(found.popitem()[1])


def code_entries(folders: Iterable[str]) -> Iterator[Stored]:
    """All that can be read, those used last first."""
    files = {file.key: file for folder in folders for file in eviction.own_files(folder)}
    for file in sorted(files.values(), key=lambda file: -file.used):
        if file.suffix == entries.CODE:
            with contextlib.suppress(CacheError):
                yield read_entry(file.path)

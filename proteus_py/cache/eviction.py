"""Keeps a folder under its cap, without measuring it for every entry.

The length of the tally file is the size of the cache in KiB: whoever stores an entry appends to it.
When it passes the cap, that process walks the folder, evicts, and sets the true length.
"""

import contextlib
import math
import os
import stat
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..core.descriptors import Descriptor
from .entries import FILE_NAME, SHARD_NAME, TALLY, TOOLCHAIN
from .folder import Folder

Progress = Callable[[int, int], None]  # takes how much is done, and of how much

_UNIT = 1024
_ABANDONED_SECONDS = 3600


class File(NamedTuple):
    path: str
    key: str
    suffix: str | None  # None for a claim, or an entry that is still being written
    size: int
    used: float


def _listing(path: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(path) as found:
            return list(found)
    except OSError:
        return []


def subfolders(folder: str) -> list[os.DirEntry[str]]:
    found = (entry for entry in _listing(folder) if SHARD_NAME.fullmatch(entry.name))
    return [entry for entry in found if entry.is_dir(follow_symlinks=False)]


def own_files(folder: str, progress: Progress | None = None) -> list[File]:
    """Those that have one of our names, in the subfolder where we would put it."""
    files, shards = [], subfolders(folder)
    for done, shard in enumerate(shards, 1):
        for entry in _listing(shard.path):
            if (name := FILE_NAME.fullmatch(entry.name)) and entry.name[:2] == shard.name:
                with contextlib.suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if not stat.S_ISDIR(status.st_mode):
                        files.append(
                            File(entry.path, name[1], name[2], status.st_size, status.st_mtime)
                        )
        if progress:
            progress(done, len(shards))
    return files


def remove(files: list[File], progress: Progress | None = None) -> list[File]:
    """Returns those that it could remove."""
    removed = []
    for done, file in enumerate(files, 1):
        with contextlib.suppress(OSError):
            os.unlink(file.path)
            removed.append(file)
        if progress:
            progress(done, len(files))
    return removed


def _units(sizes: Iterable[int]) -> int:
    return -(-sum(sizes) // _UNIT)


def _open_tally(folder: Folder) -> tuple[Descriptor, bool]:
    """Its descriptor, and whether it is new."""
    with contextlib.suppress(OSError):
        descriptor = folder.open(TALLY, os.O_WRONLY | os.O_APPEND)
        status = descriptor.status
        if stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
            return descriptor, False
        descriptor.close()
    folder.write(TALLY, b"")
    return folder.open(TALLY, os.O_WRONLY | os.O_APPEND), True


def _victims(files: list[File], room: float, now: float, idle: float, spared: str) -> list[File]:
    victims = [file for file in files if not file.suffix and now - file.used > _ABANDONED_SECONDS]

    def age(file: File) -> float:
        if file.suffix == TOOLCHAIN:
            return -math.inf  # native programs find no entry without it
        # A date in the future, from a wrong clock, must not keep a file for ever.
        return now - file.used if file.used < now + _ABANDONED_SECONDS else now

    entries = sorted((file for file in files if file.suffix), key=age, reverse=True)
    excess = sum(file.size for file in entries) - room
    for file in entries:
        if (excess > 0 or age(file) > idle) and file.key != spared:
            victims.append(file)
            excess -= file.size
    return victims


def trim(
    folder: Folder,
    room: float,
    idle: float = math.inf,
    spared: str = "",
    progress: Progress | None = None,
) -> list[File]:
    """Removes what was used longest ago until the rest fits `room`, all that has been unused for
    `idle` seconds, and what killed processes left behind. `spared` is a key that stays."""
    tally, _ = _open_tally(folder)
    with tally:
        os.ftruncate(int(tally), 0)  # so that no other process starts the same walk
        os.utime(int(tally))
        now = os.fstat(int(tally)).st_mtime  # by the clock that dated the entries
        files = own_files(folder.path, progress)
        removed = remove(_victims(files, room, now, idle, spared), progress)
        left = _units(file.size for file in set(files) - set(removed))
        os.ftruncate(int(tally), os.fstat(int(tally)).st_size + left)
    return removed


def make_room(folder: Folder, key: str, size: int, cap: int) -> None:
    """After an entry has been stored and added to the tally."""
    tally, is_new = _open_tally(folder)
    with tally:
        is_full = tally.status.st_size * _UNIT > cap
    # NFS can lose an append, and a walk can be killed. So that errors do not add up, the folder is
    # also measured about four times for each cap's worth that is written.
    is_due = int.from_bytes(os.urandom(8)) % cap < 4 * size
    if is_new or is_full or is_due:
        trim(folder, cap * 7 // 8 if is_full else cap, spared=key)

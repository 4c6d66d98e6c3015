"""Looking at a cache folder, and cleaning it. All of it is safe while programs use the folder.

`folder` is `cache_dir` unless it is given. `progress` is called with how much is done, and of how
much, for each pass over the folder.
"""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..core.config import settings
from ..core.errors import CacheError, ConfigError
from . import eviction
from .entries import CODE, KINDS, RESULT, TALLY, TEMPORARY, decode
from .eviction import File, Progress
from .folder import Folder, Trust, open_folder

Place = str | os.PathLike[str] | None

_DRAFT_SUBFOLDER = re.compile(rf"[0-9a-f]{{2}}\.[0-9a-f]{{16}}\.{TEMPORARY}")


@dataclass(frozen=True)
class Info:
    folder: str
    entries: int  # of compiled code
    verdicts: int
    bytes: int
    max_bytes: int
    layers: tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    key: str
    kind: str  # "code", "verdict", "toolchain" or "history"
    name: str  # of the kernel, for code
    target: str
    bytes: int
    used: float  # when it was last read or written, as time.time() tells it
    path: str
    problem: str | None  # why no program will use it


@dataclass(frozen=True)
class Verification:
    checked: int
    problems: tuple[Entry, ...]
    removed: int


@dataclass(frozen=True)
class Removal:
    files: int
    bytes: int


def _path(folder: Place) -> str:
    if folder is None and (folder := settings().cache_dir) is None:
        raise CacheError("there is no cache folder, since HOME is not set; set PROTEUS_CACHE_DIR")
    if not isinstance(folder, str | os.PathLike) or not str(folder) or "\0" in str(folder):
        raise ConfigError(f"the cache folder must be a path, not {folder!r}")
    return os.path.abspath(os.path.expanduser(os.fsdecode(folder)))


@contextlib.contextmanager
def _opened(folder: Place) -> Iterator[Folder | None]:
    """None if `cache_dir` has not been made yet."""
    path, trust = _path(folder), Trust(settings().cache_trusted_uids, settings().cache_shared)
    try:
        if folder is None and not os.path.lexists(path):
            yield None
            return
        with open_folder(path, trust) as opened:
            os.listdir(path)  # one that cannot be read must not pass for empty
            yield opened
    except OSError as error:
        raise CacheError(f"cannot use the cache in {path}: {error.strerror}") from None


def info(folder: Place = None, *, progress: Progress | None = None) -> Info:
    """How much the folder holds."""
    with _opened(folder) as opened:
        files = eviction.own_files(opened.path, progress) if opened else []
    return Info(
        _path(folder),
        sum(file.suffix == CODE for file in files),
        sum(file.suffix == RESULT for file in files),
        sum(file.size for file in files),
        settings().cache_max_bytes,
        tuple(map(str, settings().cache_layers)),
    )


def _examine(folder: Folder, file: File) -> Entry | None:
    """None if it has gone."""
    assert file.suffix
    members, problem = None, None
    try:
        with folder.subfolder(file.key[:2]) as subfolder:
            members = decode(subfolder.read(os.path.basename(file.path)), file.key, file.suffix)
        if members is None:
            problem = "it is damaged, foreign or of another format"
    except FileNotFoundError:
        return None
    except OSError as error:
        problem = f"it cannot be read ({error.strerror})"
    except CacheError as error:
        problem = str(error).partition(";")[0]
    name, target = map(str, members[1:3]) if members and len(members) > 2 else ("", "")
    kind = KINDS[file.suffix]
    return Entry(file.key, kind, name, target, file.size, file.used, file.path, problem)


def entries(folder: Place = None, *, progress: Progress | None = None) -> list[Entry]:
    """The entries, those used last first. Reading them here does not count as a use."""
    found = []
    with _opened(folder) as opened:
        if not opened:
            return []
        files = [file for file in eviction.own_files(opened.path, progress) if file.suffix]
        for done, file in enumerate(files, 1):
            if entry := _examine(opened, file):
                found.append(entry)
            if progress:
                progress(done, len(files))
    return sorted(found, key=lambda entry: entry.used, reverse=True)


def verify(
    folder: Place = None, *, remove: bool = False, progress: Progress | None = None
) -> Verification:
    """Checks the owner, checksum and key of each entry. `remove` deletes those that fail."""
    found = entries(folder, progress=progress)
    bad = tuple(entry for entry in found if entry.problem)
    doomed = [File(entry.path, entry.key, None, entry.bytes, entry.used) for entry in bad]
    return Verification(len(found), bad, len(eviction.remove(doomed)) if remove else 0)


def _amount(name: str, value: object, default: float) -> float:
    if value is None:
        return default
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise ConfigError(f"{name} must be a number, 0 or more, not {value!r}")
    return value


def _removal(files: list[File]) -> Removal:
    return Removal(len(files), sum(file.size for file in files))


def _is_a_cache(folder: Folder) -> bool:
    """A mistyped folder may have subfolders with names like ours, such as "01" to "12"."""
    return os.path.lexists(f"{folder.path}/{TALLY}") or bool(eviction.own_files(folder.path))


def prune(
    folder: Place = None,
    *,
    max_bytes: int | None = None,
    unused_days: float | None = None,
    progress: Progress | None = None,
) -> Removal:
    """Removes the entries used longest ago until the rest fit `max_bytes` (by default the setting),
    those unused for `unused_days`, and what killed processes left behind."""
    room = _amount("max_bytes", max_bytes, settings().cache_max_bytes)
    idle = _amount("unused_days", unused_days, math.inf) * 86400
    with _opened(folder) as opened:
        if not opened or not _is_a_cache(opened):
            return Removal(0, 0)
        return _removal(eviction.trim(opened, room, idle, progress=progress))


def clear(folder: Place = None, *, progress: Progress | None = None) -> Removal:
    """Removes every file of ours, and no other."""
    with _opened(folder) as opened:
        if not opened or not _is_a_cache(opened):
            return Removal(0, 0)
        files = eviction.own_files(opened.path, progress)
        removed = eviction.remove(files, progress)
        opened.remove(TALLY)
        drafts = filter(_DRAFT_SUBFOLDER.fullmatch, os.listdir(opened.path))
        for name in (*(each.name for each in eviction.subfolders(opened.path)), *drafts):
            with contextlib.suppress(OSError):  # it holds someone else's files
                os.rmdir(name, dir_fd=int(opened.descriptor))
    if stuck := [file.path for file in set(files) - set(removed) if os.path.lexists(file.path)]:
        raise CacheError(f"cannot remove {len(stuck)} of the cache's files, such as {min(stuck)}")
    return _removal(removed)


def make_readable(folder: Place) -> None:
    """Lets every user read our files in it, so that it can serve as a layer."""
    with _opened(folder) as opened:
        if opened:
            for path in (opened.path, *(each.path for each in eviction.subfolders(opened.path))):
                os.chmod(path, os.stat(path).st_mode | 0o555)
            for file in eviction.own_files(opened.path):
                with contextlib.suppress(FileNotFoundError):
                    if not os.path.islink(file.path):
                        os.chmod(file.path, os.stat(file.path).st_mode | 0o444)

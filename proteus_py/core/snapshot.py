"""What a build found in the file system, so that a later load can tell if it would find that."""

import hashlib
import os
from dataclasses import dataclass

from .packable import packable

# Makes `proteus-cc --bundle` write a Snapshot to the file that follows it.
SNAPSHOT_FLAG = "--snapshot="


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []


def stamp_of(path: str) -> str:
    """Any write changes it. It is empty if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def digest_of(path: str) -> str:
    """Of a file's contents or of the names in a folder. It is empty if that cannot be read."""
    if os.path.isdir(path):
        return hashlib.sha256(os.fsencode("/".join(sorted(names_in(path))))).hexdigest()
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


@packable
@dataclass(frozen=True)
class Snapshot:
    """Paths are bytes, since they need not be valid text."""

    files: tuple[tuple[bytes, str, str], ...]  # the path, stamp and digest of each
    # Each folder that was searched, and the names that it did not have, with slashes between them.
    missing: tuple[tuple[bytes, bytes], ...]

    def is_current(self) -> bool:
        for encoded, stamp, digest in self.files:
            path = os.fsdecode(encoded)
            if stamp_of(path) != stamp and digest_of(path) != digest:
                return False
        return all(
            set(names_in(os.fsdecode(folder))).isdisjoint(os.fsdecode(names).split("/"))
            for folder, names in self.missing
        )

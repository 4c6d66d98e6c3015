"""Names the front end and the compiler that are installed, for the keys of lowerings and of code.

The names are digests of many files, and reading those would be most of a warm start. So they are
kept in the disk cache, under the size, inode and times of every file.
"""

import functools
import hashlib
import os
import time
from typing import NamedTuple

from .. import _runtime
from ..cache.disk import disk_cache
from ..cache.entries import LOWERING
from ..compiler.toolchain import (
    PACKAGE,
    for_this_machine,
    source_digest,
    tool_files,
    tools,
)

_COARSEST_TICK = 2.0  # of a file system's clock, in seconds
_IMPORTED = time.time()


class Installation(NamedTuple):
    front_end: str
    tools: str


def _folders(*without: str) -> tuple[str, ...]:
    """A kernel may be made of code from any of them."""
    names = (name for name in os.listdir(PACKAGE) if "." not in name)
    return tuple(sorted(set(names) - {"__pycache__", "cli", *without}))


def front_end_sources() -> tuple[str, ...]:
    """Of the compiler, lowering runs only the formulas of math functions, on literals."""
    return *_folders("compiler", "ptx"), "compiler/elementary"


def _stamps() -> tuple[bytes, float]:
    return _runtime.source_stamps(tuple(os.fsencode(f"{PACKAGE}/{name}") for name in _folders()))


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:  # naming the tools will say so
        return None
    return path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _are_old(files: list[str]) -> bool:
    return all(os.stat(path).st_ctime < _IMPORTED - _COARSEST_TICK for path in files)


def is_as_imported() -> bool:
    """If not, the code that runs may not be the code that has been digested."""
    return _stamps()[1] < _IMPORTED - _COARSEST_TICK


@functools.cache
def installation(target: str) -> Installation:
    disk, files = disk_cache(), tool_files(target)
    key = hashlib.sha256(_stamps()[0] + ascii([target, *map(_stamp, files)]).encode()).hexdigest()
    match disk.read(key, LOWERING):
        case {"names": (str(front_end), str(named_tools))}:
            return Installation(front_end, named_tools)
    found = Installation(source_digest(front_end_sources()), tools(target))
    if disk.is_for_compiling and is_as_imported() and _are_old(files):
        disk.write(key, LOWERING, {"names": tuple(found)})
    return found


@functools.cache
def toolchain(target: str) -> str:
    """As that of `compiler/toolchain.py`."""
    return for_this_machine(installation(target).tools, target)

"""Lets one process compile a key while the others wait for its entry.

A claim is a file that is made with O_EXCL, which is atomic on NFS and Lustre too. Its holder keeps
changing it. One that stays the same for a while, by the waiter's own clock, is taken over. Nothing
but time depends on any of this: at worst, two processes compile and store the same code.
"""

import contextlib
import functools
import hashlib
import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from ..core.errors import CacheError
from .entries import CLAIM
from .folder import Folder

BEAT_SECONDS, LEASE_SECONDS = 0.5, 5.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.03, 1.0

# If that many holders came and went and left no entry, the compile fails or the disk is full.
# To wait in line for one's own turn would then take as many compiles as there are processes.
_MOST_HOLDERS = 3


@functools.cache
def _machine() -> bytes:
    """Names the set of processes whose numbers mean the same as ours. Empty if it is unknown."""
    try:
        with open("/proc/sys/kernel/random/boot_id", "rb") as boot:
            return boot.read().strip() + os.readlink(b"/proc/self/ns/pid")
    except OSError:
        return b""


def _has_died(claim: bytes) -> bool:
    try:
        _, machine, number, _ = claim.split(b" ")
        if not machine or machine != _machine() or int(number) <= 0:
            return False
        os.kill(int(number), 0)
        with open(b"/proc/%s/stat" % number, "rb") as status:
            return status.read().rpartition(b") ")[2].startswith(b"Z")
    except ProcessLookupError:
        return True
    except (OSError, ValueError, OverflowError):
        return False


class Claim:
    """`subfolder` opens the key's subfolder afresh, and makes it if it is missing."""

    def __init__(self, key: str, subfolder: Callable[[], AbstractContextManager[Folder]]) -> None:
        self._key, self._name, self._subfolder = key, f"{key}.{CLAIM}", subfolder
        self._holder = b"%s %s %d " % (os.urandom(8).hex().encode(), _machine(), os.getpid())
        self._is_held, self._released = False, threading.Event()
        self._seen, self._seen_at = b"", time.monotonic()

    def wait(self, is_stored: Callable[[], bool]) -> None:
        """Returns when the entry is there, or when it is this process's turn to make it."""
        began, holders = time.monotonic(), set()
        while True:
            try:
                with self._subfolder() as folder:
                    self._is_held = self._take(folder)
            except FileNotFoundError:
                holders.add(os.urandom(16))  # the cache was deleted under us
            except OSError:
                return  # storing the entry will fail alike, and say so
            if self._is_held:
                with contextlib.suppress(RuntimeError):  # no thread starts once Python exits
                    threading.Thread(target=self._beat, name="proteus-claim", daemon=True).start()
                is_stored()  # the last holder may have finished since we looked
                return
            holders.add(self._seen[:16])
            if len(holders - {b""}) > _MOST_HOLDERS:
                return
            # A third of the wait so far: few polls, and little time lost after the last.
            time.sleep(min(max((time.monotonic() - began) / 3, _FIRST_PAUSE), _LONGEST_PAUSE))
            if is_stored():
                return

    def _read(self, folder: Folder) -> bytes | None:
        try:
            return folder.read(self._name)
        except FileNotFoundError:
            return None
        except PermissionError:
            return b""  # a member of the group has not yet made it readable

    def _create(self, folder: Folder, name: str) -> bool:
        try:
            folder.create(name, self._holder)
        except FileExistsError:
            return False
        return True

    def _take(self, folder: Folder) -> bool:
        if (claim := self._read(folder)) is None:
            self._seen_at = time.monotonic()
            return self._create(folder, self._name)
        if claim != self._seen:
            self._seen, self._seen_at = claim, time.monotonic()
        silence = time.monotonic() - self._seen_at
        if silence < LEASE_SECONDS and not _has_died(claim):
            return False
        # All who give up on this claim try to make one and the same file, so there is one heir.
        heir = f"{self._key}.{hashlib.sha256(claim).hexdigest()[:16]}.{CLAIM}"
        if not self._create(folder, heir):
            if silence > 2 * LEASE_SECONDS:
                folder.rename(heir, self._name)  # it died too: its claim can be taken over in turn
            return False
        try:
            if self._read(folder) != claim:
                return False
            folder.rename(heir, self._name)
            return True
        finally:
            folder.remove(heir)

    def _is_ours(self, folder: Folder) -> bool:
        return (self._read(folder) or b"").startswith(self._holder)

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with contextlib.suppress(OSError, CacheError), self._subfolder() as folder:
                if not self._is_ours(folder):
                    return
                # NFS sends a change to the server when the file is closed.
                with folder.open(self._name, os.O_WRONLY | os.O_APPEND) as file:
                    file.write_all(b".")

    def release(self) -> None:
        self._released.set()
        if self._is_held:
            with contextlib.suppress(OSError, CacheError), self._subfolder() as folder:
                if self._is_ours(folder):
                    folder.remove(self._name)

"""The disk cache: read-only layers, and one folder that is written.

An entry appears whole by a rename, and one that fails its checks is a miss, so readers take no
lock. A folder that is not safe raises CacheError. One that cannot be used costs one warning.
"""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ..core.config import settings
from ..core.errors import CacheError, ProteusWarning
from ..core.job import Compiled
from . import entries
from .claims import Claim
from .entries import CODE, VERDICT
from .eviction import note_stored
from .folder import Folder, open_folder
from .trust import Trust

_ATTEMPTS = 5  # at a write, while someone is deleting the folder
_NO_HOME = (
    "there is no cache folder, since HOME is not set, so the next run will compile again; "
    "set PROTEUS_CACHE_DIR"
)


class DiskCache:
    def __init__(
        self,
        folder: Path | str | None,
        max_bytes: int,
        layers: Iterable[Path | str] = (),
        trust: Trust | None = None,
        forbid_compile: bool = False,
    ) -> None:
        """With `max_bytes` 0 nothing is written."""
        self.folder = str(Path(folder)) if folder else None
        self.layers = tuple(str(Path(layer)) for layer in layers)
        self.max_bytes, self.trust = max_bytes, trust or Trust()
        self._forbid_compile = forbid_compile
        self._warned_of: dict[str | None, object] = {}

    def _warn(self, place: str | None, message: str) -> None:
        if self._warned_of.setdefault(place, first := object()) is first:
            warnings.warn(message, ProteusWarning, stacklevel=3)

    def is_empty(self) -> bool:
        try:
            return not self.layers and not (self.folder and os.listdir(self.folder))
        except OSError:
            return True

    def _read_in(self, place: str, key: str, suffix: str) -> tuple[Any, ...] | None:
        is_own, is_there = place == self.folder, False
        try:
            with open_folder(place, self.trust) as folder:
                is_there = True
                with folder.subfolder(key[:2]) as subfolder:
                    data = subfolder.read(f"{key}.{suffix}", touch=is_own and self.max_bytes > 0)
        except OSError as error:
            if not is_own and (not is_there or isinstance(error, PermissionError)):
                self._warn(place, f"cannot read the cache layer {place} ({error.strerror})")
            return None
        return entries.decode(data, key, suffix)

    def read(self, key: str, suffix: str) -> Any:
        """The value, or None. Code is the same everywhere, and a layer's costs no write to read.
        Of other files, the folder's is the newer."""
        own = (self.folder,) if self.folder else ()
        for place in self.layers + own if suffix == CODE else own + self.layers:
            if members := self._read_in(place, key, suffix):
                return members[0]
        return None

    @contextlib.contextmanager
    def _subfolder(self, key: str) -> Iterator[Folder]:
        assert self.folder
        with (
            open_folder(self.folder, self.trust, make=True) as folder,
            folder.subfolder(key[:2], make=True) as subfolder,
        ):
            yield subfolder

    def write(self, key: str, suffix: str, *members: object) -> None:
        data = entries.encode(key, *members)
        if len(data) > min(self.max_bytes, entries.MOST_BYTES):
            return
        if not self.folder:
            self._warn(None, _NO_HOME)
            return
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                with self._subfolder(key) as subfolder:
                    subfolder.write(f"{key}.{suffix}", data)
                break
            except OSError as error:
                if attempt == _ATTEMPTS:
                    self._warn(
                        self.folder,
                        f"cannot write to the cache in {self.folder} ({error.strerror}), "
                        "so the next run will compile again",
                    )
                    return
        with contextlib.suppress(OSError), open_folder(self.folder, self.trust) as folder:
            note_stored(folder, key, len(data), self.max_bytes)

    def load(self, key: str) -> Compiled | None:
        compiled: Compiled | None = self.read(key, CODE)
        return compiled

    def store(self, key: str, compiled: Compiled, name: str = "", target: str = "") -> None:
        self.write(key, CODE, compiled, name, target)

    def load_verdict(self, key: str) -> bytes | None:
        verdict: bytes | None = self.read(key, VERDICT)
        return verdict

    def store_verdict(self, key: str, verdict: bytes) -> None:
        self.write(key, VERDICT, verdict)

    def check_may_compile(self, name: str) -> None:
        if self._forbid_compile:
            places = ", ".join(filter(None, (*self.layers, self.folder))) or "there is none"
            raise CacheError(
                f"{name or 'a kernel'} is not in the cache ({places}), and forbid_compile is on; "
                "warm the cache with the same inputs, or unset PROTEUS_FORBID_COMPILE"
            )

    def obtain(
        self, key: str, compile: Callable[[], Compiled], name: str = "", target: str = ""
    ) -> tuple[Compiled, str]:
        """The code, and "disk" or "compiled". Of the processes that miss together, one compiles."""
        if compiled := self.load(key):
            return compiled, "disk"
        self.check_may_compile(name)

        def is_stored() -> bool:
            nonlocal compiled
            members = self._read_in(self.folder or "", key, CODE)
            compiled = members[0] if members else None
            return compiled is not None

        claim = Claim(key, functools.partial(self._subfolder, key))
        try:
            if self.folder and self.max_bytes:
                claim.wait(is_stored)
            if compiled:
                return compiled, "disk"
            compiled = compile()
            self.store(key, compiled, name, target)
            return compiled, "compiled"
        finally:
            claim.release()


cache_at = functools.lru_cache(maxsize=8)(DiskCache)  # one object, so that it warns once


def disk_cache() -> DiskCache:
    """The one that the settings describe."""
    now = settings()
    if not now.disk_cache:
        return cache_at(None, 0, forbid_compile=now.forbid_compile)
    trust = Trust(now.cache_trusted_uids, now.cache_shared)
    return cache_at(now.cache_dir, now.cache_max_bytes, now.cache_layers, trust, now.forbid_compile)

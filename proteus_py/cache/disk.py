"""The disk cache: read-only layers, and one folder that is written.

runtime/engine/cache/cache.c reads and writes the entries. A folder that is not safe raises
CacheError, and one that cannot be used costs one warning.
"""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from .. import _runtime
from ..core.config import settings
from ..core.errors import CacheError, ProteusWarning
from ..core.job import Compiled
from ..core.packing import pack
from . import entries
from .entries import CODE, RESULT
from .folder import Folder, Trust, open_folder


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
        self._warned_of: dict[str, object] = {}

    def _warn(self, message: str) -> None:
        if self._warned_of.setdefault(message, first := object()) is first:
            warnings.warn(message, ProteusWarning, stacklevel=3)

    def _for_runtime(self, in_layers: bool) -> "_runtime._Cache":
        folder, trust = os.fsencode(self.folder or ""), self.trust.for_runtime()
        layers = tuple(map(os.fsencode, self.layers)) if in_layers else ()
        return folder, layers, self.max_bytes, trust, self._warn

    @property
    def is_for_compiling(self) -> bool:
        """Whether a run may add to it."""
        return bool(self.folder and self.max_bytes) and not self._forbid_compile

    def is_empty(self) -> bool:
        try:
            return not self.layers and not (self.folder and os.listdir(self.folder))
        except OSError:
            return True

    def read(self, key: str, suffix: str, in_layers: bool = True) -> Any:
        """The value, or None."""
        payload = _runtime.read_entry(self._for_runtime(in_layers), key, suffix)
        members = entries.members_of(payload, suffix)
        return members[0] if members else None

    @contextlib.contextmanager
    def _subfolder(self, key: str) -> Iterator[Folder]:
        assert self.folder
        with (
            open_folder(self.folder, self.trust, make=True) as folder,
            folder.subfolder(key[:2], make=True) as subfolder,
        ):
            yield subfolder

    def write(self, key: str, suffix: str, *members: object) -> None:
        from .eviction import make_room  # which a warm start does not need

        size = _runtime.write_entry(self._for_runtime(False), key, suffix, pack((key, *members)))
        if size and self.folder:
            with contextlib.suppress(OSError), open_folder(self.folder, self.trust) as folder:
                make_room(folder, key, size, self.max_bytes)

    def load(self, key: str) -> Compiled | None:
        compiled: Compiled | None = self.read(key, CODE)
        return compiled

    def store(self, key: str, compiled: Compiled, name: str = "", target: str = "") -> None:
        self.write(key, CODE, compiled, name, target)

    def load_result(self, key: str) -> bytes | None:
        result: bytes | None = self.read(key, RESULT)
        return result

    def store_result(self, key: str, result: bytes) -> None:
        self.write(key, RESULT, result)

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
        from .claims import Claim  # which a warm start does not need

        def is_stored() -> bool:
            nonlocal compiled
            compiled = self.read(key, CODE, in_layers=False)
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

"""The disk cache. An entry is a header, a checksum, and msgpack of the key and the compiled code.

It takes no locks: an entry appears whole by a rename, and one that fails its checks is a miss.
"""

import contextlib
import hashlib
import os
import random
import warnings
from pathlib import Path

from ..core.errors import CacheError, ProteusWarning
from ..core.job import Compiled
from ..core.packing import pack, unpack

_HEADER = b"proteus-py entry 1\n"
_CHECKSUM_BYTES = 32

# Walking the whole cache is costly, so it is done about once for each such share of the cap that
# is written, by whichever process, and makes room for two shares.
_SHARES = 16


class DiskCache:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        if os.path.isfile(folder):
            raise CacheError(f"the cache folder {folder} is a file; set cache_dir to a folder")
        self._folder, self._max_bytes = folder, max_bytes
        self._warned = False

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.pjc"

    def is_empty(self) -> bool:
        try:
            return not os.listdir(self._folder)
        except OSError:
            return True

    def load(self, key: str) -> Compiled | None:
        path = self._path(key)
        try:
            data = path.read_bytes()
        except OSError:
            return None
        start = len(_HEADER) + _CHECKSUM_BYTES
        payload = data[start:]
        if data[:start] != _HEADER + hashlib.sha256(payload).digest():
            return None
        try:
            stored_key, compiled = unpack(payload, tuple)
        except ValueError:
            return None
        if stored_key != key or not isinstance(compiled, Compiled):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # eviction goes by this time
        return compiled

    def store(self, key: str, compiled: Compiled) -> None:
        payload = pack((key, compiled))
        data = _HEADER + hashlib.sha256(payload).digest() + payload
        try:
            self._write(self._path(key), data)
        except OSError as error:
            if not self._warned:
                self._warned = True
                warnings.warn(
                    f"cannot write to the cache in {self._folder} ({error.strerror}), "
                    "so the next run will compile again",
                    ProteusWarning,
                    stacklevel=2,
                )
            return
        if random.SystemRandom().random() * self._max_bytes < len(data) * _SHARES:
            self._evict()

    def _write(self, path: Path, data: bytes) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
        temporary = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
        try:
            with open(temporary, "xb", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
                file.write(data)
            os.replace(temporary, path)
        finally:
            with contextlib.suppress(OSError):
                temporary.unlink()

    def _evict(self) -> None:
        """Removes the least recently used entries, and only files that this class names."""
        entries = []
        for suffix in ("pjc", "*.tmp"):
            for path in self._folder.glob(f"[0-9a-f][0-9a-f]/{'[0-9a-f]' * 64}.{suffix}"):
                with contextlib.suppress(OSError):
                    status = path.stat()
                    entries.append((status.st_mtime_ns, status.st_size, path))
        excess = sum(size for _, size, _ in entries) - self._max_bytes * (_SHARES - 2) // _SHARES
        for _, size, path in sorted(entries):
            if excess <= 0:
                return
            with contextlib.suppress(OSError):
                path.unlink()
            excess -= size

"""A cache folder or one of its subfolders, held open for one operation.

runtime/engine/cache/cache_folder.c checks who may have written it, and reads and writes its files.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from .. import _runtime
from ..core.descriptors import Descriptor


class Trust(NamedTuple):
    """This user and root are always trusted."""

    uids: tuple[int, ...] = ()
    shared: bool = False  # so are the members of the cache folder's group

    def for_runtime(self) -> tuple[bytes, bool]:
        return ",".join(map(str, self.uids)).encode(), self.shared


class Folder(NamedTuple):
    path: str
    descriptor: Descriptor
    trust: Trust
    group: int  # that shares it

    def _for_runtime(self) -> "_runtime._Folder":
        return os.fsencode(self.path), self.trust.for_runtime(), int(self.descriptor), self.group

    def open(self, name: str, flags: int) -> Descriptor:
        """It follows no link, and does not wait for the other end of a pipe."""
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK
        return Descriptor(os.open(name, flags, 0o600, dir_fd=int(self.descriptor)), is_brief=True)

    @contextlib.contextmanager
    def subfolder(self, name: str, make: bool = False) -> Iterator["Folder"]:
        number, group = _runtime.open_folder(self._for_runtime(), name.encode(), make)
        with Descriptor(number, is_brief=True) as descriptor:
            yield Folder(f"{self.path}/{name}", descriptor, self.trust, group)

    def read(self, name: str) -> bytes:
        """Empty for what no entry can be. It does not count as a use."""
        return _runtime.read_in_folder(self._for_runtime(), name)

    def create(self, name: str, data: bytes) -> None:
        """Of the processes that try, all but one get FileExistsError."""
        _runtime.write_in_folder(self._for_runtime(), name, data, False)

    def write(self, name: str, data: bytes) -> None:
        """The file appears whole or not at all."""
        _runtime.write_in_folder(self._for_runtime(), name, data, True)

    def rename(self, old: str, new: str) -> None:
        os.replace(old, new, src_dir_fd=int(self.descriptor), dst_dir_fd=int(self.descriptor))

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(name, dir_fd=int(self.descriptor))


@contextlib.contextmanager
def open_folder(path: str, trust: Trust, make: bool = False) -> Iterator[Folder]:
    """Raises CacheError if it is not safe, and OSError if it is not there."""
    name = os.fsencode(path)
    number, group = _runtime.open_folder((name, trust.for_runtime(), -1, 0), name, make)
    with Descriptor(number, is_brief=True) as descriptor:
        yield Folder(path, descriptor, trust, group)

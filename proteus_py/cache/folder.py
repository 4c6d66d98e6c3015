"""A cache folder or one of its subfolders, checked and held open for one operation.

Files are opened through the descriptor that was checked, so nobody can swap the folder in between.
None is kept for later: on NFS it would go stale when the cache is deleted.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from ..core.descriptors import Descriptor
from ..core.errors import CacheError
from .entries import MOST_BYTES, TEMPORARY
from .trust import Trust

_SHARED_FOLDER, _SHARED_FILE = 0o2770, 0o660


class Folder(NamedTuple):
    path: str
    descriptor: Descriptor
    trust: Trust
    group: int | None  # that shares it

    def open(self, name: str, flags: int) -> Descriptor:
        """It follows no link, and does not wait for the other end of a pipe."""
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK
        return Descriptor(os.open(name, flags, 0o600, dir_fd=int(self.descriptor)), is_brief=True)

    def status(self, name: str) -> os.stat_result:
        return os.stat(name, dir_fd=int(self.descriptor), follow_symlinks=False)

    @contextlib.contextmanager
    def subfolder(self, name: str, make: bool = False) -> Iterator["Folder"]:
        try:
            descriptor = self.open(name, os.O_PATH)
        except FileNotFoundError:
            if not make:
                raise
            self._make_subfolder(name)
            descriptor = self.open(name, os.O_PATH)
        with descriptor:
            path = f"{self.path}/{name}"
            self.trust.check_folder(path, descriptor.status, self.group)
            yield Folder(path, descriptor, self.trust, self.group)

    def _make_subfolder(self, name: str) -> None:
        if self.group is None:
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=int(self.descriptor))
            return
        # Under its real name, a kill before the chmod would shut the group out for good.
        draft = _draft_of(name)
        os.mkdir(draft, 0o700, dir_fd=int(self.descriptor))
        try:
            with self.open(draft, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
                self._share(descriptor, _SHARED_FOLDER)
            self.rename(draft, name)
        except OSError:
            os.rmdir(draft, dir_fd=int(self.descriptor))  # as a rule, another process was faster

    def _share(self, descriptor: Descriptor, mode: int) -> None:
        if self.group is not None:
            os.fchown(int(descriptor), -1, self.group)
            os.fchmod(int(descriptor), mode)

    def read(self, name: str, touch: bool = False) -> bytes:
        """Empty for what no entry can be. `touch` marks the file as used."""
        path = f"{self.path}/{name}"
        try:
            descriptor = self.open(name, os.O_RDONLY)
        except PermissionError:
            self.trust.check_file(path, self.status(name), self.group)
            raise
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.ENXIO):  # a link, or a socket
                return b""
            raise
        with descriptor:
            status = descriptor.status
            if not stat.S_ISREG(status.st_mode):
                return b""
            self.trust.check_file(path, status, self.group)
            data, size = b"", status.st_size if status.st_size <= MOST_BYTES else 0
            while len(data) < size and (more := os.read(int(descriptor), size - len(data))):
                data += more
            if touch:
                with contextlib.suppress(OSError):
                    os.utime(int(descriptor))  # with no time given, a server uses its own clock
            return data

    def create(self, name: str, data: bytes) -> None:
        """Of the processes that try, all but one get FileExistsError."""
        descriptor = self.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        try:
            with descriptor:  # NFS reports a full disk when it is closed
                self._share(descriptor, _SHARED_FILE)
                descriptor.write_all(data)
        except BaseException:
            self.remove(name)
            raise

    def write(self, name: str, data: bytes) -> None:
        """The file appears whole or not at all. After a power cut, its checksum tells."""
        draft = _draft_of(name)
        self.create(draft, data)
        try:
            try:
                self.rename(draft, name)
            except IsADirectoryError:
                os.rmdir(name, dir_fd=int(self.descriptor))
                self.rename(draft, name)
        except BaseException:
            self.remove(draft)
            raise

    def rename(self, old: str, new: str) -> None:
        os.replace(old, new, src_dir_fd=int(self.descriptor), dst_dir_fd=int(self.descriptor))

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(name, dir_fd=int(self.descriptor))


def _draft_of(name: str) -> str:
    return f"{name.partition('.')[0]}.{os.urandom(8).hex()}.{TEMPORARY}"


def _make(path: str, trust: Trust) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, 0o700)
        if trust.shared:
            os.chmod(path, _SHARED_FOLDER)


@contextlib.contextmanager
def open_folder(path: str, trust: Trust, make: bool = False) -> Iterator[Folder]:
    """Raises CacheError if it is not safe, and OSError if it is not there."""
    try:
        descriptor = Descriptor(os.open(path, os.O_PATH | os.O_NOFOLLOW), is_brief=True)
    except FileNotFoundError:
        if not make:
            raise
        _make(path, trust)
        descriptor = Descriptor(os.open(path, os.O_PATH | os.O_NOFOLLOW), is_brief=True)
    with descriptor:
        status = descriptor.status
        if not stat.S_ISDIR(status.st_mode) and not stat.S_ISLNK(status.st_mode):
            raise CacheError(f"the cache folder {path} is a file; name a folder")
        group = trust.group_of(status)
        trust.check_folder(path, status, group)
        yield Folder(path, descriptor, trust, group)

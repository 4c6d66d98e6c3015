"""Whose files may be run. runtime/program/cache_folder.c has the same rules."""

import os
import stat
from typing import NamedTuple

from ..core.errors import CacheError

_ADVICE = "remove it, or set cache_dir to a private folder"


class Trust(NamedTuple):
    """This user and root are always trusted."""

    uids: tuple[int, ...] = ()
    shared: bool = False  # so are the members of the cache folder's group

    def group_of(self, folder: os.stat_result) -> int | None:
        """Only a member can give a file to a group, unless it is made in a folder of that group
        where anyone may write."""
        if not self.shared or folder.st_mode & stat.S_IWOTH:
            return None
        return folder.st_gid if folder.st_gid in (os.getegid(), *os.getgroups()) else None

    def check_folder(self, path: str, status: os.stat_result, group: int | None) -> None:
        if stat.S_ISLNK(status.st_mode):
            raise CacheError(
                f"the cache folder {path} is a symbolic link, which could be pointed at another's "
                "code; name the real folder, or remove the link"
            )
        is_open = status.st_mode & (stat.S_IWOTH | stat.S_ISVTX) == stat.S_IWOTH
        if is_open and stat.S_ISDIR(status.st_mode):
            raise CacheError(
                f"the cache folder {path} is world-writable without the sticky bit, so anyone "
                "could put code in it; run `chmod o-w` on it, or set cache_dir to a private folder"
            )
        self._check_owner(path, status, None if status.st_mode & stat.S_IWOTH else group)

    def check_file(self, path: str, status: os.stat_result, group: int | None) -> None:
        self._check_owner(path, status, group)
        by_strangers = status.st_mode & stat.S_IWGRP and status.st_gid not in (group, os.getegid())
        if by_strangers or status.st_mode & stat.S_IWOTH:
            raise CacheError(f"{path} in the cache is writable by other users; {_ADVICE}")

    def _check_owner(self, path: str, status: os.stat_result, group: int | None) -> None:
        if status.st_uid not in (os.geteuid(), 0, *self.uids) and status.st_gid != group:
            raise CacheError(
                f"{path} in the cache is owned by user {status.st_uid}, who is not trusted; "
                f"{_ADVICE}, or trust its owner with cache_shared or cache_trusted_uids"
            )

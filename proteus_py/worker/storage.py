"""A native program's miss: the worker takes its turn at the cache, and stores what it compiles."""

import os
import re
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..cache.disk import DiskCache, cache_at
from ..cache.folder import Trust
from ..cache.native_keys import stored_key
from ..cluster import peers
from ..cluster.wire import Ticket, read_ticket
from ..core.errors import ProteusWarning
from ..core.job import Compiled, Job
from .protocol import Reply, Storage, name_of

if TYPE_CHECKING:
    from ..core.module import ModuleText


def _disk(storage: Storage) -> DiskCache:
    uids = tuple(int(uid) for uid in storage.cache_trusted_uids.split(",") if uid)
    return cache_at(
        os.fsdecode(storage.cache_dir or ""),
        storage.cache_max_bytes,
        tuple(map(os.fsdecode, storage.cache_layers)),
        Trust(uids, bool(storage.cache_shared)),
        bool(storage.forbid_compile),
    )


def _ticket(storage: Storage) -> Ticket | None:
    try:
        return read_ticket(storage.ticket) if storage.ticket else None
    except ValueError as error:
        warnings.warn(f"each rank compiles for itself: {error}", ProteusWarning, stacklevel=1)
        return None


def obtain(
    job: "Job[Any] | ModuleText", storage: Storage, compile_: Callable[[], Compiled]
) -> Reply:
    if not re.fullmatch("[0-9a-f]{64}", key := storage.key):
        return Reply(error="the request has no key")
    disk, name, why = _disk(storage), name_of(job), dict[str, Any]()

    def explain_and_compile() -> Compiled:
        from ..cache.history import explained  # which code that is found does not need
        from ..cache.native_traits import traits_of

        release = storage.note_for[1] if storage.note_for else ""
        if isinstance(job, Job):
            why.update(explained(disk, name, key, traits_of(job, release)))
        return compile_()

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        if storage.note_for:
            key = stored_key(disk, key, job.target, *storage.note_for)
        compiled, origin = peers.obtain(
            disk, _ticket(storage), key, explain_and_compile, name, job.target
        )
    warning = str(caught[0].message) if caught else None
    return Reply(compiled, warning=warning, key=key, from_disk=origin == "disk", why=why)

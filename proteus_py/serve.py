"""The compile worker of a C, C++ or CUDA program, which runs this file with its first target.

Programs built by any earlier release start it, so its name and its messages are fixed. They are
framed as in `compiler/protocol.py`. A request is a map of `version`, `job` and `key`. It may have
the cache's settings under their names, `note_for` (see `cache/native_keys.py`), the limits
`timeout` and `memory_bytes`, and the `ticket` of an MPI job. A reply is a map of `compiled`,
`from_disk`, `error` and `warning`, and for the stats `key` and `why`. The worker stores the result,
so that a program only ever reads code from the cache.
"""

import contextlib
import gc
import os
import re
import sys
import warnings
from typing import Any

VERSION = 2


def _tools(target: str) -> tuple[str, str]:
    from proteus_py.compiler.targets import CPU

    if target == CPU:
        return "", ""
    from proteus_py.compiler.toolchain import worker_tools

    return worker_tools(target)


def _disk(request: dict[str, Any]) -> Any:
    from proteus_py.cache.disk import cache_at
    from proteus_py.cache.folder import Trust

    uids = tuple(int(uid) for uid in request.get("cache_trusted_uids", "").split(",") if uid)
    return cache_at(
        os.fsdecode(request.get("cache_dir") or ""),
        request.get("cache_max_bytes") or 0,
        tuple(map(os.fsdecode, request.get("cache_layers", ()))),
        Trust(uids, bool(request.get("cache_shared"))),
        bool(request.get("forbid_compile")),
    )


def _ticket(request: dict[str, Any]) -> Any:
    from proteus_py.cluster.wire import read_ticket
    from proteus_py.core.errors import ProteusWarning

    try:
        return read_ticket(request["ticket"]) if request.get("ticket") else None
    except ValueError as error:
        warnings.warn(f"each rank compiles for itself: {error}", ProteusWarning, stacklevel=1)
        return None


def _obtain(request: dict[str, Any]) -> dict[str, object]:
    from proteus_py.cache.native_keys import stored_key
    from proteus_py.cluster.peers import obtain
    from proteus_py.compiler.worker import compile_here

    job, key, disk = request["job"], request["key"], _disk(request)
    if "note_for" in request:
        key = stored_key(disk, key, job.target, *request["note_for"])

    name, why = job.code.name, {}

    def compile_job() -> Any:
        from proteus_py.cache.history import explained
        from proteus_py.cache.native_traits import traits_of

        limits = request.get("timeout"), request.get("memory_bytes")
        tools, release = _tools(job.target), request.get("note_for", ("", ""))[1]
        why.update(explained(disk, name, key, traits_of(job, release)))
        return compile_here(job, *tools, *limits)

    compiled, origin = obtain(disk, _ticket(request), key, compile_job, name, job.target)
    return {"compiled": compiled, "from_disk": origin == "disk", "key": key, "why": why}


def _answer(request: Any) -> dict[str, object]:
    from proteus_py.core.errors import ProteusError

    reply: dict[str, object] = dict.fromkeys(("compiled", "from_disk", "error", "warning"))
    if not isinstance(request, dict) or request.get("version") != VERSION:
        error = "the program was built by a newer proteus-py than its worker's; upgrade that one"
        return reply | {"error": error}
    if not re.fullmatch("[0-9a-f]{64}", str(request.get("key"))):
        return reply | {"error": "the request has no key"}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        try:
            reply |= _obtain(request)
        except ProteusError as error:
            return reply | {"error": str(error)}
    return reply | {"warning": str(caught[0].message) if caught else None}


def _main(target: str = "cpu") -> None:
    gc.disable()
    from proteus_py.compiler.worker import serve
    from proteus_py.core.errors import CompileError

    tools = "", ""
    with contextlib.suppress(CompileError):  # the first reply will say so
        tools = _tools(target)
    serve(_answer, *tools)


if __name__ == "__main__":
    _main(*sys.argv[1:2])

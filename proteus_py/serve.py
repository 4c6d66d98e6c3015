"""The compile worker of a C, C++ or CUDA program, which runs this file with its first target.

Programs built by any earlier release start it, so its name and its messages are fixed. They are
framed as in `compiler/protocol.py`. A request is a map of `version`, `job`, `key`, `cache_dir` and
`cache_max_bytes`, and optionally the limits `timeout` and `memory_bytes`; a reply is a map of
`compiled`, `error` and `warning`. The worker stores the result under the key, so that a program
only ever reads the cache.
"""

import contextlib
import functools
import gc
import os
import re
import sys
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

VERSION = 1


def _skip_package_init() -> None:
    """It imports NumPy and the Python front end, on the clock of the first launch."""
    package = sys.modules["proteus_py"] = ModuleType("proteus_py")
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]


def _tools(target: str) -> tuple[str, str]:
    from proteus_py.compiler.targets import CPU

    if target == CPU:
        return "", ""
    from proteus_py.compiler.toolchain import cuda_tools

    return cuda_tools()


@functools.lru_cache(maxsize=1)
def _disk(folder: str | bytes, max_bytes: int) -> Any:
    from proteus_py.cache.disk import DiskCache

    return DiskCache(Path(os.fsdecode(folder)), max_bytes)


def _store(request: dict[str, Any], compiled: object) -> str | None:
    """What went wrong, if anything."""
    from proteus_py.core.errors import CacheError

    if not request.get("cache_dir"):
        return None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            _disk(request["cache_dir"], request["cache_max_bytes"]).store(request["key"], compiled)
        except CacheError as error:
            return str(error)
    return str(caught[0].message) if caught else None


def _answer(request: Any) -> dict[str, object]:
    from proteus_py.compiler.worker import compile_here
    from proteus_py.core.errors import CompileError

    reply: dict[str, object] = {"compiled": None, "error": None, "warning": None}
    if not isinstance(request, dict) or request.get("version") != VERSION:
        error = "the program was built by a newer proteus-py than its worker's; upgrade that one"
        return reply | {"error": error}
    if not re.fullmatch("[0-9a-f]{64}", str(request.get("key"))):
        return reply | {"error": "the request has no key"}
    try:
        limits = request.get("timeout"), request.get("memory_bytes")
        compiled = compile_here(request["job"], *_tools(request["job"].target), *limits)
    except CompileError as error:
        return reply | {"error": str(error)}
    return reply | {"compiled": compiled, "warning": _store(request, compiled)}


def _main(target: str = "cpu") -> None:
    gc.disable()
    _skip_package_init()
    from proteus_py.compiler.worker import serve
    from proteus_py.core.errors import CompileError

    tools = "", ""
    with contextlib.suppress(CompileError):  # the first reply will say so
        tools = _tools(target)
    serve(_answer, *tools)


if __name__ == "__main__":
    _main(*sys.argv[1:2])

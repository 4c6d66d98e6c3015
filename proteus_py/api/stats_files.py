"""The stats file and the trace file. runtime/program/stats_files.c writes the same."""

import contextlib
import dataclasses
import functools
import json
import os
import re
import types
import typing
import warnings
from pathlib import Path
from typing import Any

from ..core.config import settings
from ..core.errors import ConfigError, ProteusWarning
from ..dispatch.autotuner import Choice
from . import snapshots
from .statistics import FORMAT_VERSION, Stats

_HEAD_BYTES = 1 << 12  # of a file: they say who wrote it


def trace_of(stats: Stats) -> dict[str, Any]:
    """Times count from 1970, so that the traces of several processes line up."""
    process = stats.process or snapshots.Process("", "", 0, None, None, 0.0, 0.0)
    name = process.host if process.rank is None else f"rank {process.rank} on {process.host}"
    events: list[dict[str, Any]] = [
        {"name": "process_name", "ph": "M", "pid": process.pid, "args": {"name": name}}
    ]
    events += (
        {
            "name": f"{event.kind}: {event.kernel}",
            "cat": event.kind,
            **({"ph": "X", "dur": round(event.seconds * 1e6)} if event.seconds else {"ph": "i"}),
            "ts": round((process.started + event.start) * 1e6),
            "pid": process.pid,
            "tid": event.thread,
            "args": {"key": event.key, "text": event.text},
        }
        for event in stats.events
    )
    return {"otherData": {"runtime": stats.runtime, "id": process.id}, "traceEvents": events}


def _is_native_twin(path: Path, process: snapshots.Process) -> bool:
    """Whether a library that this process has unloaded left the file, with something in it."""
    with contextlib.suppress(OSError):
        if path.is_file() and not str(path).startswith("/dev/"):
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES).decode(errors="replace")
            is_empty = '"kernels": {}' in head or ('"traceEvents"' in head and '"cat"' not in head)
            return (
                '"runtime": "native"' in head and f'"id": "{process.id}"' in head and not is_empty
            )
    return False


def _write(pattern: Path, stats: Stats, document: dict[str, Any]) -> None:
    process = stats.process
    assert process
    values = {"rank": process.rank or 0, "pid": process.pid, "host": process.host}
    path = Path(re.sub(r"\{(rank|pid|host)\}", lambda m: str(values[m[1]]), str(pattern)))
    try:
        if _is_native_twin(path, process):
            if not stats.kernels:
                return
            path.replace(path.with_name(f"{path.stem}.native{path.suffix}"))
        path.parent.mkdir(parents=True, exist_ok=True)
        # /dev/stdout may be a file that holds the output so far.
        with path.open("a" if str(path).startswith("/dev/std") else "w") as file:
            file.write(json.dumps(document, indent=2) + "\n")
    except OSError as error:
        warnings.warn(f"cannot write the stats to {path}: {error}", ProteusWarning, stacklevel=1)


def write_files(stats: Stats) -> None:
    if pattern := settings().stats_file:
        _write(pattern, stats, stats.to_dict())
    if pattern := settings().trace_file:
        _write(pattern, stats, stats.trace())


@functools.cache
def _hints(class_: type) -> dict[str, Any]:
    return typing.get_type_hints(class_, localns=vars(snapshots))


def _built(kind: Any, value: Any, where: str) -> Any:
    """JSON as the class that its annotation names. Fields of later releases are passed over."""
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _built(members[0], value, where)
    if origin is list and isinstance(value, list):
        return [_built(members[0], item, where) for item in value]
    if origin is dict and isinstance(value, dict):
        return {name: _built(members[1], item, where) for name, item in value.items()}
    if (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")) and isinstance(value, dict):
        if kind is Choice:
            value = value | {"constants": value.get("values", {})}
        hints = _hints(kind)
        given = {name: _built(hints[name], value[name], name) for name in hints if name in value}
        with contextlib.suppress(TypeError):
            return kind(**given)
    elif type(value) is kind or (kind, type(value)) == (Any, str):
        return value
    elif (kind, type(value)) == (float, int):
        return float(value)
    raise ValueError(f"`{where}` is not as proteus-py writes it")


def read(path: str | os.PathLike[str]) -> Stats:
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"read_stats takes the path of a stats file, not {path!r}")
    try:
        document = json.loads(Path(path).read_bytes().decode(errors="replace"))
        version = document.get("version") if isinstance(document, dict) else None
        if type(version) is not int:
            raise ValueError("it has no version")
        if version > FORMAT_VERSION:
            raise ConfigError(
                f"{path} has stats of version {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade proteus-py"
            )
        stats: Stats = _built(Stats, document, "kernels")
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise ConfigError(
            f"{path} is not a stats file ({error}); PROTEUS_STATS makes a program write one"
        ) from None
    return stats

"""Reads a stats file. What comes out has every field that the report uses, each of its type: one
that an older release did not write is empty, and one that a newer release added is dropped."""

import json
import os
from collections.abc import Iterable
from typing import Any

from ...core.errors import ConfigError
from ...inspection.snapshot import COUNTS, FORMAT_VERSION

FIGURES = (
    *("registers", "spill_bytes", "stack_bytes", "shared_bytes", "occupancy", "calls"),
    *("ir_bytes", "ptx_bytes", "binary_bytes"),
)

_MOST_BYTES = 1 << 30
_LARGEST = 1e30  # so that no sum or product overflows


def _all(type_: type, *names: str) -> dict[object, object]:
    return dict.fromkeys(names, type_)


# A list stands for a list of its one item, and the key `str` for any name. `object` becomes text.
_SPECIALIZATION = {
    **_all(str, "key", "target", "candidate", "origin", "cause"),
    **_all(float, "launches", "seconds", "generic_seconds", *FIGURES),
    **_all(float, "front_end_seconds", "compile_seconds", "load_seconds"),
    "constants": {str: object},
    "block": [float],
    "grid": [float],
    "stages": {str: float},
    "changes": [_all(object, "kind", "name", "before", "after")],
}
_CHOICE = {
    **_all(object, "constants", "winner", "reason"),
    "settled": bool,
    "seconds": {str: float},
    "outcomes": {str: str},
}
_KERNEL = {
    **_all(float, *COUNTS),
    "fallback_reasons": {str: float},
    "language": str,
    "arguments": [
        {**_all(str, "name", "kind", "first", "folded_by"), **_all(float, "values", "watched")}
    ],
    "choices": [_CHOICE],
    "specializations": [_SPECIALIZATION],
}
_FILE = {
    **_all(str, "runtime", "release"),
    "process": {
        **_all(object, "id", "host", "program"),
        **_all(float, "pid", "rank", "started", "seconds"),
    },
    "caches": [str],
    "dropped": _all(float, "specializations", "events"),
    "kernels": {str: _KERNEL},
    "merges": [
        {
            "loops": [str],
            **_all(str, "how", "limit"),
            **_all(float, "runs", "separate_runs", "seconds", "separate_seconds"),
        }
    ],
    "events": [{**_all(str, "kind", "kernel", "text"), **_all(float, "start", "seconds")}],
}


class _Misfit(Exception):
    """Its arguments are the way to the field, from the inside."""


def _member(name: object, value: object, shape: Any) -> Any:
    try:
        return _shaped(value, shape)
    except _Misfit as misfit:
        raise _Misfit(*misfit.args, name) from None


def _shaped(value: Any, shape: Any) -> Any:
    if shape is float:
        if value is None or type(value) in (int, float):
            return value if value is not None and 0 <= value < _LARGEST else None
    elif shape is object:
        return value if isinstance(value, str) else "" if value is None else json.dumps(value)
    elif value is None:
        return shape() if isinstance(shape, type) else _shaped(type(shape)(), shape)
    elif isinstance(shape, list) and isinstance(value, list):
        return [_member(number, item, shape[0]) for number, item in enumerate(value)]
    elif isinstance(shape, dict) and isinstance(value, dict):
        if str in shape:
            return {name: _member(name, item, shape[str]) for name, item in value.items()}
        return {name: _member(name, value.get(name), own) for name, own in shape.items()}
    elif type(value) is shape:
        return value
    raise _Misfit


def _parsed(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            text = file.read(_MOST_BYTES).decode("utf-8-sig", "replace").strip()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if not text:
        raise ConfigError(f"{path} is empty; its process may have been killed as it wrote")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if not text.startswith("{"):
            return None
        raise ConfigError(
            f"{path} is damaged ({error}); if several processes wrote it, "
            "put {rank} or {pid} in PROTEUS_STATS"
        ) from None


def read_stats(path: str) -> dict[str, Any]:
    found = _parsed(path)
    version = found.get("version") if isinstance(found, dict) else None
    if type(version) is int and version > FORMAT_VERSION:
        raise ConfigError(
            f"{path} has stats of version {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade proteus-py"
        )
    if version != FORMAT_VERSION or "kernels" not in found:
        raise ConfigError(f"{path} is not a stats file; PROTEUS_STATS makes a run write one")
    try:
        stats: dict[str, Any] = _shaped(found, _FILE)
    except _Misfit as misfit:
        field = ".".join(map(str, reversed(misfit.args)))
        raise ConfigError(f"{path} is damaged: `{field}` is of the wrong type") from None
    return stats


def files_in(paths: Iterable[str]) -> list[str]:
    """Each once. A folder stands for the .json files in it."""
    files = []
    for path in paths:
        try:
            names = sorted(name for name in os.listdir(path) if name.endswith(".json"))
        except NotADirectoryError:
            files.append(path)
            continue
        except OSError as error:
            raise ConfigError(f"cannot read {path}: {error.strerror}") from None
        if not names:
            raise ConfigError(f"{path} has no .json file; PROTEUS_STATS makes a run write one")
        files += (os.path.join(path, name) for name in names)
    return list({os.path.realpath(file): file for file in files}.values())

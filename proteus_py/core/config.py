"""The settings, each declared once. No other module reads the environment."""

import contextlib
import math
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from .candidate import read_pins
from .effort import AUTO, CHOICES, is_effort
from .errors import CompileError, ConfigError
from .version import __version__

JIT_MODES = ("auto", "always", "off", "tune")
_CUDA_MAJOR = 13
_MOST_THREADS = 256
_MOST_LAYERS = 16
_MOST_SIZE = (1 << 63) - 1  # so that it can be sent to a worker


def _mode(value: object) -> str:
    if not isinstance(value, str) or value not in JIT_MODES:
        raise ValueError("'auto', 'always', 'off' or 'tune'")
    return value


def _effort(value: object) -> object:
    if not is_effort(value):
        raise ValueError(CHOICES)
    return value


def _pins(value: object) -> str:
    with contextlib.suppress(CompileError):
        if isinstance(value, str) and read_pins(value):
            return value
    raise ValueError("a candidate or a list of them, such as 'generic,lookup:registers=128'")


def _switch(value: object) -> bool:
    text = str(value).lower()
    if text not in ("1", "true", "on", "yes", "0", "false", "off", "no"):
        raise ValueError("on or off (1 or 0)")
    return text in ("1", "true", "on", "yes")


def _size(value: object, least: int = 0) -> int:
    text = str(value).strip()
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"an integer, {least} or more")
    return min(int(text), _MOST_SIZE)


def _threads(value: object) -> int:
    return min(_size(value, 1), _MOST_THREADS)


def _seconds(value: object) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError("a number of seconds, above 0")
    return seconds


def _path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise ValueError("a path")
    # Absolute, so that a later change of directory does not move it.
    return Path(os.path.expanduser(value)).absolute()


def _items(value: object, separator: str) -> list[object]:
    if isinstance(value, str):
        return [item for item in value.split(separator) if item]
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _layers(value: object) -> tuple[Path, ...]:
    if len(folders := _items(value, ":")) > _MOST_LAYERS:
        raise ValueError(f"at most {_MOST_LAYERS} folders")
    return tuple(map(_path, folders))


def _uids(value: object) -> tuple[int, ...]:
    if not all(str(uid).isdecimal() for uid in _items(value, ",")):
        raise ValueError("user IDs as numbers, with commas between them")
    return tuple(map(_size, _items(value, ",")))


def _optional(parse: Callable[[object], object]) -> Callable[[object], object]:
    return lambda value: None if value is None else parse(value)


def _user_cache() -> Path | None:
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.join(os.environ.get("HOME", ""), ".cache")
    if not os.path.isabs(base):
        return None
    return Path(base, "proteus-py", f"cuda{_CUDA_MAJOR}-{__version__}")


def _usable_cores() -> int:
    return min(len(os.sched_getaffinity(0)), 16)


def _from(variable: str, parse: Callable[[object], object]) -> dict[str, object]:
    return {"variable": variable, "parse": parse}


@dataclass(frozen=True)
class Settings:
    jit: str = field(default="auto", metadata=_from("PROTEUS_JIT", _mode))
    candidate: str | None = field(
        default=None, metadata=_from("PROTEUS_CANDIDATE", _optional(_pins))
    )
    effort: str = field(default=AUTO, metadata=_from("PROTEUS_EFFORT", _effort))
    cache_dir: Path | None = field(
        default_factory=_user_cache,
        metadata=_from("PROTEUS_CACHE_DIR", lambda p: _user_cache() if p is None else _path(p)),
    )
    disk_cache: bool = field(default=True, metadata=_from("PROTEUS_USE_STORED_CACHE", _switch))
    cache_max_bytes: int = field(default=2 << 30, metadata=_from("PROTEUS_CACHE_MAX_BYTES", _size))
    cache_layers: tuple[Path, ...] = field(
        default=(), metadata=_from("PROTEUS_CACHE_LAYERS", _layers)
    )
    cache_shared: bool = field(default=False, metadata=_from("PROTEUS_CACHE_SHARED", _switch))
    cache_trusted_uids: tuple[int, ...] = field(
        default=(), metadata=_from("PROTEUS_CACHE_TRUSTED_UIDS", _uids)
    )
    forbid_compile: bool = field(default=False, metadata=_from("PROTEUS_FORBID_COMPILE", _switch))
    compile_threads: int = field(
        default_factory=_usable_cores, metadata=_from("PROTEUS_COMPILE_THREADS", _threads)
    )
    compile_timeout: float = field(
        default=300.0, metadata=_from("PROTEUS_COMPILE_TIMEOUT", _seconds)
    )
    compile_memory_bytes: int = field(
        default=4 << 30, metadata=_from("PROTEUS_COMPILE_MEMORY_BYTES", lambda n: _size(n, 1))
    )
    stats_file: Path | None = field(default=None, metadata=_from("PROTEUS_STATS", _optional(_path)))
    trace_file: Path | None = field(default=None, metadata=_from("PROTEUS_TRACE", _optional(_path)))
    record_dir: Path | None = field(
        default=None, metadata=_from("PROTEUS_RECORD_DIR", _optional(_path))
    )
    cpu_threads: int | None = field(
        default=None, metadata=_from("PROTEUS_CPU_THREADS", _optional(_threads))
    )
    line_info: bool = field(default=False, metadata=_from("PROTEUS_LINE_INFO", _switch))
    interpret: bool = field(default=False, metadata=_from("PROTEUS_INTERPRET", _switch))


_DECLARED = {setting.name: setting.metadata for setting in fields(Settings)}
_lock = threading.RLock()
_current: Settings | None = None


def _parsed(parse: Callable[[object], Any], label: str, value: object) -> Any:
    try:
        return parse(value)
    except ValueError as wanted:
        raise ConfigError(f"{label} must be {wanted}, not {value!r}") from None


def _from_environment() -> Settings:
    given = {
        name: _parsed(declared["parse"], declared["variable"], text)
        for name, declared in _DECLARED.items()
        if (text := os.environ.get(declared["variable"]))
    }
    if _parsed(_switch, "PROTEUS_DISABLE", os.environ.get("PROTEUS_DISABLE") or "0"):
        given["jit"] = "off"
    return Settings(**given)


def settings() -> Settings:
    """The settings in force. The environment is read on first use."""
    global _current
    if _current is None:
        with _lock:
            _current = _current or _from_environment()
    return _current


def update(changes: dict[str, object]) -> None:
    """Applies all of `changes`, or raises and applies none."""
    global _current
    for name in changes:
        if name not in _DECLARED:
            raise ConfigError(f"there is no setting `{name}`; there are {', '.join(_DECLARED)}")
    parsed = {name: _parsed(_DECLARED[name]["parse"], name, changes[name]) for name in changes}
    with _lock:
        _current = replace(settings(), **parsed)


def rank() -> int | None:
    """In a parallel job. runtime/program/stats_files.c asks the same launchers."""
    launchers = (
        "OMPI_COMM_WORLD_RANK PMIX_RANK PMI_RANK PALS_RANKID FLUX_TASK_RANK RANK SLURM_PROCID"
    )
    texts = (os.environ.get(variable, "") for variable in launchers.split())
    return next((int(t) for t in texts if t.isascii() and t.isdecimal() and len(t) < 10), None)


def environment_for(**changes: object) -> dict[str, str]:
    """The variables of a child process in which these settings differ. None means the default."""
    variables = {_DECLARED[name]["variable"]: str(changes[name] or "") for name in changes}
    return {**os.environ, "PROTEUS_DISABLE": "", **variables}


def rocm_folders() -> list[str]:
    """Where the user keeps ROCm's device libraries, by the variables that ROCm's own tools read."""
    names = ("HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH", "ROCM_PATH")
    return [folder for name in names for folder in os.environ.get(name, "").split(":") if folder]

"""Python's view of the settings, which runtime/engine/settings.c declares and parses.

No other module of the package reads the environment, but for `environment.py`.
"""

import os
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import _runtime
from .environment import environment
from .errors import ConfigError, ProteusWarning
from .frozen import frozen

JIT_MODES = ("auto", "always", "off", "tune")


@frozen
class Settings:
    jit: str
    candidate: str | None
    effort: str
    cache_dir: Path | None
    disk_cache: bool
    cache_max_bytes: int
    cache_layers: tuple[Path, ...]
    cache_shared: bool
    cache_trusted_uids: tuple[int, ...]
    forbid_compile: bool
    compile_threads: int
    compile_timeout: float
    compile_memory_bytes: int
    stats_file: Path | None
    trace_file: Path | None
    record_dir: Path | None
    cpu_threads: int | None
    line_info: bool
    interpret: bool


_DECLARED = _runtime.declared_settings()
VARIABLES = {name: variable for name, variable, _, _ in _DECLARED}
_TYPES = {name: type_ for name, _, type_, _ in _DECLARED}
_FROM_TEXT: dict[str, Callable[[Any], Any]] = {
    "word": lambda text: text or None,
    "switch": lambda text: text == "1",
    "size": int,
    "count": lambda text: int(text) or None,
    "seconds": float,
    "path": lambda text: Path(text) if text else None,
    "layers": lambda texts: tuple(map(Path, texts)),
    "users": lambda text: tuple(int(uid) for uid in text.split(",") if uid),
}
_lock = threading.RLock()
_current: Settings | None = None


def _as_text(type_: str | None, value: object) -> object:
    """The bytes that would stand in the environment. The runtime refuses any other result."""
    if value is None:
        return None
    if type_ == "layers" and not isinstance(value, str):
        paths = value if isinstance(value, list | tuple) else [value]
        return [_as_text("path", path) for path in paths]
    if type_ == "users" and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    if type_ in ("word", "path") and not isinstance(value, str):
        return os.fsencode(value) if type_ == "path" and isinstance(value, os.PathLike) else False
    try:
        return os.fsencode(str(value))
    except UnicodeError:
        return False


def _snapshot() -> Settings:
    pairs = zip(_TYPES.items(), _runtime.setting_texts(), strict=True)
    return Settings(**{name: _FROM_TEXT[type_](text) for (name, type_), text in pairs})


def settings() -> Settings:
    """The settings in force. The environment is read on first use."""
    global _current
    if _current is None:
        with _lock:
            if _current is None:
                _runtime.read_environment()
                _current = _snapshot()
                for warning, _ in _runtime.unknown_variables():
                    warnings.warn(warning, ProteusWarning, stacklevel=2)
    return _current


def foreseen_settings() -> Settings:
    """As `settings`, but the environment is read again later, since the program may yet set it."""
    with _lock:
        if _current:
            return _current
        _runtime.read_environment()
        return _snapshot()


def update(changes: dict[str, object]) -> None:
    """Applies all of `changes`, or raises and applies none."""
    global _current
    texts = {name: _as_text(_TYPES.get(name), value) for name, value in changes.items()}
    with _lock:
        settings()
        if wrong := _runtime.change_settings(texts):
            wanted = next(wanted for name, _, _, wanted in _DECLARED if name == wrong)
            raise ConfigError(f"{wrong} must be {wanted}, not {changes[wrong]!r}")
        _current = _snapshot()


def environment_for(**changes: object) -> dict[str, str]:
    """The variables of a child process in which these settings differ. None means the default."""
    variables = {VARIABLES[name]: str(changes[name] or "") for name in changes}
    return {**environment(), "PROTEUS_DISABLE": "", **variables}


def rocm_folders() -> list[str]:
    """Where the user keeps ROCm's device libraries, by the variables that ROCm's own tools read."""
    names = ("HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH", "ROCM_PATH")
    return [folder for name in names for folder in os.environ.get(name, "").split(":") if folder]

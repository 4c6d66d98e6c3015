"""The keywords of the decorators and of `configure`. Only type checkers import this."""

import os
from collections.abc import Iterable, Sequence
from typing import Literal, TypedDict

Mode = Literal["auto", "always", "off", "tune"]
Effort = Literal["auto", "high", "medium", "low"]
Path = str | os.PathLike[str]


class FunctionOptions(TypedDict, total=False):
    specialize: Iterable[str] | None
    jit: Mode | None
    effort: Effort | None
    fastmath: bool
    fuse: bool
    debug: bool
    link: object


class KernelOptions(FunctionOptions, total=False):
    device: Literal["cpu", "gpu"] | None


class Changes(TypedDict, total=False):
    jit: Mode
    candidate: str | None
    effort: Effort
    cache_dir: Path | None
    disk_cache: bool
    cache_max_bytes: int
    cache_layers: Path | Sequence[Path] | None
    cache_shared: bool
    cache_trusted_uids: int | str | Sequence[int] | None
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

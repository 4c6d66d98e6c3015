"""The extension module built from runtime/. runtime/python/binding.h explains its parts."""

from collections.abc import Callable, Sequence
from typing import Any

_Sizes = int | Sequence[int]

class Launcher:
    def __call__(self, *arguments: Any, **keywords: Any) -> None: ...
    def bind(self, /, *arguments: Any, **keywords: Any) -> Callable[[], None]: ...

class Dispatcher:
    def __init__(
        self,
        names: tuple[str, ...],
        defaults: dict[str, Any],
        positional_only: int,
        positional: int,
        is_kernel: bool,
        needs_gpu: bool = False,
        /,
    ) -> None: ...
    def __call__(self, *arguments: Any, **keywords: Any) -> Any: ...
    def __getitem__(self, configuration: tuple[Any, ...], /) -> Launcher: ...
    def forall(
        self, count: _Sizes, block: _Sizes | None = None, stream: Any = None, shared_bytes: int = 0
    ) -> Launcher: ...
    def _compile(
        self, launcher: Launcher | None, target: str, /, *arguments: Any, **keywords: Any
    ) -> Any: ...

class Executable:
    launches: int
    hits: int

class Plan:
    def __init__(
        self,
        recipe: object,
        guards: tuple[tuple[int, object, object, object], ...],
        folded: bytes,
        limits: bytes,
        tables: bytes,
        written: bytes,
        sizes: int,
        bypass: Callable[..., Any] | None = None,
    ) -> None: ...
    @property
    def recipe(self) -> Any: ...

class Entry:
    def __init__(
        self,
        executable: Executable,
        fresh: bool,
        patches: bytes,
        keep: object,
        report: Callable[[bytes], None],
        open_log: Callable[[int], object] | None,
        result: object,
    ) -> None: ...

def set_hooks(
    classify: Callable[..., Any],
    global_names: Callable[..., Any],
    stream_handle: Callable[..., int],
    retain: Callable[..., None],
    /,
) -> None: ...
def drop_plans() -> None: ...
def limit_threads(threads: int, /) -> None: ...
def device_count() -> int: ...
def current_device() -> int: ...
def device_of(address: int, /) -> int: ...
def architecture(device: int, /) -> int: ...
def context(device: int, /) -> int: ...
def driver_version() -> int: ...
def processor() -> bytes: ...
def load_cpu(
    code: bytes, name: str, blockwise: bool, brief: bool, shared_bytes: int, stack_bytes: int, /
) -> Executable: ...
def load_cuda(
    cubin: bytes,
    name: str,
    device: int,
    parameter_bytes: int,
    extra_shared_bytes: int,
    adapt: Callable[[bytes], bytes] | None = None,
    /,
) -> Executable: ...
def open_dlpack(capsule: object, /) -> tuple[Any, ...]: ...
def placeholders(value: object, /) -> tuple[Any, ...]: ...
def device_in(value: object, /) -> int | None: ...
def gather(words: bytes, itemsize: int, /) -> bytes: ...

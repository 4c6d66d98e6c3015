"""The extension module built from runtime/. runtime/python/binding.h explains its parts."""

from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex, overload

_Sizes = SupportsIndex | Sequence[SupportsIndex]
_Configuration = (
    tuple[_Sizes, _Sizes] | tuple[_Sizes, _Sizes, Any] | tuple[_Sizes, _Sizes, Any, SupportsIndex]
)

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
    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any: ...
    def __getitem__(self, configuration: _Configuration, /) -> Launcher: ...
    def forall(
        self,
        count: _Sizes,
        block: _Sizes | None = None,
        stream: Any = None,
        shared_bytes: SupportsIndex = 0,
    ) -> Launcher: ...
    def _compile(
        self, launcher: Launcher | None, target: str, /, *arguments: Any, **keywords: Any
    ) -> Any: ...

class Executable:
    launches: int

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
    def give_way_to(self, successor: Plan, /) -> None: ...

class Entry:
    def __init__(
        self,
        patches: bytes,
        keep: object,
        executable: Executable = ...,
        tuner: Autotuner = ...,
        fresh: bool = False,
        fallback: bool = False,
        report: Callable[[bytes], None] | None = None,
        open_log: Callable[[int], object] | None = None,
        result: object = None,
        counts: bytearray = ...,
        find_generic: Callable[[], Entry] | None = None,
        transient: bool = False,
    ) -> None: ...

VERDICT_FORMAT: str

class Autotuner:
    _best: int
    _has_pending_loads: bool
    def __init__(
        self,
        has_integers: bool,
        has_floats: bool,
        eager: bool,
        thorough: bool,
        block_threads: int,
        stored: bytes,
        has_tables: bool,
    ) -> None: ...
    def _take_wishes(self) -> list[tuple[int, str]]: ...
    def _built(
        self,
        index: int,
        entry: Entry,
        seconds: float,
        registers: int,
        has_loops: bool,
        binary: bytes,
        /,
    ) -> None: ...
    def _stand_in(self, entry: Entry, /) -> None: ...
    def _failed(self, index: int, /) -> None: ...
    def _exclude(self, index: int, /) -> None: ...
    def _trust_fold(self) -> None: ...
    def _has_met(self, index: int, /) -> bool: ...
    def _wake(self) -> None: ...
    def _abandon_samples(self) -> None: ...
    def _grace(self, lifetime: float, /) -> float: ...
    def _conclude(self) -> bool: ...
    def _result_over(self, stored: bytes, /) -> bytes | None: ...
    def _standings(self, reads_samples: bool = True, /) -> str: ...

class Watch:
    def __init__(self, count: int, is_guessing: bool, /) -> None: ...
    def admit(self, values: list[bytes], /) -> tuple[str, bytes]: ...

def set_hooks(
    classify: Callable[..., Any],
    global_names: Callable[..., Any],
    stream_handle: Callable[..., int],
    retain: Callable[..., None],
    /,
) -> None: ...
def push_range(what: str, kernel: bytes, /) -> None: ...
def pop_range() -> None: ...
def drop_plans() -> None: ...
def limit_threads(threads: int, /) -> None: ...
def device_count() -> int: ...
def current_device() -> int: ...
def device_of(address: int, /) -> int: ...
def context(device: int, /) -> int: ...
def target(device: int, /) -> str: ...
def is_hip() -> bool: ...
def driver_function(name: str, /) -> int: ...
def check_result(result: int, name: str, /) -> None: ...
def driver_version() -> int: ...
def processor() -> bytes: ...
def machine_model(device: int, /) -> bytes: ...
def load_cpu(
    code: bytes, name: str, blockwise: bool, brief: bool, shared_bytes: int, stack_bytes: int, /
) -> Executable: ...
@overload
def load_cuda(
    cubin: bytes,
    name: str,
    device: int,
    parameter_bytes: int,
    extra_shared_bytes: int,
    adapt: None,
    may_wait: bool,
    stream: int,
    /,
) -> Executable | None: ...
@overload
def load_cuda(
    cubin: bytes,
    name: str,
    device: int,
    parameter_bytes: int,
    extra_shared_bytes: int,
    adapt: Callable[[bytes], bytes] | None = None,
    may_wait: bool = False,
    /,
) -> Executable: ...
def open_dlpack(capsule: object, /) -> tuple[Any, ...]: ...
def placeholders(value: object, /) -> tuple[Any, ...]: ...
def device_in(value: object, /) -> int | None: ...
def is_capturing(value: object, stream: object = None, /) -> bool: ...
def with_stack(function: Callable[..., Any], /, *arguments: object) -> Any:
    """Calls it on a large stack, if little is left of this thread's."""

def gather(words: bytes, itemsize: int, /) -> bytes: ...

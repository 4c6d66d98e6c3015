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
    module: int  # the driver's handle, on a GPU

# The members of an Event, with bytes for its texts.
_Event = tuple[Any, ...]

class Counters:
    """Of all kernels of one name, or of one specialization. Times are those of time.monotonic."""

    def __init__(self, kernel: bytes, /) -> None: ...
    def add_event(self, kind: str, key: str | None, start: float, text: bytes, /) -> list[_Event]:
        """Returns the events that listeners have not heard of."""

    def add_profile(self, *arrival: object) -> tuple[Counters, list[_Event]]:
        """Takes the members of a pj_arrival of runtime/engine/stats/profiles.h."""

    def loaded(self, start: float, /) -> None: ...
    def launches(self) -> int: ...
    def load_seconds(self) -> float: ...

def stats_json(
    program: bytes | None,
    choices: list[tuple[Any, bytes, tuple[bytes, str], list[Counters]]],
    merges: str | None,
    warn: Callable[[bytes], None] | None,
    /,
) -> bytes: ...
def trace_json(*trace: object) -> bytes:
    """Takes the members of a pj_trace of runtime/engine/stats/trace.h."""

def reset_stats() -> None: ...

class Observer:
    def __init__(
        self,
        kernel: Counters,
        language: str,
        places: list[tuple[str, str | None, int, int, int, int]],
        /,
    ) -> None: ...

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
        bypass: Callable[..., Any] | Observer | None = None,
    ) -> None: ...
    @property
    def recipe(self) -> Any: ...
    def give_way_to(self, successor: Plan, /) -> None: ...
    def guards_hold(self) -> bool: ...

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
        counters: Counters = ...,
        find_stand_in: Callable[[], Entry] | None = None,
        transient: bool = False,
        reason: str = "unsuitable",
    ) -> None: ...

RESULT_FORMAT: str

class Autotuner:
    _is_eager: bool
    _reopenings: int
    def __init__(
        self,
        admission: int,
        device: int,
        block: tuple[int, ...],  # zeros unless it is folded
        blocks: float,
        has_constants: bool,
        has_integers: bool,
        has_floats: bool,
        has_tables: bool,
        is_thorough: bool,
        quick_effort: str,
        has_spare_workers: bool,
    ) -> None: ...
    def _prepare(self, stream: int, /) -> None: ...
    def _deliver(self, index: int, summary: object, /) -> None: ...
    def _abandon(self) -> None: ...
    def _grace(self, lifetime: float, /) -> float: ...
    def _conclude(self) -> None: ...
    def _ranking(self) -> str: ...

class Watch:
    def __init__(self, count: int, is_guessing: bool, /) -> None: ...
    def admit(self, values: list[bytes], folds_regardless: bool, /) -> tuple[int, bytes]: ...

def set_hooks(
    classify: Callable[..., Any],
    global_names: Callable[..., Any],
    stream_handle: Callable[..., int],
    retain: Callable[..., None],
    /,
) -> None: ...
def push_range(what: str, kernel: bytes, /) -> None: ...
def pop_range() -> None: ...
def current_epoch() -> int: ...
def launcher_parts(launcher: Launcher, /) -> tuple[Any, tuple[Any, ...]]: ...
def describe_launch(
    launcher: Launcher, values: tuple[Any, ...], /
) -> tuple[tuple[Any, ...], bool]: ...
def xla_handlers(prepare: Callable[[int, int], None], /) -> tuple[object, object]: ...
def add_xla_site(
    id: int, device: int, launcher: Launcher, values: tuple[Any, ...], plan: Plan, slots: bytes, /
) -> None: ...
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
def size_class(blocks: float, /) -> int: ...
def load_cpu(
    code: bytes, name: str, blockwise: bool, brief: bool, shared_bytes: int, stack_bytes: int, /
) -> Executable: ...
@overload
def load_cuda(
    cubin: bytes,
    name: str,
    device: int,
    parameter_bytes: int,
    geometry: tuple[Any, ...],  # the fields of a Geometry
    adapt: None,
    may_wait: bool,
    stream: int,
    comparer: bytes | None,
    /,
) -> Executable | None: ...
@overload
def load_cuda(
    cubin: bytes,
    name: str,
    device: int,
    parameter_bytes: int,
    geometry: tuple[Any, ...],  # the fields of a Geometry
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

# The settings. A row has the name, the variable, the type's name, and what a value must be.
def declared_settings() -> list[tuple[str, str, str, str]]: ...
def read_environment() -> None: ...
def unknown_variables() -> list[tuple[str, str]]: ...
def needs_grid(candidate: str, /) -> bool: ...
def pinned_candidate(kernel: str, /) -> str | None: ...
def setting_texts() -> list[str | list[str]]: ...
def change_settings(texts: dict[str, object], /) -> str | None:
    """Changes all of them, or none and returns the name of one whose value is wrong."""

# The disk cache.
_Trust = tuple[bytes, bool]  # the trusted users, and whether the folder's group is trusted
_Cache = tuple[bytes, tuple[bytes, ...], int, _Trust, Callable[[str], None]]
_Folder = tuple[bytes, _Trust, int, int]  # it ends with the descriptor, or -1, and the group

def read_entry(cache: _Cache, key: str, suffix: str, /) -> bytes | None: ...
def write_entry(cache: _Cache, key: str, suffix: str, payload: bytes, /) -> int: ...
def entry_payload(file: bytes, key: str, /) -> bytes | None: ...
def open_folder(parent: _Folder, name: bytes, make: bool, /) -> tuple[int, int]: ...
def read_in_folder(folder: _Folder, name: str, /) -> bytes: ...
def write_in_folder(folder: _Folder, name: str, data: bytes, replaces: bool, /) -> None: ...

# Of the Python files below these folders, and the time at which one last changed.
def source_stamps(folders: tuple[bytes, ...], /) -> tuple[bytes, float]: ...

# In a parallel job, or negative.
def rank() -> int: ...

# The compile workers. A command starts one, and is used only if none is idle.
def start_worker(command: tuple[bytes, ...], /) -> None: ...
def ask_worker(
    command: tuple[bytes, ...],
    request: bytes,
    subject: bytes,
    in_background: bool,
    meanwhile: Callable[[], None] | None,
    /,
) -> bytes: ...
def busy_workers() -> int: ...
def stop_workers(is_for_good: bool, /) -> None:
    """Ends the idle ones. For good, it also ends those of the background, which gets no more."""

class Snapshot:
    placeholders: tuple[Any, ...]
    signature: object
    arrays: tuple[Any, ...]
    streams: tuple[int, ...]
    has_run: bool
    def __init__(self, value: object, /) -> None: ...

def pooled(snapshots: tuple[Snapshot, ...], roles: tuple[bytes, ...], /) -> Snapshot: ...
def open_queue(layer: str, /) -> Queue | None: ...
def run_queued(placeholder: object = ..., /) -> None: ...
def read_back(device: int, address: int, host: Any, stream: int, /) -> None: ...

class Launch:
    due: float
    divert: Callable[[tuple[Snapshot, ...]], None]
    def __init__(
        self,
        launcher: Callable[..., object],
        leading: tuple[Any, ...],
        numbers: tuple[int, ...],
        roles: tuple[bytes, ...],
        /,
        lend: Callable[[Snapshot], object] | None = None,
        note: Callable[[Snapshot], None] | None = None,
        record: object = None,
    ) -> None: ...
    def run(self, snapshots: tuple[Snapshot, ...], /) -> None: ...

class Queue:
    held: Any
    def __init__(
        self, layer: str, known: dict[Any, Any], plans: dict[Any, Any], trait: str, /
    ) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *failure: object) -> None: ...
    def add(self, *names_and_value: object) -> bool: ...
    def put(self, entry: tuple[object, bytes], snapshot: Snapshot, /) -> bool: ...

"""The fields of the stats file, as classes. docs/reference/inspection.md explains each."""

from dataclasses import dataclass, field, fields

from .choices import Choice
from .events import Event
from .merges import Merge

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Counts:
    launches: int = 0
    compiles: int = 0
    memory_hits: int = 0
    disk_hits: int = 0
    fallbacks: int = 0  #: launches of the generic kernel in place of a specialization
    compile_seconds: float = 0.0


COUNTS = [field.name for field in fields(Counts)]


@dataclass(frozen=True)
class Process:
    id: str
    host: str
    pid: int
    rank: int | None
    program: str | None
    started: float
    seconds: float


@dataclass(frozen=True)
class Change:
    kind: str
    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True, kw_only=True)
class SpecializationStats:
    key: str | None
    generic_key: str | None = None
    target: str
    candidate: str
    effort: str
    constants: dict[str, str]
    block: list[int | None]
    grid: list[int | None]
    origin: str
    launches: int
    front_end_seconds: float | None
    compile_seconds: float
    stages: dict[str, float]
    load_seconds: float
    ir_bytes: int | None
    ptx_bytes: int | None
    binary_bytes: int
    calls: int | None
    registers: int | None
    spill_bytes: int | None
    stack_bytes: int | None
    shared_bytes: int | None
    occupancy: float | None
    seconds: float | None = None
    generic_seconds: float | None = None
    saved_seconds: float | None = None
    cause: str | None = None
    nearest_key: str | None = None
    changes: list[Change] = field(default_factory=list)


@dataclass(frozen=True)
class ArgumentStats:
    name: str
    kind: str  #: "integer", "float", "shape" or "table"
    first: str  #: the text of its first value
    values: int | None  #: how many it took; None if it could not be read
    watched: int  #: launches
    folded_by: str | None


@dataclass(frozen=True, kw_only=True)
class KernelStats(Counts):
    saved_seconds: float | None = None  #: net of compiling
    fallback_reasons: dict[str, int] = field(default_factory=dict)
    language: str | None = None
    arguments: list[ArgumentStats] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    specializations: list[SpecializationStats] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True, repr=False)
class Snapshot(Counts):
    saved_seconds: float | None = None  #: net of compiling
    unsettled: int = 0  #: choices that are still being measured
    runtime: str | None = None
    release: str | None = None
    process: Process | None = field(default=None, compare=False)
    caches: list[str] = field(default_factory=list)
    record_dir: str | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    kernels: dict[str, KernelStats]
    merges: list[Merge] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

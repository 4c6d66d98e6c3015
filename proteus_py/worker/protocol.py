"""What a program and a worker say to each other: a Request, and then a Reply.

Each is packed as in `core/packing.py`, after its length in 8 bytes, little-endian. The C runtime
writes and reads the fields by name, in runtime/program/builds/worker.c and binaries.c.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..core.frozen import frozen
from ..core.job import AnyJob, Compiled, Job
from ..core.packable import packable

if TYPE_CHECKING:
    from ..core.cuda_kernel import CudaSurvey
    from ..core.fatbin_kernel import FatbinKernel
    from ..core.module import ModuleText

# It changes with the meaning of a message. A program with another version has to be built again.
VERSION = 3


@packable
@frozen
class Storage:
    """A native program only reads the disk cache, and leaves the rest of a miss to its worker."""

    key: str
    note_for: tuple[bytes, str] | None = None  # see cache/native_keys.py
    ticket: str = ""  # to the hub of an MPI job
    cache_dir: bytes | None = None
    cache_max_bytes: int = 0
    cache_layers: tuple[bytes, ...] = ()
    cache_shared: bool = False
    cache_trusted_uids: str = ""
    forbid_compile: bool = False


@packable
@frozen
class Request:
    version: int
    job: "AnyJob | CudaSurvey | FatbinKernel | ModuleText"
    compile_timeout: float
    compile_memory_bytes: int
    tools: tuple[str, str] | None = None  # from `worker_tools`; None leaves them to the worker
    storage: Storage | None = None


@packable
@frozen
class OverBudget:
    """The compile passed a limit of its request. The worker ends after this reply."""

    lower_effort: str  # to ask for instead; empty if there is none
    warning: str  # to give if that succeeds


@packable
@dataclass(frozen=True)
class Reply:
    """It has either `compiled` or `error`."""

    compiled: Compiled | None = None
    error: str | None = None
    over_budget: OverBudget | None = None  # where that is the kind of the error
    # The rest answers a request with a Storage.
    warning: str | None = None
    key: str = ""  # the code's in the cache
    from_disk: bool = False
    why: dict[str, Any] = field(default_factory=dict)  # it was compiled; see cache/history.py


def name_of(job: "AnyJob | CudaSurvey | FatbinKernel | ModuleText") -> str:
    return job.code.name if isinstance(job, Job) else job.name

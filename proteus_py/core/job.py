"""The values that pass from a front end to the compiler, and from there to the caches."""

from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from .abi import TRAILER_BYTES, identifier
from .behaviour import UNKNOWN_BEHAVIOUR, Behaviour, Table
from .frozen import frozen
from .link_input import External, LinkInput
from .native import NativeCode
from .packable import packable
from .packing import pack

if TYPE_CHECKING:
    from .cuda_kernel import CudaKernel

_TYPE_BYTES = {"i1": 1, "i8": 1, "i16": 2, "i32": 4, "float": 4, "i64": 8, "double": 8, "ptr": 8}


@packable
@frozen
class Parameter:
    """One argument of the IR's body, and where a launch puts it."""

    name: str
    type: str
    offset: int

    @property
    def size(self) -> int:
        return _TYPE_BYTES[self.type]


@packable
@frozen
class KernelCode:
    """The generic IR of one kernel and all that it calls. It names no target."""

    name: str
    ir: str
    parameters: tuple[Parameter, ...]
    argument_bytes: int
    is_function: bool = False
    shared_arrays: tuple[int, ...] = ()  # their sizes in bytes
    stack_bytes: int = 0
    blockwise: bool = False  # the threads of a block share memory or wait for each other
    logs: bool = False  # on a GPU it reports through a log
    fastmath: bool = False
    line_info: bool = False
    # What the IR calls as `linked.N`: the IR of another body, or the builds of a native function.
    linked: tuple[str | tuple[NativeCode, ...], ...] = ()
    externals: tuple[External, ...] = ()
    inputs: tuple[LinkInput, ...] = ()  # in which the externals are looked for

    @property
    def symbol(self) -> str:
        """The prefix keeps a kernel named `exp` apart from libm's function."""
        return "pj_" + identifier(self.name)

    @property
    def parameter_bytes(self) -> int:
        return self.argument_bytes + TRAILER_BYTES


def cuda_kernel_in(code: KernelCode | NativeCode) -> "CudaKernel | None":
    """The one that `pj.load` has made this code around. Its class is imported by few programs."""
    linked = code.linked if isinstance(code, KernelCode) else ()
    first: Any = linked and linked[0][0]
    return first if hasattr(first, "lto_ir") else None


@packable
@frozen
class Fact:
    """What is known of one parameter of a KernelCode, or of one fold of a NativeCode."""

    constant: bytes | None = None  # its bits; for a pointer, the bytes that it points to
    bounds: tuple[int, int] | None = None  # least and greatest value
    alignment: int = 0
    distinct: bool = False  # nothing writes its memory except through it
    read_only: bool = False
    apart: bool = False  # it is written, and no other array shares its memory


@packable
@frozen
class Shape:
    """What is known of the launch."""

    block: tuple[int, ...] | None = None
    grid: tuple[int | None, ...] = (None, None, None)
    counted: bool = False  # threads past the extents do not run
    narrow: bool = False  # every thread's index is below NARROW_LIMIT


if TYPE_CHECKING:
    import typing_extensions

    _Code = typing_extensions.TypeVar(
        "_Code", bound=KernelCode | NativeCode, default=KernelCode, covariant=True
    )
else:
    _Code = TypeVar("_Code", bound=KernelCode | NativeCode)


@packable
@frozen
class Job(Generic[_Code]):
    """All that a compile depends on. runtime/program/builds/job.c writes a native program's."""

    code: _Code
    facts: tuple[Fact, ...]
    shape: Shape
    target: str
    toolchain: str = ""  # a native program's key gets it later: see cache/native_keys.py
    tuning: str = ""  # see candidate.py
    link: tuple[LinkInput, ...] = ()  # a native program has named these at run time
    tables: tuple[tuple[Table, bytes], ...] = ()  # a native kernel's, each with its contents

    def key(self) -> str:
        import hashlib  # which a worker would load for nothing, on the clock of the first launch

        return hashlib.sha256(pack(self)).hexdigest()


AnyJob: TypeAlias = Job[KernelCode | NativeCode]


@packable
@frozen
class Geometry:
    """How a GPU's code has to be launched. A size of 0 is left to the launch. Code whose blocks may
    wait for each other must not differ from the launch, on whose sizes its residency is judged."""

    grid: tuple[int, ...] = (0, 0, 0)
    block: tuple[int, ...] = (0, 0, 0)
    extra_shared_bytes: int = 0  # of static arrays that lie in dynamic shared memory
    is_cooperative: bool = False  # it synchronizes its whole grid
    # Unless it is zeros, the code serves only a launch with this grid.
    only_for: tuple[int, ...] = (0, 0, 0)
    overlaps: bool = False  # it is to be launched as a programmatic dependent launch

    @staticmethod
    def of(shape: Shape, extra_shared_bytes: int = 0) -> "Geometry":
        """For code that keeps the launch's threads as they are."""
        grid = tuple(size or 0 for size in shape.grid)
        return Geometry(grid, shape.block or (0, 0, 0), extra_shared_bytes)


@packable
@frozen
class Compiled:
    binary: bytes  # a cubin, PTX for a GPU newer than the toolchain, or an object for this CPU
    ir: str
    ptx: str | None = None
    registers: int | None = None
    spill_bytes: int | None = None
    shared_bytes: int = 0  # with the geometry's extra ones
    geometry: Geometry = Geometry()
    brief: bool = False  # it has no loop
    seconds: float = 0.0
    has_loops: bool = True  # once it is optimized
    may_wait: bool = True  # a block may wait for another, so it matters how many run at once
    behaviour: Behaviour = UNKNOWN_BEHAVIOUR
    comparer: bytes = b""  # the cubin with which it is checked, if it needs that
    # For the stats alone. None is unknown.
    stages: tuple[tuple[str, float], ...] = ()  # names and seconds
    stack_bytes: int | None = None  # except on the CPU, where it sizes the threads' stacks
    calls: int | None = None
    occupancy: float | None = None
    provenance: bytes = b""  # see provenance.py

"""A kernel that arrives as CUDA source or LTO IR, of which NVIDIA's compilers make PTX.

Bundles and recordings hold these values. A field may be added with a default; none may be removed
or change its meaning.
"""

from dataclasses import dataclass

from .cuda_source import CudaSource
from .native import CType, NativeCode
from .packable import packable


@packable
@dataclass(frozen=True)
class CudaFeed:
    """How one number or pointer gets from a launch into a parameter, in an old recording."""

    parameter: int
    offset: int  # within the parameter
    wanted: str  # a NumPy type's name, or "pointer"
    given: str = ""  # the same, or "float" for Python's own. Empty for a null pointer
    source: int = 0  # the first of the job's parameters that hold it
    # For a pointer to a copy of a value: its size, and what fills it.
    copy_bytes: int = 0
    copy: "tuple[CudaFeed, ...]" = ()


@packable
@dataclass(frozen=True)
class DeviceVariable:
    """A `__device__` or `__constant__` variable that the host or a kernel may change."""

    name: str  # as in the source
    type: CType
    is_constant: bool  # it is in constant memory
    first_value: bytes  # without the zeros at its end


def variable_symbol(number: int) -> str:
    """What compiled code calls one of a kernel's `variables`."""
    return f"pj_variable_{number}_"


@packable
@dataclass(frozen=True)
class CudaKernel(NativeCode):
    """It has no bitcode, but one of `source` and `lto_ir`. Its `architecture` is the one that it
    was surveyed for."""

    source: CudaSource | None = None
    lto_ir: bytes = b""
    options: tuple[str, ...] = ()  # NVRTC's. LTO IR does not record those that it was built with
    expression: str = ""  # C++ for its address
    constants: tuple[str, ...] = ()  # the symbols of variables that are declared const
    statements: int = 0  # of source: in its unoptimized PTX, were every callee inlined
    feeds: tuple[CudaFeed, ...] = ()  # cache/recorded_feeds.py turns them into IR
    instances: tuple[str, ...] = ()  # the templates that its load named
    variables: tuple[DeviceVariable, ...] = ()  # all that its file has
    unit: str = ""  # a digest of that file. Kernels with the same one share their variables
    takes_copies: bool = False  # a job's call gives it a pointer to a copy of a value
    module: bytes = b""  # on the way to a worker: the answer to a CudaBuild, in place of the source

    @property
    def exports(self) -> tuple[str, ...]:
        """The symbols of its `__constant__` variables."""
        own = enumerate(self.variables)
        return tuple(variable_symbol(number) for number, each in own if each.is_constant)


@packable
@dataclass(frozen=True)
class CudaSurvey:
    """Asks a worker which kernels there are. The answer's `binary` is a packed CudaFindings."""

    name: str  # for messages
    source: CudaSource | None
    lto_ir: bytes
    instantiate: tuple[str, ...]
    target: str


@packable
@dataclass(frozen=True)
class CudaBuild(CudaSurvey):
    """Asks for their PTX instead. The answer's `binary` has it, compressed by zlib."""

    options: tuple[str, ...]  # as in a CudaKernel


@packable
@dataclass(frozen=True)
class CudaFindings:
    source: CudaSource | None  # without its host code
    kernels: tuple[CudaKernel, ...]  # without their source or LTO IR
    warnings: tuple[str, ...]
    variables: tuple[DeviceVariable, ...]
    options: tuple[str, ...] = ()  # that a CudaBuild needs besides the user's

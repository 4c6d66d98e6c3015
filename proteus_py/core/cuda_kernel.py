"""A kernel that arrives as CUDA source or LTO IR, and that NVIDIA's compilers specialize.

Bundles and recordings hold these values. A field may be added with a default; none may be removed
or change its meaning.
"""

from dataclasses import dataclass

from .cuda_source import CudaSource
from .native import NativeCode
from .packable import packable


@packable
@dataclass(frozen=True)
class CudaFeed:
    """How one number or pointer gets from a launch into a parameter of the kernel."""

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
class CudaKernel(NativeCode):
    """It has no bitcode, but one of `source` and `lto_ir`. Its `architecture` is the one that it
    was surveyed for."""

    source: CudaSource | None = None
    lto_ir: bytes = b""
    options: tuple[str, ...] = ()  # NVRTC's. LTO IR does not record those that it was built with
    expression: str = ""  # C++ for its address
    constants: tuple[str, ...] = ()  # the symbols of variables that are declared const
    statements: int = 0  # of source: in its unoptimized PTX, were every callee inlined
    feeds: tuple[CudaFeed, ...] = ()  # of the call that a job makes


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
class CudaFindings:
    source: CudaSource | None  # without its host code
    kernels: tuple[CudaKernel, ...]  # without their source or LTO IR
    warnings: tuple[str, ...]

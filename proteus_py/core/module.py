"""What runtime/program/modules asks a worker for, and what it gets: the text of a CppJitModule or
an LLVMIRJitModule, built into code that runs as it is and that can be specialized.

The C runtime writes and reads these fields by name.
"""

from dataclasses import dataclass

from .native import CType
from .packable import packable
from .snapshot import Snapshot

# Makes `proteus-cc --bundle` write a BuiltModule for the host, in place of a bundle.
HOST_MODULE_FLAG = "--host-module"

# What `proteus-cc --bundle` calls a source with no name, and says of one with no code to keep.
UNNAMED, NO_CODE = "<source>", "nothing here can be specialized"

# An instance of a host template is reached through a function of this name, which calls it.
CALLER = "proteus_call_instance"


@packable
@dataclass(frozen=True)
class ModuleText:
    """A program's texts come as bytes, since they need not be valid UTF-8."""

    target: str
    text: bytes
    is_ir: bool
    flags: tuple[bytes, ...]
    instance: bytes  # such as b"axpy<3, double>"; empty for the functions that the text defines
    types: tuple[bytes, ...]  # of an instance's call, as C++ spells them; the result's is first
    # The worker may have started before the program changed these.
    folder: bytes
    environment: tuple[bytes, ...]

    @property
    def name(self) -> str:
        return self.instance.decode(errors="replace") or "the module"


@packable
@dataclass(frozen=True)
class ModuleFunction:
    name: str
    types: tuple[CType, ...]  # the result's, and then each parameter's
    # The types are those of IR with no debug info, in which a struct may be several parameters.
    is_lowered: bool = False
    declaration: str = ""  # for messages
    # The rest is for a kernel.
    symbol: str = ""
    bundle: bytes = b""  # of its NativeCode alone, if it can be specialized
    is_cooperative: bool = False


@packable
@dataclass(frozen=True)
class ModuleInputs:
    """What a build depended on besides its ModuleText. A warm run checks all of it."""

    snapshot: Snapshot
    variables: tuple[tuple[str, bytes], ...] = ()  # one that is unset counts as empty
    # The name of each compiler that may be picked, and its size and time, if PATH has it.
    compilers: tuple[tuple[bytes, str], ...] = ()


@packable
@dataclass(frozen=True)
class BuiltModule:
    """The host's code is one object file. Its ENTRY is an array with the address of a function that
    runs the constructors, and then that of each of `functions`. Their stubs specialize them."""

    functions: tuple[ModuleFunction, ...]
    images: tuple[bytes, ...]  # one that has all functions, or one for each
    ir: str = ""  # on the way from proteus-cc
    imports: tuple[str, ...] = ()  # the symbols that the object leaves to the process
    libraries: tuple[bytes, ...] = ()  # in which those are looked for too
    # None if a file changed while it was being read. The runtime needs this field to be the last.
    inputs: ModuleInputs | None = None

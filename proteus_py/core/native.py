"""What the AOT step knows of one annotated C, C++ or CUDA function.

These values are stored in bundles and executables, and runtime/program reads their fields by name.
A field may be added with a default. None may change its meaning, and one that is removed goes in
`_RETIRED` of packing.py.
"""

from .fortran import Procedure
from .frozen import frozen
from .link_input import LinkInput
from .packable import packable
from .places import Place

# The driver supplies these functions when it loads a module.
DEVICE_SERVICES = ("vprintf", "__assertfail", "malloc", "free")


@packable
@frozen
class CType:
    """As much of a type as a caller from Python needs."""

    kind: str  # void, bool, int, uint, float, pointer, reference, struct, array or opaque
    size: int
    name: str = ""
    element: "CType | None" = None  # of a pointer, a reference or an array
    is_const: bool = False
    fields: "tuple[tuple[str, int, CType], ...]" = ()  # name, offset and type


@packable
@frozen
class NativeParameter:
    """A parameter as the source declares it."""

    name: str
    type: CType
    # How the ABI passes it. Each is an IR argument, the offset of the bytes that it carries, and
    # whether it points to them without being `byval`.
    pieces: tuple[tuple[int, int, bool], ...] = ()


@packable
@frozen
class Fold:
    """One value that each launch reads from its arguments.

    An argument here is one of the function in IR. For a kernel that is also what CUDA calls an
    argument; a host function's ABI may have split, added or dropped some. The bytes of a `byval`
    argument are those of the struct, not of a pointer to it.
    """

    name: str  # as users see it: "n", or "body.scale" for a capture
    type: CType  # of the value, or of one element
    argument: int
    offset: int = 0  # within the argument; if `indirect`, within what it points to
    indirect: bool = False
    whole: bool = False  # if `indirect`: the pointer may be replaced by one to a constant copy
    count: int = 1  # of elements
    count_argument: int = -1  # an integer argument that gives the count instead
    count_bytes: int = 0  # the size of that integer
    # The offset and size of each run of bytes in an element that hold no value. They read as zero,
    # or whatever the stack held would make new keys.
    padding: tuple[tuple[int, int], ...] = ()
    # Where the count is computed, it is the product of these. Each is an integer argument, its
    # size, what it is multiplied by, and what is then added. The first is `count_argument`.
    count_factors: tuple[tuple[int, int, int, int], ...] = ()
    # If it has one, the stub has read the value there, and passes it after the real arguments.
    place: Place | None = None
    # The argument and offset of each pointer that a kernel writes through. A launch in which one
    # of them shares an allocation with the folded memory is not specialized.
    writers: tuple[tuple[int, int], ...] = ()


@packable
@frozen
class MachineCode:
    """What the user's assembler made of one kernel."""

    architecture: int  # such as 90
    code: bytes  # compressed by zlib
    literals: bytes = b""  # the bank of constants that the assembler filled
    helpers: tuple[tuple[int, int], ...] = ()  # the start and size of each of its own subroutines


@packable
@frozen
class Reference:
    """How the user's kernel rounds, which its PTX leaves partly to the assembler."""

    may_fuse: bool = True  # ptxas's --fmad
    machine_code: tuple[MachineCode, ...] = ()  # none if the assembler had no choice, or never ran
    # Otherwise no other build of the kernel ever runs, so any choice will do if it is always made.
    is_binding: bool = True


@packable
@frozen
class Formula:
    """An integer that a kernel computes from its arguments and its launch."""

    operation: str  # an instruction or a special register of PTX, "number" or "parameter"
    operands: "tuple[Formula, ...]" = ()
    numbers: tuple[int, ...] = ()  # a number's value, or a parameter's number, offset and size


@packable
@frozen
class NativeCode:
    """One function with all that it calls. It holds no path, line or time, so that its digest
    changes only with what it computes."""

    name: str  # as in the source, with its namespace and template arguments
    symbol: str  # in the bitcode
    is_kernel: bool  # for a CUDA GPU; otherwise a host function
    bitcode: bytes
    parameters: tuple[NativeParameter, ...]
    result: CType
    argument_sizes: tuple[int, ...]
    folds: tuple[Fold, ...]
    imports: tuple[str, ...] = ()  # variables and functions that stay the program's own
    reads_block: bool = False
    reads_grid: tuple[bool, ...] = (False, False, False)
    architecture: str = ""  # the value of __CUDA_ARCH__ was this one's, such as "sm_90"
    fastmath: bool = False  # the user allowed changed roundings
    max_registers: int = 0  # ptxas's -maxrregcount, if it was given
    is_guessed: bool = False  # it has no annotation, and `proteus-cc --auto` chose its folds
    procedure: Procedure | None = None  # of Fortran, for a caller in Python
    # Symbols of the bitcode, and what the source calls them.
    names: tuple[tuple[str, str], ...] = ()
    externals: tuple[str, ...] = ()  # functions that it leaves for a link input to define
    link: tuple[LinkInput, ...] = ()
    directives: str = ""  # PTX for a kernel's attributes. They override those in the bitcode
    cache_options: tuple[str, ...] = ()  # ptxas's -dlcm and its kin, if they were given
    uses_floats: bool = False  # then a call is specialized only in the default floating-point modes
    # A kernel that the user's compiler built has that PTX, compressed by zlib, and no bitcode.
    ptx: bytes = b""
    reference: Reference = Reference()
    # Each request of a `shared_array` in the PTX: the variable, and its size in bytes.
    shared_sizes: tuple[tuple[str, Formula], ...] = ()
    # Without a `procedure`, its parameters are then only the numbers that a directive could name.
    is_fortran: bool = False


@packable
@frozen
class Declined:
    """A kernel that stays generic. Only `inspect` reads this."""

    name: str
    architecture: str
    reason: str


# The name of what is compiled from a NativeCode, which has the signature of the original.
ENTRY = "pj_entry"

# A kernel with imports has this array of pointers in constant memory, in the order of `imports`,
# which the runtime fills after loading. A host function's imports are undefined symbols.
IMPORT_TABLE = "pj_imports"

# A kernel that folds a GPU's memory sets the word that this variable points to, which the runtime
# fills in too, when it finds that memory changed.
STALE_FLAG = "pj_stale"

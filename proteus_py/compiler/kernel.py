"""The one form that every importer brings its code to. No later stage asks where it came from."""

from dataclasses import dataclass, field

from ..core.behaviour import Behaviour
from ..core.candidate import Tuning
from ..core.frozen import frozen
from ..core.job import Geometry, Shape
from ..core.native import NativeCode
from .code import Code
from .linking.links import Links
from .passes.fold_values import Known
from .passes.guarded_tables import Guarded


@frozen
class Declared:
    """What the source of a CUDA kernel, and the flags of its build, ask of the assembler."""

    directives: str = ""  # as in a NativeCode
    max_registers: int = 0  # -maxrregcount, which yields to the kernel's own directives
    cache_options: tuple[str, ...] = ()

    @staticmethod
    def of(code: NativeCode) -> "Declared":
        return Declared(code.directives, code.max_registers, code.cache_options)


@dataclass
class Kernel:
    """A kernel or a host function, with all that is known of one launch of it."""

    name: str  # for messages
    code: Code
    function: str  # the symbol in `code` whose arguments `known` refers to
    entry: str  # the symbol that is launched
    known: list[Known]
    shape: Shape
    geometry: Geometry  # a pass that remaps threads changes it
    tuning: Tuning
    fastmath: bool = False

    # The `link` step joins these to `code`. The launcher defines `entry` where `function` is the
    # code of one thread, and is already written for `shape`.
    parts: list[Code] = field(default_factory=list)
    launcher: str = ""

    imports: tuple[str, ...] = ()  # variables and functions that stay the program's own
    exports: tuple[str, ...] = ()  # variables that the host sets
    links: Links | None = None  # where to find the functions that no part defines
    declared: Declared = field(default_factory=Declared)
    line_info: bool = False
    has_tables: bool = False  # a folded table is read in a way that only more unrolling resolves
    guarded: list[Guarded] = field(default_factory=list)  # a GPU's memory that is to be folded
    # It stands in for the user's own machine code, and its launches can check its pointers.
    is_rival: bool = False
    behaviour: Behaviour = field(default_factory=Behaviour)

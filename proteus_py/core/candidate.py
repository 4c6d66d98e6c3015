"""The ways of building one job that `jit="auto"` measures against each other.

runtime/engine/candidate.c alone checks and spells their names, such as "registers=128+unswitch".
Here a name is only taken apart.
"""

from typing import Any

from .effort import HIGH
from .errors import CompileError
from .frozen import frozen

GENERIC, FOLDED = "generic", "folded"


@frozen
class Tuning:
    """Each field has the name of its word."""

    registers: int = 0  # the most for a thread
    blocks: int = 0  # how many must fit on one multiprocessor
    unroll: str = ""
    unswitch: bool = False  # copies a loop for each way that a condition from outside it can go
    usage: int = 0  # how freely the assembler spends registers, up to 10
    spill: str = ""  # where to, if not to local memory
    tables: bool = False  # the job has the memory that the kernel's Behaviour found worth folding
    noalias: bool = False  # each launch checks that its pointers are apart
    vectors: bool = False  # and that they are aligned; interleaved threads are neighbours
    warps: int = 0  # in a block
    width: int = 0  # of a block, along its lanes
    lanes: str = ""  # the axis along which a warp lies, if not x
    loop: int = 0  # a thread does the work of so many, one after another
    interleave: int = 0  # or together
    along: str = ""  # the axis along which those lie, if not x
    overlap: bool = False  # with the end of the kernel before it
    own_libm: bool = False  # no choice: the program's `sin` and its kin are not the system's
    # Nor are these: a setting has switched off one part of specializing.
    no_values: bool = False  # not even a table that the tuner finds is folded
    no_dims: bool = False  # the job's block still gives the launch bounds
    no_bounds: bool = False
    effort: str = HIGH

    @property
    def needs_grid(self) -> bool:
        """Whether its job has the grid of one launch, though its key may serve others too."""
        moves = self.warps or self.width or self.lanes or self.loop or self.interleave
        return bool(moves or self.noalias or self.vectors)


def read_tuning(text: str) -> Tuning:
    """Of a job. The empty text is the compiler's own choice."""
    fields: dict[str, Any] = {}
    for word in filter(None, text.split("+")):
        name, _, value = word.partition("=")
        fields[name] = int(value) if value.isdecimal() else value or True
    try:
        return Tuning(**fields)
    except TypeError:
        raise CompileError(f"this release knows no candidate `{text}`") from None


def split_name(name: str) -> tuple[str, str]:
    """What a candidate folds, and its job's tuning."""
    first, _, rest = name.partition("+")
    return (first, rest) if first.startswith((GENERIC, "fold")) else (FOLDED, name)

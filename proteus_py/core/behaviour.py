"""What the compiler finds out about a GPU kernel's threads and memory, for its launches and its
autotuner. runtime/program/builds/behaviour.c reads these values by their fields' names."""

import enum

from .frozen import frozen
from .packable import packable

MOST_THREADS = 1 << 30  # along one axis. What is said here holds for no larger launch
VARIABLE = -1  # in place of an argument's number; the offset is then the number of an import


class Hint(enum.IntFlag):
    """What the autotuner chooses candidates by, as in runtime/engine/autotuner/tuning_result.h."""

    MAY_RESIZE = 1  # its threads can run in blocks of another size
    MAY_RESHAPE = 2  # and of another shape, since not even warps have to stay whole
    MAY_LOOP = 4
    MAY_INTERLEAVE = 8
    MAY_OVERLAP = 16  # with the end of the kernel before it
    USES_Y = 32
    IS_TRANSPOSED = 64  # neighbours in memory are neighbours along y, and not along x
    HAS_ALIASES = 128  # it loads after a store that, for all the compiler knows, is to there
    HAS_RUNS = 256  # one thread touches neighbours in memory, which a vector could hold
    IS_NARROW = 512  # neighbouring threads do so, with elements of which several fit a vector
    HAS_TABLES = 1024


@packable
@frozen
class Footprint:
    """The bytes that a kernel may touch through one pointer."""

    argument: int
    offset: int  # of the pointer, within the argument
    low: int  # from where it points
    high: int  # just past the last byte
    is_written: bool
    alignment: int = 1  # that the code takes the pointer to have
    float_bytes: int = 0  # of the floats that atomic operations add up there, in no fixed order
    is_backward: bool = False  # it is seen to go down from its pointer, which may be an end


@packable
@frozen
class Table:
    """A few bytes that all threads read, and that the kernel does not write."""

    argument: int  # as in a Footprint
    offset: int
    start: int
    size: int
    holes: tuple[tuple[int, int], ...] = ()  # the start and size of each part that is left out
    unit: int = 1  # each access is aligned to so many bytes
    is_open: bool = False  # `size` is only a limit, and the table is the rest of its allocation


@packable
@frozen
class Behaviour:
    instructions: int = 0  # of one thread
    hints: int = 0
    # The code might expose a data race, so its results have to be compared with the generic ones.
    needs_check: bool = False
    obstacle: str = "has not been analysed"  # to running it on copies, as the end of "it ..."
    footprints: tuple[Footprint, ...] = ()
    needs_apart: bool = False  # it serves no launch in which a written footprint meets another
    tables: tuple[Table, ...] = ()  # that are worth folding; or if it is guarded, that it folds
    is_guarded: bool = False  # it checks folded memory, and has the variable STALE_FLAG


UNKNOWN_BEHAVIOUR = Behaviour()

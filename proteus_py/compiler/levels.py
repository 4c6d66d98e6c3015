"""What each effort asks of LLVM and of nvJitLink. None of it changes how anything rounds."""

from ..core.effort import HIGH, LOW, MEDIUM
from ..core.frozen import frozen


@frozen
class Level:
    passes: int  # as in -O
    codegen: int
    most_unrolled: int | None  # the size that a loop may grow to; None leaves it to the candidate
    inline_limit: int | None  # None is LLVM's own, and then all callees that fit are inlined too
    link_options: tuple[str, ...]


_SPLIT = "-split-compile=4"  # a fixed count, so that the machine does not show in the cubin

LEVELS = {
    HIGH: Level(3, 3, None, None, ()),
    MEDIUM: Level(2, 2, 60, 225, ("-Ofc=min", _SPLIT)),
    LOW: Level(1, 1, 0, 0, ("-Ofc=max", _SPLIT)),
}

"""The rule for which arguments are worth folding, when nobody has named them.

A constant gains something where it decides a branch or a count, divides, shifts, scales an index,
or feeds a costly function. One that is only added, multiplied as a float or stored costs a GPU the
same as a parameter does. `compiler/analysis` applies the rule to IR, and `ptx` to PTX.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

_T = TypeVar("_T")

# The operands that gain, by LLVM's names of the operations and in its order.
GAINING = {
    **dict.fromkeys(("br", "switch", "select"), slice(0, 1)),
    **dict.fromkeys(("sdiv", "udiv", "srem", "urem", "fdiv", "frem", "ashr", "lshr"), slice(1, 2)),
    **dict.fromkeys(("mul", "shl"), slice(0, 2)),
}
MOST_GUESSES = 64  # for one function of a native program. A closure of a few views has dozens


def with_sources(values: Iterable[_T], made_of: Callable[[_T], Iterable[_T]]) -> set[_T]:
    """The values, and all that they are computed from."""
    pending, reached = list(values), set[_T]()
    while pending:
        if (value := pending.pop()) not in reached:
            reached.add(value)
            pending += made_of(value)
    return reached

"""What kernels can call, as users see it. `intrinsics` has the meanings."""

from typing import Any, Literal, overload

from .stub import Vector, stub

thread_idx = Vector("thread_idx")
block_idx = Vector("block_idx")
block_dim = Vector("block_dim")
grid_dim = Vector("grid_dim")


@overload
def grid(ndim: Literal[1]) -> int: ...
@overload
def grid(ndim: Literal[2]) -> tuple[int, int]: ...
@overload
def grid(ndim: Literal[3]) -> tuple[int, int, int]: ...
@overload
def grid(ndim: int) -> Any: ...
@stub
def grid(ndim: int) -> Any:
    """This thread's position in the launch: an int, or a tuple (x, y) or (x, y, z)."""


@overload
def grid_size(ndim: Literal[1]) -> int: ...
@overload
def grid_size(ndim: Literal[2]) -> tuple[int, int]: ...
@overload
def grid_size(ndim: Literal[3]) -> tuple[int, int, int]: ...
@overload
def grid_size(ndim: int) -> Any: ...
@stub
def grid_size(ndim: int) -> Any:
    """How many threads run along each axis: grid times block, or the count of a `forall`."""


@stub
def shared_array(shape: Any, dtype: Any) -> Any:
    """An uninitialized array that the threads of a block share.

    The shape is made of literals, folded arguments and `block_dim`. A shape of None or 0 gives
    the launch's `shared_bytes` as a 1-d array.
    """


@stub
def local_array(shape: Any, dtype: Any) -> Any:
    """An uninitialized array of this thread's own. The shape is as for `shared_array`."""


@stub
def sync_threads() -> None:
    """Waits for every thread of the block that has not returned, and sees what they wrote."""


@stub
def sync_threads_count(predicate: Any) -> Any:
    """A barrier that returns the number of threads whose predicate holds."""


@stub
def sync_threads_and(predicate: Any) -> Any:
    """A barrier that returns whether the predicate holds in all threads."""


@stub
def sync_threads_or(predicate: Any) -> Any:
    """A barrier that returns whether the predicate holds in any thread."""


@stub
def thread_fence(scope: str = "device") -> None:
    """Orders this thread's memory accesses, as seen in its "block", "device" or "system"."""


@stub
def substitute(value: Any, replacements: Any) -> Any:
    """A copy of `value`, such as a function, with its placeholders replaced by a tuple's items."""


@stub
def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""


@stub
def rsqrt(x: Any) -> Any:
    """1 / sqrt(x). Under fast math, one approximate instruction of a GPU."""


@stub
def popcount(x: Any) -> Any:
    """The number of ones among the bits of an integer, in its own width."""


@stub
def leading_zeros(x: Any) -> Any:
    """The number of zero bits above the highest one; the width, for 0."""


@stub
def trailing_zeros(x: Any) -> Any:
    """The number of zero bits below the lowest one; the width, for 0."""


@stub
def bit_reverse(x: Any) -> Any:
    """An integer with its bits in the opposite order."""


@stub
def mul_hi(a: Any, b: Any) -> Any:
    """The high half of the full product of two integers."""

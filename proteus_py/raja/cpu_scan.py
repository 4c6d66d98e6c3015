"""The CPU's scan, which has the bits of combining the elements one after another.

Where the order cannot show, the array is cut into a run for each core. One kernel reduces the runs,
and a second scans each from the totals before it. Sums and products of floats stay on one core.
"""

from typing import Any

import numpy as np

import proteus_py as pj

from .libraries import cores_for, suits_kernels
from .planning import divide_up
from .policies import Policy

_SHORTEST_COMPILED, _SHORTEST_RUN = 1 << 12, 1 << 16


@pj.kernel
def reduce_runs(combine: Any, length: int, source: Any, totals: Any) -> None:
    run = source[pj.grid(1) * length :][:length]
    total = totals.dtype.type(run[0])
    for item in run[1:]:
        total = combine(total, totals.dtype.type(item))
    totals[pj.grid(1)] = total


@pj.kernel
def scan_runs(
    combine: Any, length: int, source: Any, starts: Any, is_exclusive: Any, out: Any
) -> None:
    """`starts` has what comes first, and then the total of each run. `source` may be `out`."""
    start = pj.grid(1) * length
    run, results, total = source[start:][:length], out[start:], starts[0]
    for earlier in starts[1 : pj.grid(1) + 1]:
        total = combine(total, earlier)
    for at, item in enumerate(run):
        following = combine(total, out.dtype.type(item))
        results[at] = following if is_exclusive is None else total
        total = following


def _is_same(a: Any, b: Any) -> bool:
    return bool((a.ctypes.data, a.strides, a.itemsize) == (b.ctypes.data, b.strides, b.itemsize))


def _by_numpy(combine: np.ufunc, source: Any, out: Any, initial: Any) -> None:
    if initial is not None:
        out[1:] = source[:-1]
        out[0], source = initial, out
    with np.errstate(all="ignore"):
        combine.accumulate(source, dtype=out.dtype, out=out)


def scan(policy: Policy, combine: np.ufunc, source: Any, out: Any, initial: Any) -> None:
    """Of NumPy arrays. It is exclusive if there is an `initial`."""
    if (
        len(out) < _SHORTEST_COMPILED
        or not suits_kernels(source, out)
        or (np.may_share_memory(source, out) and not _is_same(source, out))
    ):
        _by_numpy(combine, source, out, initial)
        return
    is_exclusive = None if initial is None else True
    if initial is None:
        out[:1] = source[:1]
        initial, source, out = out[0], source[1:], out[1:]
    rounds = out.dtype.kind == "f" and combine in (np.add, np.multiply)
    length = divide_up(len(out), 1 if rounds else cores_for(policy, len(out) // _SHORTEST_RUN))
    starts = np.full(divide_up(len(out), length), initial, out.dtype)
    if len(starts) > 1:
        reduce_runs.forall(len(starts) - 1)(combine, length, source, starts[1:])
    scan_runs.forall(len(starts))(combine, length, source, starts, is_exclusive, out)

"""A GPU's scan, for the operations that CuPy and PyTorch lack and for a machine with neither.

The array is cut into runs. One kernel reduces each run, and a second scans each, starting from
the totals of the runs before it.
"""

from typing import Any

import numpy as np

import proteus_py as pj

from . import scratch
from .libraries import dtype_of
from .planning import divide_up
from .policies import Policy

_WARPS, _MOST_RUNS, _ROWS = 4, 4096, 8  # a warp has a run, and loads several rows of it at once
_ROW_STARTS = tuple(range(0, 32 * _ROWS, 32))


def _scanned_in_warp(value: Any, combine: Any) -> Any:
    for distance in (1, 2, 4, 8, 16):
        lower = pj.warp.shuffle_up(value, distance)
        if pj.warp.lane() >= distance:
            value = combine(lower, value)
    return value


def _item(array: Any, at: int, stop: int, neutral: Any) -> Any:
    return neutral.dtype.type(array[at]) if at < stop else neutral


def _total(combine: Any, neutral: Any, array: Any, start: int, stop: int) -> Any:
    total = neutral
    for row in range(start + pj.warp.lane(), stop, 32 * _ROWS):
        for turn in range(_ROWS):
            total = combine(total, _item(array, row + 32 * turn, stop, neutral))
    return pj.warp.reduce(total, combine)


@pj.kernel
def scan_totals(combine: Any, neutral: Any, length: int, source: Any, totals: Any) -> None:
    run = pj.grid(1) // 32
    total = _total(combine, neutral, source, run * length, min((run + 1) * length, len(source)))
    if pj.warp.lane() == 0:
        totals[run] = total


@pj.kernel
def scan_runs(
    combine: Any, neutral: Any, length: int, source: Any, totals: Any, initial: Any, out: Any
) -> None:
    run = pj.grid(1) // 32
    stop = min((run + 1) * length, len(source))
    carry = _total(combine, neutral, totals, 0, run)
    if initial is not None:
        carry = combine(initial, carry)
    for start in range(run * length, stop, 32 * _ROWS):
        at = start + pj.warp.lane()
        rows: Any = ()
        for offset in _ROW_STARTS:
            rows += (_item(source, at + offset, stop, neutral),)
        for row in rows:
            result = through = combine(carry, _scanned_in_warp(row, combine))
            if initial is not None:
                before = pj.warp.shuffle_up(through, 1)
                result = before if pj.warp.lane() else carry
            if at < stop:
                out[at] = result
            carry, at = pj.warp.shuffle(through, 31), at + 32


def scan(policy: Policy, combine: Any, neutral: Any, source: Any, out: Any, initial: Any) -> None:
    """Exclusive if there is an `initial`. The operation must be commutative."""
    length = divide_up(out.shape[0], _MOST_RUNS * 32 * _ROWS) * 32 * _ROWS
    runs = divide_up(out.shape[0], length)
    gpu = pj.device_in(out)
    totals = (
        np.empty(runs, dtype_of(out))
        if gpu is None
        else scratch.borrow(gpu, _MOST_RUNS, dtype_of(out))
    )
    shape = 32 * runs, 32 * _WARPS, policy.stream
    scan_totals.forall(*shape)(combine, neutral, length, source, totals)
    scan_runs.forall(*shape)(combine, neutral, length, source, totals, initial, out)
    if isinstance(totals, pj.DeviceArray):
        scratch.give_back(totals)

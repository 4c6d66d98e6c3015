"""The CPU's sorts. NumPy sorts a part of the keys on each core, as it does without the GIL."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import proteus_py as pj

from .libraries import cores_for, suits_kernels
from .planning import divide_up
from .policies import Policy

_SHORTEST_PART = 1 << 17
_PIECE = 1 << 12  # of a merge, for one thread


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | ((b != b) & (a == a))


@pj.kernel
def merge_runs(length: int, keys: Any, order: Any, new_keys: Any, new_order: Any) -> None:
    """Merges each two runs of that length, which is a multiple of a piece. Of equal keys, those of
    the first run come first."""
    start = pj.grid(1) * _PIECE
    first = start - start % (2 * length)
    middle, end = min(first + length, len(keys)), min(first + 2 * length, len(keys))
    # Finds how far the pieces before this one have come in each run.
    a, most = max(first, start + middle - end), min(start, middle)
    while a < most:
        guess = (a + most) // 2
        if _precedes(keys[start + middle - guess - 1], keys[guess]):
            most = guess
        else:
            a = guess + 1
    b = start + middle - a
    for at in range(start, min(start + _PIECE, end)):
        is_less = _precedes(keys[min(b, end - 1)], keys[min(a, end - 1)])
        takes_second = int((a == middle) | ((b < end) & is_less))
        source = a + takes_second * (b - a)  # a branch would be mispredicted half of the time
        new_keys[at], new_order[at] = keys[source], order[source]
        a, b = a + 1 - takes_second, b + takes_second


def _halves(part: Any) -> tuple[Any, Any]:
    part.partition(middle := len(part) // 2)
    return part[:middle], part[middle:]


def _sort_keys(keys: Any, cores: int) -> None:
    with ThreadPoolExecutor(cores) as threads:
        parts = [keys]
        while len(parts) < cores:
            parts = [*itertools.chain.from_iterable(threads.map(_halves, parts))]
        list(threads.map(np.ndarray.sort, parts))


def _sorted_with_order(keys: Any, kind: Any, cores: int) -> tuple[Any, Any]:
    count = len(keys)
    length = divide_up(count, cores * _PIECE) * _PIECE
    now, spare = ((np.empty(count, keys.dtype), np.empty(count, np.intp)) for _ in range(2))

    def sort_run(start: int) -> None:
        run = slice(start, start + length)
        order = np.argsort(keys[run], kind=kind)
        now[0][run], now[1][run] = keys[run][order], order + start

    with ThreadPoolExecutor(cores) as threads:
        list(threads.map(sort_run, range(0, count, length)))
    while length < count:
        merge_runs.forall(divide_up(count, _PIECE))(length, *now, *spare)
        now, spare, length = spare, now, 2 * length
    return now


def sort(policy: Policy, is_stable: bool, keys: Any, values: Any = None) -> None:
    """Of NumPy arrays, in ascending order."""
    # Once the main thread has ended, an executor takes no work.
    may_split = suits_kernels(keys) and threading.main_thread().is_alive()
    cores = cores_for(policy, len(keys) // _SHORTEST_PART) if may_split else 1
    # Equal integers cannot be told apart. NumPy's stable sort is the faster only for short ones.
    is_stable &= values is not None or keys.dtype.kind == "f" or keys.itemsize <= 2
    kind: Any = "stable" if is_stable else None
    if values is None and (cores == 1 or (is_stable and keys.dtype.kind != "f")):
        keys.sort(kind=kind)
    elif values is None and not is_stable:
        _sort_keys(keys, cores)
    elif cores == 1:
        order = np.argsort(keys, kind=kind)
        keys[:], values[:] = keys[order], values[order]
    else:
        ascending, order = _sorted_with_order(keys, kind, cores)
        if values is not None:
            values[:] = values[order]
        keys[:] = ascending

"""A GPU's idioms on one core of the CPU, against the plain Numba loop or NumPy's function.

The figures are the least processor time of many short runs, which other work disturbs little.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

import proteus_py as pj
from proteus_py import raja

from .. import classics, idioms
from ..baselines import numba_loops
from ..measuring import check, print_table, temporary_cache

_ROUNDS = 25
_FUNCTIONS = (("exp", -10, 10), ("sin", -10, 10), ("tanh", -10, 10), ("log", 0, 10))
_Rival = Callable[..., object]


def _seconds(rival: _Rival, arguments: tuple[Any, ...]) -> float:
    rival(*arguments)  # brings the data into the cache
    start = time.thread_time()
    rival(*arguments)
    return time.thread_time() - start


def _row(title: str, peer: _Rival, ours: Mapping[str, _Rival], *arguments: Any) -> list[str]:
    """The output is the last argument."""
    out, rivals = arguments[-1], [peer, *ours.values()]
    peer(*arguments[:-1], expected := np.zeros_like(out))
    for name, rival in ours.items():
        out[...] = 0
        rival(*arguments)
        check(f"{title}, {name}", out, expected)
    rounds = [[_seconds(rival, arguments) for rival in rivals] for _ in range(_ROUNDS)]
    plain, *times = map(min, zip(*rounds, strict=True))
    return [title, f"{1e3 * plain:.3f}", *(f"{each / plain:.2f}" for each in (times[0], times[-1]))]


def _forms(kernel: pj.Kernel, grid: Any, block: Any = None) -> dict[str, _Rival]:
    """With no block, the grid is a count of threads."""
    fuses = kernel is classics.matmul
    forms = {"generic": pj.kernel(kernel.py_func, jit="off", fuse=fuses), "specialized": kernel}
    return {name: each[grid, block] if block else each.forall(grid) for name, each in forms.items()}


def _rows() -> Iterator[list[str]]:
    rng, n = np.random.default_rng(0), 1 << 18
    x, long, square = rng.random(n), rng.random(1 << 23), rng.random((1000, 1000))
    a, b = rng.random((2, 256, 256), np.float32)
    sums, blocks = numba_loops.sums, (n // idioms.BLOCK, idioms.BLOCK)
    yield _row("`warp.sum`", sums, _forms(idioms.warp_sums, *blocks), x, np.zeros(n // 32))
    yield _row("Tree reduction", sums, _forms(idioms.tree_sums, *blocks), x, np.zeros(blocks[0]))
    ours = _forms(classics.matmul, (16, 16), (16, 16))
    yield _row("Tiled matrix product", numba_loops.matmul, ours, a, b, 0 * a)
    ours = _forms(idioms.strided_axpy, 128, 256)
    yield _row("Grid-stride loop", numba_loops.axpy, ours, long, 0 * long)
    ours = _forms(idioms.neighbour_sums, square.shape)
    yield _row("`u[i, j]` by `grid(2)`", numba_loops.neighbour_sums, ours, square, 0 * square)
    bins, counts = rng.integers(0, 256, n, np.int32), np.zeros(256, np.int64)
    yield _row("Histogram by atomics", numba_loops.count, _forms(idioms.count, n), bins, counts)
    ours = {"raja": partial(raja.inclusive_scan, raja.parallel_exec)}
    yield _row("Scan", numba_loops.scan, ours, x, 0 * x)
    for name, low, high in _FUNCTIONS:
        for dtype in (np.float32, np.float64):
            ufunc, numbers = getattr(np, name), rng.uniform(low, high, n).astype(dtype)
            ours = {form: partial(run, ufunc) for form, run in _forms(idioms.apply, n).items()}
            yield _row(f"{dtype.__name__} `{name}`, by NumPy", ufunc, ours, numbers, 0 * numbers)


@temporary_cache()
def main() -> None:
    pj.configure(jit="always", cpu_threads=1)
    print_table([["One core", "Plain, ms", "Generic ÷ plain", "Specialized ÷ plain"], *_rows()])


if __name__ == "__main__":
    main()

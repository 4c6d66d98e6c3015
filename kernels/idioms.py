"""Ways of writing a kernel that suit a GPU, and that a CPU has to rearrange to run well."""

from typing import Any

import proteus_py as pj

BLOCK = 256


@pj.kernel
def warp_sums(x: pj.Array, sums: pj.Array) -> None:
    total = pj.warp.sum(x[pj.grid(1)])
    if pj.warp.lane() == 0:
        sums[pj.grid(1) // 32] = total


@pj.kernel
def tree_sums(x: pj.Array, sums: pj.Array) -> None:
    """In blocks of BLOCK threads."""
    partial, t = pj.shared_array(BLOCK, pj.f64), pj.thread_idx.x
    partial[t] = x[pj.grid(1)]
    pj.sync_threads()
    half = BLOCK // 2
    while half > 0:
        if t < half:
            partial[t] += partial[t + half]
        pj.sync_threads()
        half //= 2
    if t == 0:
        sums[pj.block_idx.x] = partial[0]


@pj.kernel
def strided_axpy(x: pj.Array, y: pj.Array) -> None:
    for i in range(pj.grid(1), len(x), pj.grid_size(1)):
        y[i] += 2 * x[i]


@pj.kernel
def neighbour_sums(u: pj.Array, out: pj.Array) -> None:
    """Neighbouring threads are a row apart."""
    i, j = pj.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]


@pj.kernel
def count(bins: pj.Array, counts: pj.Array) -> None:
    pj.atomic.add(counts, bins[pj.grid(1)], 1)


@pj.kernel
def apply(function: Any, x: pj.Array, out: pj.Array) -> None:
    out[pj.grid(1)] = function(x[pj.grid(1)])

"""Kernels that every GPU programmer has written. None names anything to fold."""

import math
from typing import Any

import numpy as np

import proteus_py as pj

TILE = 16
BLOCK = 256
BINS = 256


@pj.kernel(fuse=True)
def matmul(a: pj.Array, b: pj.Array, c: pj.Array) -> None:
    """c = a @ b, in blocks of TILE by TILE."""
    a_tile = pj.shared_array((TILE, TILE), pj.f32)
    b_tile = pj.shared_array((TILE, TILE), pj.f32)
    tx, ty = pj.thread_idx.x, pj.thread_idx.y
    column, row = pj.grid(2)
    rows, inner = a.shape
    columns = b.shape[1]
    total = 0.0
    for start in range(0, inner, TILE):
        a_tile[ty, tx] = a[row, start + tx] if row < rows and start + tx < inner else 0.0
        b_tile[ty, tx] = b[start + ty, column] if start + ty < inner and column < columns else 0.0
        pj.sync_threads()
        for k in range(TILE):
            total += a_tile[ty, k] * b_tile[k, tx]
        pj.sync_threads()
    if row < rows and column < columns:
        c[row, column] = total


@pj.kernel(fuse=True)
def reduction(x: pj.Array, sums: pj.Array) -> None:
    """Each block of BLOCK threads leaves its share of sum(x) in `sums`."""
    partial = pj.shared_array(BLOCK, pj.f32)
    t = pj.thread_idx.x
    total = 0.0
    for i in range(pj.grid(1), len(x), pj.grid_size(1)):
        total += x[i]
    partial[t] = total
    pj.sync_threads()
    half = BLOCK // 2
    while half > 0:
        if t < half:
            partial[t] += partial[t + half]
        pj.sync_threads()
        half //= 2
    if t == 0:
        sums[pj.block_idx.x] = partial[0]


@pj.kernel(fuse=True)
def histogram(x: pj.Array, counts: pj.Array) -> None:
    """Adds the counts of values from 0 to 1 to BINS bins, in blocks of BINS threads."""
    own = pj.shared_array(BINS, pj.i32)
    t = pj.thread_idx.x
    own[t] = 0
    pj.sync_threads()
    for i in range(pj.grid(1), len(x), pj.grid_size(1)):
        pj.atomic.add(own, min(max(int(x[i] * BINS), 0), BINS - 1), 1)
    pj.sync_threads()
    pj.atomic.add(counts, t, own[t])


@pj.kernel(fuse=True)
def nbody(softening: float, bodies: pj.Array, pull: pj.Array) -> None:
    """The acceleration of each body. A row of `bodies` is x, y, z and mass."""
    i = pj.grid(1)
    if i < len(bodies):
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        ax = ay = az = 0.0
        for j in range(len(bodies)):
            dx, dy, dz = bodies[j, 0] - x, bodies[j, 1] - y, bodies[j, 2] - z
            inverse = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
            strength = bodies[j, 3] * inverse * inverse * inverse
            ax += dx * strength
            ay += dy * strength
            az += dz * strength
        pull[i, 0], pull[i, 1], pull[i, 2] = ax, ay, az


@pj.kernel(fuse=True)
def stencil(rate: float, u: pj.Array, out: pj.Array) -> None:
    """One step of the heat equation on the interior of a 3-D grid."""
    x, y, z = pj.grid(3)
    depth, height, width = u.shape
    if 0 < x < width - 1 and 0 < y < height - 1 and 0 < z < depth - 1:
        around = u[z, y, x - 1] + u[z, y, x + 1] + u[z, y - 1, x] + u[z, y + 1, x]
        around += u[z - 1, y, x] + u[z + 1, y, x]
        out[z, y, x] = u[z, y, x] + rate * (around - 6 * u[z, y, x])


@pj.kernel(fuse=True)
def daxpy(a: float, x: pj.Array, y: pj.Array) -> None:
    i = pj.grid(1)
    y[i] = a * x[i] + y[i]


def stencil_reference(rate: float, u: Any) -> Any:
    """The result of `stencil` on an `out` of zeros, in float64."""
    u, out = u.astype(np.float64), np.zeros(u.shape)
    around = sum(np.roll(u, step, axis) for axis in range(3) for step in (-1, 1))
    out[1:-1, 1:-1, 1:-1] = (u + rate * (around - 6 * u))[1:-1, 1:-1, 1:-1]
    return out

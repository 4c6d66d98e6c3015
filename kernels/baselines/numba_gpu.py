"""The classics for numba-cuda, with the casts that keep them in float32 there."""

import math
from typing import Any

import numpy as np

if not hasattr(np, "row_stack"):
    vars(np)["row_stack"] = np.vstack  # numba-cuda 0.30 needs it, and NumPy 2.5 removed it

from numba import cuda, float32, int32

from ..classics import BINS, BLOCK, TILE

as_array = cuda.as_cuda_array


@cuda.jit
def matmul(a: Any, b: Any, c: Any) -> None:
    a_tile = cuda.shared.array((TILE, TILE), float32)
    b_tile = cuda.shared.array((TILE, TILE), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    rows, inner = a.shape
    columns = b.shape[1]
    total = zero = float32(0)
    for start in range(0, inner, TILE):
        a_tile[ty, tx] = a[row, start + tx] if row < rows and start + tx < inner else zero
        b_tile[ty, tx] = b[start + ty, column] if start + ty < inner and column < columns else zero
        cuda.syncthreads()
        for k in range(TILE):
            total += a_tile[ty, k] * b_tile[k, tx]
        cuda.syncthreads()
    if row < rows and column < columns:
        c[row, column] = total


@cuda.jit
def reduction(x: Any, sums: Any) -> None:
    partial = cuda.shared.array(BLOCK, float32)
    t = cuda.threadIdx.x
    total = float32(0)
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        total += x[i]
    partial[t] = total
    cuda.syncthreads()
    half = BLOCK // 2
    while half > 0:
        if t < half:
            partial[t] += partial[t + half]
        cuda.syncthreads()
        half //= 2
    if t == 0:
        sums[cuda.blockIdx.x] = partial[0]


@cuda.jit
def histogram(x: Any, counts: Any) -> None:
    own = cuda.shared.array(BINS, int32)
    t = cuda.threadIdx.x
    own[t] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        cuda.atomic.add(own, min(max(int32(x[i] * float32(BINS)), int32(0)), int32(BINS - 1)), 1)
    cuda.syncthreads()
    cuda.atomic.add(counts, t, own[t])


@cuda.jit
def nbody(softening: Any, bodies: Any, pull: Any) -> None:
    i = cuda.grid(1)
    if i < len(bodies):
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        ax = ay = az = float32(0)
        for j in range(len(bodies)):
            dx, dy, dz = bodies[j, 0] - x, bodies[j, 1] - y, bodies[j, 2] - z
            inverse = float32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
            strength = bodies[j, 3] * inverse * inverse * inverse
            ax += dx * strength
            ay += dy * strength
            az += dz * strength
        pull[i, 0], pull[i, 1], pull[i, 2] = ax, ay, az


@cuda.jit
def stencil(rate: Any, u: Any, out: Any) -> None:
    x, y, z = cuda.grid(3)
    depth, height, width = u.shape
    if 0 < x < width - 1 and 0 < y < height - 1 and 0 < z < depth - 1:
        around = u[z, y, x - 1] + u[z, y, x + 1] + u[z, y - 1, x] + u[z, y + 1, x]
        around += u[z - 1, y, x] + u[z + 1, y, x]
        out[z, y, x] = u[z, y, x] + rate * (around - float32(6) * u[z, y, x])

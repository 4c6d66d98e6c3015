"""Loops for Numba with parallel=True. They may fuse a multiply and an add, as ours may."""

from typing import Any

from numba import float32, njit, prange

_parallel = njit(parallel=True, fastmath={"contract"})


@_parallel
def daxpy(a: float, x: Any, y: Any) -> None:
    for i in prange(len(x)):
        y[i] = a * x[i] + y[i]


@_parallel
def filter2d(radius: int, weights: Any, image: Any, out: Any) -> None:
    height, width = image.shape
    for y in prange(height):
        for x in range(width):
            total = float32(0)
            for j in range(2 * radius + 1):
                row = min(max(y + j - radius, 0), height - 1)
                for i in range(2 * radius + 1):
                    weight = weights[j, i]
                    if weight != 0:
                        total += weight * image[row, min(max(x + i - radius, 0), width - 1)]
            out[y, x] = total


@_parallel
def stencil(rate: Any, u: Any, out: Any) -> None:
    depth, height, width = u.shape
    for z in prange(1, depth - 1):
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                around = u[z, y, x - 1] + u[z, y, x + 1] + u[z, y - 1, x] + u[z, y + 1, x]
                around += u[z - 1, y, x] + u[z + 1, y, x]
                out[z, y, x] = u[z, y, x] + rate * (around - float32(6) * u[z, y, x])


@njit
def add(a: float, b: float) -> float:
    return a + b

"""Plain Numba loops on one core, for the kernels of idioms.py and classics.py."""

from typing import Any

from numba import njit


@njit
def sums(x: Any, out: Any) -> None:
    size = len(x) // len(out)
    for group in range(len(out)):
        total = 0.0
        for t in range(size):
            total += x[group * size + t]
        out[group] = total


@njit(fastmath={"contract"})
def matmul(a: Any, b: Any, c: Any) -> None:
    """In the order of loops that vectorizes."""
    for i in range(a.shape[0]):
        c[i] = 0
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@njit
def axpy(x: Any, y: Any) -> None:
    for i in range(len(x)):
        y[i] += 2 * x[i]


@njit
def neighbour_sums(u: Any, out: Any) -> None:
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]


@njit
def count(bins: Any, counts: Any) -> None:
    for i in range(len(bins)):
        counts[bins[i]] += 1


@njit
def scan(x: Any, out: Any) -> None:
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        out[i] = total

"""Kernels for the tests of GPU libraries, streams and graphs."""

import numpy as np

import proteus_py as pj


@pj.kernel(specialize="a")
def axpy(a, x, out):
    i = pj.grid(1)
    if i < out.shape[0]:
        out[i] += a * x[i]


@pj.kernel
def copy2d(x, out):
    j, i = pj.grid(2)
    out[i, j] = x[i, j]


@pj.kernel
def fill_late(steps, value, out):
    """Takes tens of milliseconds, so that work which is not ordered after it sees the old data."""
    state = np.uint64(pj.grid(1) + 1)
    for _ in range(steps):
        state ^= state << np.uint64(13)
        state ^= state >> np.uint64(7)
        state ^= state << np.uint64(17)
    if state != 0:  # it never is 0, but the compiler cannot know
        out[pj.grid(1)] = value


LATE = 4_000_000

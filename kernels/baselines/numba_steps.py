"""The steps of time_steps.py and hydro.py for Numba, on one core."""

import math
import types
from typing import Any

import numpy as np
from numba import njit

from .. import hydro


@njit
def _axpy(scale: float, a: Any, b: Any) -> None:
    for i in range(len(b)):
        b[i] += scale * a[i]


@njit
def _scale(scale: float, a: Any, b: Any) -> None:
    for i in range(len(b)):
        b[i] = scale * a[i]


@njit
def _weigh(x: Any, v: Any, energy: Any) -> None:
    for i in range(len(x)):
        energy[i] = (x[i] * x[i] + v[i] * v[i]) / 2


@njit(fastmath={"reassoc"})
def _sum(a: Any) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i]
    return total


def chain(dt: float, x: Any, v: Any, force: Any, energy: Any) -> float:
    _axpy(dt, v, x)
    _scale(-1.0, x, force)
    _axpy(dt, force, v)
    _scale(1 - dt * dt, v, v)
    _weigh(x, v, energy)
    return _sum(energy)


@njit(fastmath={"reassoc"})
def _dot(a: Any, b: Any) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@njit
def _multiply(diagonal: float, p: Any, q: Any) -> None:
    for i in range(len(p) - 2):
        q[i + 1] = diagonal * p[i + 1] - p[i] - p[i + 2]


@njit
def _turn(beta: float, r: Any, p: Any) -> None:
    for i in range(len(p)):
        p[i] = r[i] + beta * p[i]


def conjugate_gradients(diagonal: float, residual: float, x: Any, r: Any, p: Any, q: Any) -> float:
    """Returns the new residual. The arrays' ends are 0, and stay so."""
    _multiply(diagonal, p, q)
    alpha = residual / _dot(p, q)
    _axpy(alpha, p, x)
    _axpy(-alpha, q, r)
    after = _dot(r, r)
    _turn(after / residual, r, p)
    return after


@njit
def _gather(field: Any, halo: Any, buffer: Any) -> None:
    for i in range(len(halo)):
        buffer[i] = field[halo[i]]


def pack(messages: Any) -> None:
    for field, halo, buffer in messages:
        _gather(field, halo, buffer)


def whole(step: Any) -> Any:
    """The same step as one compiled function, which calls each loop with no Python between."""
    return njit(step)

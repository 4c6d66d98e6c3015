"""The steps of time_steps.py and hydro.py for Numba, on one core."""

import math
from typing import Any

from numba import njit

from ..hydro import COURANT, GHOSTS
from ..sod import GAMMA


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


@njit
def _plus(a: Any, scale: float, b: Any) -> Any:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2], a[3] + scale * b[3]


@njit(error_model="numpy")
def _gas(cells: Any, axis: int, j: int, i: int) -> Any:
    mass = cells[0, j, i]
    u, v = cells[1 + axis, j, i] / mass, cells[2 - axis, j, i] / mass
    return mass, u, v, (GAMMA - 1) * (cells[3, j, i] - mass * (u * u + v * v) / 2)


@njit(error_model="numpy")
def _slope(before: float, own: float, after: float) -> float:
    a, b = own - before, after - own
    return 2 * a * b / (a + b) if a * b > 0 else 0.0


@njit(error_model="numpy")
def _at_face(a: Any, gas: Any, b: Any, side: float, rate: float) -> Any:
    mass, u, v, pressure = gas
    first, second = _slope(a[0], mass, b[0]), _slope(a[1], u, b[1])
    third, fourth = _slope(a[2], v, b[2]), _slope(a[3], pressure, b[3])
    change = (
        u * first + mass * second,
        u * second + fourth / mass,
        u * third,
        u * fourth + GAMMA * pressure * second,
    )
    return _plus(_plus(gas, side / 2, (first, second, third, fourth)), -rate / 2, change)


@njit(error_model="numpy")
def _hllc(left: Any, right: Any) -> Any:
    sounds = math.sqrt(GAMMA * left[3] / left[0]), math.sqrt(GAMMA * right[3] / right[0])
    slowest = min(left[1] - sounds[0], right[1] - sounds[1])
    fastest = max(left[1] + sounds[0], right[1] + sounds[1])
    a, b = left[0] * (slowest - left[1]), right[0] * (fastest - right[1])
    contact = (right[3] - left[3] + a * left[1] - b * right[1]) / (a - b)
    (mass, u, v, pressure), wave, swept = (
        (left, slowest, a) if contact >= 0 else (right, fastest, b)
    )
    cell = mass, mass * u, mass * v, pressure / (GAMMA - 1) + mass * (u * u + v * v) / 2
    energy = cell[3] / mass + (contact - u) * (contact + pressure / swept)
    star = _plus((0.0, 0.0, 0.0, 0.0), swept / (wave - contact), (1.0, contact, v, energy))
    flux = _plus((0.0, pressure, 0.0, pressure * u), u, cell)
    return _plus(flux, wave if slowest < 0 < fastest else 0.0, _plus(star, -1.0, cell))


@njit(error_model="numpy")
def _crossing(cells: Any, spacing: float) -> float:
    least = math.inf
    for j in range(GHOSTS, cells.shape[1] - GHOSTS):
        for i in range(GHOSTS, cells.shape[2] - GHOSTS):
            mass, u, v, pressure = _gas(cells, 0, j, i)
            least = min(least, spacing / (max(abs(u), abs(v)) + math.sqrt(GAMMA * pressure / mass)))
    return least


@njit
def _edges(cells: Any, axis: int) -> None:
    last = cells.shape[1 + axis] - 1
    for ghost, inside in ((0, 2), (1, 2), (last - 1, last - 2), (last, last - 2)):
        for field in range(4):
            for k in range(GHOSTS, cells.shape[2 - axis] - GHOSTS):
                if axis:
                    cells[field, k, ghost] = cells[field, k, inside]
                else:
                    cells[field, ghost, k] = cells[field, inside, k]


@njit(error_model="numpy")
def _faces(cells: Any, fluxes: Any, axis: int, rate: float) -> None:
    dj, di = 1 - axis, axis
    for j in range(GHOSTS, cells.shape[1] - GHOSTS + dj):
        for i in range(GHOSTS, cells.shape[2] - GHOSTS + di):
            a, b = _gas(cells, axis, j - 2 * dj, i - 2 * di), _gas(cells, axis, j - dj, i - di)
            c, d = _gas(cells, axis, j, i), _gas(cells, axis, j + dj, i + di)
            flux = _hllc(_at_face(a, b, c, 1.0, rate), _at_face(b, c, d, -1.0, rate))
            fluxes[0, j, i], fluxes[1 + axis, j, i], fluxes[2 - axis, j, i], fluxes[3, j, i] = flux


@njit
def _update(cells: Any, fluxes: Any, axis: int, rate: float) -> None:
    for field in range(4):
        for j in range(GHOSTS, cells.shape[1] - GHOSTS):
            own, inward = cells[field, j, GHOSTS:-GHOSTS], fluxes[field, j, GHOSTS:]
            outward = fluxes[field, j + 1 - axis, GHOSTS + axis :]
            for i in range(len(own)):
                own[i] += rate * (inward[i] - outward[i])


def hydrodynamics(number: int, spacing: float, cells: Any, fluxes: Any) -> None:
    rate = COURANT * _crossing(cells, spacing) / spacing
    for axis in (0, 1) if number % 2 else (1, 0):
        _edges(cells, axis)
        _faces(cells, fluxes, axis, rate)
        _update(cells, fluxes, axis, rate)

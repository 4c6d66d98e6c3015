"""Tracks particles around a ring of drifts, magnets, a cavity and apertures, read from a table.

The maps are the usual paraxial thin-lens ones, in x, px, y, py, the lag z and the momentum's
deviation δ. A particle that hits an aperture stays there.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np

import proteus_py as pj

from .case import Case, Launch, source_beside, spread, unwritten


class Kind(IntEnum):
    DRIFT = 0  # length
    BEND = 1  # angle, curvature
    QUADRUPOLE = 2  # strength
    SEXTUPOLE = 3  # strength
    MULTIPOLE = 4  # the normal and skew strengths of each order, from the highest to the dipole
    CAVITY = 5  # voltage, wave number
    APERTURE = 6  # the reciprocals of the squared half axes


@pj.kernel(
    specialize=["turns", "kinds", "first", "values", "before.shape", "after.shape"], fuse=True
)
def track(
    turns: int,
    kinds: pj.Array,
    first: pj.Array,  # of each element, in `values`
    values: pj.Array,
    before: pj.Array,
    after: pj.Array,
    survived: pj.Array,
) -> None:
    i = pj.grid(1)
    if i >= before.shape[1]:
        return
    x, px, y, py, z, delta = before[:, i]
    over_p, turn, is_lost = 1 / (1 + delta), 0, False
    while turn < turns:
        for element, kind in enumerate(kinds):
            at = first[element]
            match kind:
                case Kind.DRIFT:
                    length, slope_x, slope_y = values[at], px * over_p, py * over_p
                    x += length * slope_x
                    y += length * slope_y
                    z -= 0.5 * length * (slope_x * slope_x + slope_y * slope_y)
                case Kind.BEND:
                    px += values[at] * (delta - values[at + 1] * x)
                    z -= values[at] * x
                case Kind.QUADRUPOLE:
                    px -= values[at] * x
                    py += values[at] * y
                case Kind.SEXTUPOLE:
                    px -= 0.5 * values[at] * (x * x - y * y)
                    py += values[at] * x * y
                case Kind.MULTIPOLE:
                    real, imag = values[at], values[at + 1]
                    for n in range(at + 2, first[element + 1], 2):
                        real, imag = (
                            real * x - imag * y + values[n],
                            real * y + imag * x + values[n + 1],
                        )
                    px -= real
                    py += imag
                case Kind.CAVITY:
                    delta += values[at] * math.sin(values[at + 1] * z)
                    over_p = 1 / (1 + delta)
                case Kind.APERTURE:
                    if values[at] * x * x + values[at + 1] * y * y > 1:
                        is_lost = True
                        break
        if is_lost:
            break
        turn += 1
    after[:, i] = x, px, y, py, z, delta
    survived[i] = turn


Element = tuple[Kind, list[float]]


def ring(cells: int) -> list[Element]:
    """FODO cells with sextupoles, and with errors of field up to the decapole in each."""
    random, elements, angle = np.random.default_rng(1), [], math.pi / cells
    for _ in range(cells):
        for focus in (1, -1):
            elements += [
                (Kind.QUADRUPOLE, [focus * random.normal(0.22, 0.001)]),
                (Kind.DRIFT, [0.4]),
                (Kind.SEXTUPOLE, [focus * 0.03]),
                (Kind.DRIFT, [2.1]),
                (Kind.BEND, [angle, angle / 4]),
                (Kind.DRIFT, [2.5]),
            ]
        errors = random.normal(size=(5, 2)) * [[1], [0.1], [0.01], [1e-4], [1e-6]]
        elements.append((Kind.MULTIPOLE, list(errors.ravel())))
    return [*elements, (Kind.CAVITY, [2e-4, 1.5]), (Kind.APERTURE, [0.03**-2, 0.02**-2])]


def reference(turns: int, elements: list[Element], before: Any) -> dict[str, Any]:
    """With complex x + iy, and every magnet as a polynomial in it."""
    state, survived = before.copy(), np.zeros(before.shape[1])
    for turn in range(turns):
        x, px, y, py, z, delta = state[:, live := survived == turn]
        r, p = x + 1j * y, px + 1j * py
        for kind, own in elements:
            if kind == Kind.DRIFT:
                r, z = r + own[0] * p / (1 + delta), z - own[0] * abs(p / (1 + delta)) ** 2 / 2
            elif kind == Kind.BEND:
                p, z = p + own[0] * (delta - own[1] * r.real), z - own[0] * r.real
            elif kind == Kind.CAVITY:
                delta = delta + own[0] * np.sin(own[1] * z)
            elif kind == Kind.MULTIPOLE:
                p = p - np.polyval(np.array(own).view(complex), r).conj()
            elif kind != Kind.APERTURE:
                p = p - own[0] * (r if kind == Kind.QUADRUPOLE else r * r / 2).conj()
        state[:, live] = r.real, p.real, r.imag, p.imag, z, delta
        survived[live] += np.dot(elements[-1][1], [r.real**2, r.imag**2]) <= 1
    return {"after": state, "survived": survived}


def case(small: bool = False) -> Case:
    count, turns, cells = (200, 5, 4) if small else (1 << 20, 20, 8)
    elements = ring(cells)
    widths = np.array([[6e-3], [6e-4], [3e-3], [5e-4], [0.1], [1e-3]])
    before, sample = widths * np.random.default_rng(0).normal(size=(6, count)), spread(count, 1000)
    return Case(
        "Particle tracking",
        source_beside(__file__),
        (Launch.over(track, (count,), (256,)),),
        {
            "kinds": np.int32([kind for kind, _ in elements]),
            "first": np.cumsum([0, *(len(own) for _, own in elements)], dtype=np.int32),
            "values": np.concatenate([own for _, own in elements]),
            "before": before,
            "after": unwritten(6, count),
            "survived": np.zeros(count, "i4"),
            "turns": turns,
            "elements": len(elements),
            "count": count,
        },
        lambda: reference(turns, elements, before[sample]),
        sample,
        tolerance=1e-9,
        tables=("kinds", "first", "values"),
    )

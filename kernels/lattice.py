"""Writes a particle tracker of any size: one loop over a switch of many element types.

Each type is a thick magnet with a field of its own, which is integrated in slices of an exact drift
and a kick, between a rotation in and a rotation out. No two types share code.
"""

import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

SLICES, VALUES = 8, 4  # of an element: its length, its strength, its tilt and a wave number

_HEAD = """import math
import proteus_py as pj

def track(turns, in_use, kinds, values, before, after):
    i = pj.grid(1)
    x, px, y, py, z, delta = before[:, i]
    for turn in range(turns):
        for element, kind in enumerate(kinds):
            step, strength, tilt, wave = values[element]"""


def _field(kind: int) -> list[tuple[float, float]]:
    """The coefficients of a polynomial in x + iy, from the highest."""
    return np.random.default_rng(kind).uniform(-1, 1, (2 + kind % 2, 2)).round(6).tolist()


def _element(kind: int) -> Iterator[str]:
    (real, imag), *lower = _field(kind)
    yield f"if in_use[{kind}] and kind == {kind}:"
    yield "    c, s = math.cos(tilt), math.sin(tilt)"
    yield "    x, y = c * x + s * y, c * y - s * x"
    yield f"    for _ in range({SLICES}):"
    yield "        ahead = step / math.sqrt((1 + delta) * (1 + delta) - px * px - py * py)"
    yield "        x, y, z = x + ahead * px, y + ahead * py, z + step - ahead"
    yield f"        re, im = {real}, {imag}"
    for real, imag in lower:
        yield f"        re, im = re * x - im * y + {real}, re * y + im * x + {imag}"
    yield "        phase = strength * math.cos(wave * z) / (1 + delta)"
    yield "        px, py = px - phase * re, py + phase * im"
    yield "    x, y = c * x - s * y, c * y + s * x"
    yield "    continue"


def tracker(types: int, folder: Path) -> Any:
    """The function, not yet decorated. `in_use` says which types the lattice has."""
    body = [" " * 12 + line for kind in range(types) for line in _element(kind)]
    path = folder / f"track{types}.py"
    path.write_text("\n".join([_HEAD, *body, "    after[:, i] = x, px, y, py, z, delta", ""]))
    return runpy.run_path(str(path))["track"]


def inputs(types: int, used: int, elements: int, particles: int) -> tuple[Any, ...]:
    """`in_use`, `kinds`, `values` and `before`, for a lattice that has `used` of the types."""
    random = np.random.default_rng(0)
    kinds = np.resize(random.choice(types, used, replace=False), elements).astype(np.int32)
    values = random.uniform(0.5, 1, (elements, VALUES)) * [0.01, 1e-5, 0.1, 1]
    return np.isin(range(types), kinds), kinds, values, random.normal(0, 1e-3, (6, particles))


def reference(turns: int, kinds: Any, values: Any, before: Any) -> Any:
    """In NumPy, with complex x + iy."""
    x, px, y, py, z, delta = before
    r, p = x + 1j * y, px + 1j * py
    for kind, (step, strength, tilt, wave) in [*zip(kinds, values, strict=True)] * turns:
        field, r = [complex(*pair) for pair in _field(kind)], r * np.exp(-1j * tilt)
        for _ in range(SLICES):
            ahead = step / np.sqrt((1 + delta) ** 2 - abs(p) ** 2)
            r, z = r + ahead * p, z + step - ahead
            p = p - strength * np.cos(wave * z) / (1 + delta) * np.polyval(field, r).conj()
        r = r * np.exp(1j * tilt)
    return np.array([r.real, p.real, r.imag, p.imag, z, delta])

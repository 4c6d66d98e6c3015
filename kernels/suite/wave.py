"""The elastic wave operator, to fourth order, on a curvilinear grid that follows a terrain.

The divergence of the stress is taken in the grid's coordinates (p, q, r). Only r is bent, so the
metric has four entries: ∂p/∂x = ∂q/∂y, ∂r/∂x, ∂r/∂y and ∂r/∂z, each times the root of the Jacobian.
A second derivative along one axis uses the narrow stencil of Sjögreen and Petersson (2012).
"""

from typing import Any

import numpy as np

import proteus_py as pj

from .case import Case, Launch, source_beside

OFFSETS = (-2, -1, 0, 1, 2)
FIRST = (1 / 12, -2 / 3, 0.0, 2 / 3, -1 / 12)
# (c u')' is the sum of c[s] NARROW[s][t] (u[t] - u[0]).
NARROW = (
    (-1 / 8, 1 / 6, 0.0, 0.0, 0.0),
    (1 / 6, 1 / 2, 0.0, 1 / 6, 0.0),
    (-1 / 8, 1 / 2, 0.0, 1 / 2, -1 / 8),
    (0.0, 1 / 6, 0.0, 1 / 2, 1 / 6),
    (0.0, 0.0, 0.0, 1 / 6, -1 / 8),
)
Point = tuple[int, int, int]
Triple = tuple[float, float, float]


def shifted(at: Point, axis: int, by: int) -> Point:
    return at[0] + by * (axis == 2), at[1] + by * (axis == 1), at[2] + by * (axis == 0)


def slope(u: pj.Array, at: Point, axis: int, s: int, along: int) -> float:
    """What the derivative of u `along` one axis, `s` points away on `axis`, adds to the flux."""
    total = 0.0
    if along == axis:
        for t in OFFSETS:
            if NARROW[s + 2][t + 2] != 0:
                total += NARROW[s + 2][t + 2] * (u[shifted(at, axis, t)] - u[at])
    elif s != 0:
        there = shifted(at, axis, s)
        near = u[shifted(there, along, 1)] - u[shifted(there, along, -1)]
        far = u[shifted(there, along, 2)] - u[shifted(there, along, -2)]
        total = FIRST[s + 2] * (FIRST[3] * near + FIRST[4] * far)
    return total


def gradient(u: pj.Array, at: Point, axis: int, s: int, m: Any) -> Triple:
    p, q, r = slope(u, at, axis, s, 0), slope(u, at, axis, s, 1), slope(u, at, axis, s, 2)
    return m[0] * p + m[1] * r, m[0] * q + m[2] * r, m[3] * r


@pj.kernel(specialize=["keep", "u.shape", "medium.shape", "out.shape"], fuse=True)
def elastic(keep: float, u: pj.Array, medium: pj.Array, out: pj.Array) -> None:
    """out = keep * out + div stress. `medium` holds the metric, λ, μ and the Jacobian."""
    i, j, k = pj.grid(3)
    _, depth, height, width = u.shape
    if not (2 <= i < width - 2 and 2 <= j < height - 2 and 2 <= k < depth - 2):
        return
    at = k, j, i
    fx = fy = fz = 0.0
    for axis in (0, 1, 2):
        for s in OFFSETS:
            m0, m1, m2, m3, lame, shear = medium[:6, *shifted(at, axis, s)]
            m = m0, m1, m2, m3
            ux, uy, uz = gradient(u[0], at, axis, s, m)
            vx, vy, vz = gradient(u[1], at, axis, s, m)
            wx, wy, wz = gradient(u[2], at, axis, s, m)
            bulk = lame * (ux + vy + wz)
            xx, yy, zz = bulk + 2 * shear * ux, bulk + 2 * shear * vy, bulk + 2 * shear * wz
            xy, xz, yz = shear * (uy + vx), shear * (uz + wx), shear * (vz + wy)
            if axis == 0:
                fx, fy, fz = fx + m0 * xx, fy + m0 * xy, fz + m0 * xz
            elif axis == 1:
                fx, fy, fz = fx + m0 * xy, fy + m0 * yy, fz + m0 * yz
            else:
                fx += m1 * xx + m2 * xy + m3 * xz
                fy += m1 * xy + m2 * yy + m3 * yz
                fz += m1 * xz + m2 * yz + m3 * zz
    scale = 1 / medium[6, k, j, i]
    for n, force in enumerate((fx, fy, fz)):
        out[n, k, j, i] = keep * out[n, k, j, i] + scale * force


def reference(keep: float, u: Any, medium: Any, out: Any) -> Any:
    """From the tensor of coefficients in front of each pair of derivatives."""
    (m0, m1, m2, m3, lame, shear, jacobian), zero = medium, 0 * medium[0]
    metric = np.array([[m0, zero, zero], [zero, m0, zero], [m1, m2, m3]])

    def at(f: Any, axis: int, by: int) -> Any:
        return np.roll(f, -by, -1 - axis)

    def first(f: Any, a: int) -> Any:
        return (8 * (at(f, a, 1) - at(f, a, -1)) - at(f, a, 2) + at(f, a, -2)) / 12

    total = np.zeros_like(u)
    for a, b in np.ndindex(3, 3):
        outer = metric[a][:, None] * metric[b]
        c = lame * outer + shear * outer.swapaxes(0, 1)
        c[range(3), range(3)] += shear * outer.trace()
        if a != b:
            total += first((c * first(u, b)).sum(1), a)
        for d in (-1, 1) if a == b else ():
            far = at(c, a, d) - 0.75 * (c + at(c, a, 2 * d))
            near = at(c, a, 2 * d) + at(c, a, -d) + 3 * (c + at(c, a, d))
            total += (far * (at(u, a, 2 * d) - u) + near * (at(u, a, d) - u)).sum(1) / 6
    return (keep * out + total / jacobian)[:, 2:-2, 2:-2, 2:-2]


def case(small: bool = False) -> Case:
    shape, random = (9, 10, 37) if small else (132, 196, 256), np.random.default_rng(0)
    u, out = random.random((2, 3, *shape))
    medium = random.uniform(0.5, 1.5, (7, *shape))
    corner = np.s_[:, -12:, -12:]
    return Case(
        "Curvilinear wave stencil",
        source_beside(__file__),
        (Launch.over(elastic, shape[::-1], (32, 4, 2)),),
        {"keep": 0.5, "u": u, "medium": medium, "out": out}
        | dict(zip(("depth", "height", "width"), shape, strict=True)),
        lambda: {"out": reference(0.5, u[corner], medium[corner], out[corner])},
        np.s_[:, max(shape[0] - 10, 2) : -2, max(shape[1] - 10, 2) : -2, 2:-2],
    )

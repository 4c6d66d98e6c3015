"""Electron repulsion integrals (ab|cd) over contracted Cartesian Gaussians, up to d shells.

It is the method of McMurchie and Davidson (1978), a thread to each quartet of shells. A launch
does one class of angular momenta, whose tables give the powers of x, y and z in each product of
two functions. A pair of shells is stored as its primitive products.
"""

import itertools
import math
from typing import Any

import numpy as np

import proteus_py as pj

from .case import Case, Launch, source_beside, unwritten

SIDE, PAIRS = 3, 36  # the most powers of one coordinate in a shell; the most functions in a pair
TERMS, ORDERS = 2 * SIDE - 1, 4 * SIDE - 3  # of Hermite functions: in a pair, and in a quartet
SERIES_TERMS = 16
OVER_ODD = 1 / (2 * np.arange(ORDERS + SERIES_TERMS) + 1)


def boys(top: int, t: float, f: pj.Array) -> None:
    """Sets f[n] to the integral of u²ⁿ exp(-tu²) over [0, 1], each way where it is stable."""
    decay = math.exp(-t)
    if t < 1:
        total = 1.0
        for k in range(SERIES_TERMS, 0, -1):
            total = 1 + total * (2 * t * OVER_ODD[top + k])
        f[top] = decay * total * OVER_ODD[top]
        for n in range(top, 0, -1):
            f[n - 1] = (2 * t * f[n] + decay) * OVER_ODD[n - 1]
    else:
        over_root = pj.rsqrt(t)
        f[0] = math.sqrt(math.pi) / 2 * over_root * math.erf(t * over_root)
        for n in range(top):
            f[n + 1] = ((2 * n + 1) * f[n] - decay) * (0.5 * over_root * over_root)


def expand(la: int, lb: int, pair: pj.Array, e: pj.Array) -> None:
    """e[axis, i, j, t] is the share of Hermite function t in the product of powers i and j."""
    half = pair[1]
    for axis in range(3):
        own, from_a, from_b = e[axis], pair[6 + axis], pair[9 + axis]
        own[0, 0, 0] = 1
        for i in range(la + 1):
            for j in range(1 if i == 0 else 0, lb + 1):
                a, b, apart = (i, j - 1, from_b) if j > 0 else (i - 1, j, from_a)
                for t in range(i + j + 1):
                    share = half * own[a, b, t - 1] if t > 0 else apart * own[a, b, 0]
                    if 0 < t < i + j:
                        share += apart * own[a, b, t]
                    if t + 1 < i + j:
                        share += (t + 1) * own[a, b, t + 1]
                    own[i, j, t] = share


def coulomb(top: int, x: float, y: float, z: float, f: pj.Array, r: pj.Array) -> None:
    """r[t, u, v] is that derivative of the potential. Each order overwrites the one above it."""
    for order in range(top + 1):
        for t in range(order, -1, -1):
            for u in range(order - t, -1, -1):
                for v in range(order - t - u, -1, -1):
                    if v > 0:
                        value = z * r[t, u, v - 1]
                        r[t, u, v] = value + (v - 1) * r[t, u, v - 2] if v > 1 else value
                    elif u > 0:
                        value = y * r[t, u - 1, 0]
                        r[t, u, 0] = value + (u - 1) * r[t, u - 2, 0] if u > 1 else value
                    elif t > 0:
                        value = x * r[t - 1, 0, 0]
                        r[t, 0, 0] = value + (t - 1) * r[t - 2, 0, 0] if t > 1 else value
        r[0, 0, 0] = f[top - order]


def contract(e: pj.Array, powers: pj.Array, r: pj.Array, t0: int, u0: int, v0: int) -> float:
    ax, ay, az, bx, by, bz = powers
    total = 0.0
    for t in range(ax + bx + 1):
        for u in range(ay + by + 1):
            share = e[0, ax, bx, t] * e[1, ay, by, u]
            for v in range(az + bz + 1):
                total += share * e[2, az, bz, v] * r[t0 + t, u0 + u, v0 + v]
    return total


FOLDED = ["momenta", "bra_powers", "ket_powers", "bras.shape", "kets.shape", "out.shape"]


@pj.kernel(specialize=FOLDED, fuse=True)
def repulsion(
    momenta: pj.Array,
    bra_powers: pj.Array,
    ket_powers: pj.Array,
    bras: pj.Array,  # primitive; exponent p, 1 / 2p, weight, P, P - A, P - B; pair
    kets: pj.Array,
    out: pj.Array,
) -> None:
    ket, bra = pj.grid(2)
    if ket >= kets.shape[2] or bra >= bras.shape[2]:
        return
    la, lb, lc, ld = momenta
    top = la + lb + lc + ld
    of_bra = pj.local_array((3, SIDE, SIDE, TERMS), pj.f64)
    of_ket = pj.local_array((3, SIDE, SIDE, TERMS), pj.f64)
    f, r = pj.local_array(ORDERS, pj.f64), pj.local_array((ORDERS, ORDERS, ORDERS), pj.f64)
    half_done = pj.local_array((TERMS, TERMS, TERMS), pj.f64)
    sums = pj.local_array((PAIRS, PAIRS), pj.f64)
    for ab in range(len(bra_powers)):
        for cd in range(len(ket_powers)):
            sums[ab, cd] = 0
    for left in bras[:, :, bra]:
        expand(la, lb, left, of_bra)
        for right in kets[:, :, ket]:
            expand(lc, ld, right, of_ket)
            x, y, z = left[3] - right[3], left[4] - right[4], left[5] - right[5]
            over_root = pj.rsqrt(left[0] + right[0])
            reduced = left[0] * right[0] * over_root * over_root
            boys(top, reduced * (x * x + y * y + z * z), f)
            scale = left[2] * right[2] * over_root
            for n in range(top + 1):
                f[n] *= scale
                scale *= -2 * reduced
            coulomb(top, x, y, z, f, r)
            for cd in range(len(ket_powers)):
                for t in range(la + lb + 1):
                    for u in range(la + lb - t + 1):
                        for v in range(la + lb - t - u + 1):
                            half_done[t, u, v] = contract(of_ket, ket_powers[cd], r, t, u, v)
                for ab in range(len(bra_powers)):
                    sums[ab, cd] += contract(of_bra, bra_powers[ab], half_done, 0, 0, 0)
    for ab in range(len(bra_powers)):
        for cd in range(len(ket_powers)):
            out[ab, cd, bra, ket] = sums[ab, cd]


def powers(la: int, lb: int) -> Any:
    shells = [[p for p in np.ndindex(3, 3, 3) if sum(p) == total][::-1] for total in (la, lb)]
    return np.int32([a + b for a, b in itertools.product(*shells)])


def _shells(random: Any, count: int, primitives: int) -> Any:
    """Exponents, coefficients and centres, by shell of the pair, primitive and pair."""
    sizes = 2, primitives, count
    exponents = random.uniform(0.8, 1.2, sizes) * 0.2 * 3.0 ** np.arange(primitives)[:, None]
    centres = random.uniform(-2, 2, (3, count)) + random.uniform(-0.7, 0.7, (2, 3, count))
    return exponents, random.uniform(0.2, 1, sizes), centres


def _products(shells: Any, mirror: int = 1, momentum: int = 0) -> Any:
    """The Hermite functions of a ket alternate in sign. Mirroring the pair about its centre does
    that, up to the parity of its angular momentum, which goes into the weight."""
    (alphas, betas), (firsts, seconds), (a, b) = shells
    rows = []
    for i, j in np.ndindex(len(alphas), len(betas)):
        p = alphas[i] + betas[j]
        centre = (alphas[i] * a + betas[j] * b) / p
        overlap = np.exp(-alphas[i] * betas[j] / p * ((a - b) ** 2).sum(0))
        weight = 2**0.5 * np.pi**1.25 * firsts[i] * seconds[j] * overlap / p
        arms = mirror * (centre - a), mirror * (centre - b)
        rows.append([p, 0.5 / p, mirror**momentum * weight, *centre, *arms[0], *arms[1]])
    return np.array(rows)


def reference(momenta: Any, bra: Any, ket: Any) -> Any:
    """For one quartet, by quadrature. 1 / r is an integral of Gaussians, and each of those makes
    the two electrons' coordinates jointly normal."""
    exponents, coefficients, centres = (np.concatenate(both) for both in zip(bra, ket, strict=True))
    own = np.array(list(itertools.product(*exponents))).T[:, :, None]  # shell, primitives, node
    weight = np.prod(list(itertools.product(*coefficients)), 1)[:, None]
    nodes, node_weights = np.polynomial.legendre.leggauss(40)
    t, p, q = (nodes + 1) / 2, own[0] + own[1], own[2] + own[3]
    u2 = p * q / (p + q) * t**2 / (1 - t**2)
    weight = weight * node_weights / np.pi**0.5 * np.sqrt(u2) / (t * (1 - t**2))
    form = np.moveaxis([[p + u2, -u2], [-u2, q + u2]], (0, 1), (2, 3))
    covariance = np.linalg.inv(2 * form)
    normal, normal_weights = np.polynomial.hermite_e.hermegauss(5)
    noise = np.linalg.cholesky(covariance) @ np.reshape(np.meshgrid(normal, normal), (2, -1))
    chances = np.outer(normal_weights, normal_weights).ravel() / (2 * np.pi)
    bra_powers, ket_powers = powers(*momenta[:2]), powers(*momenta[2:])
    product = weight * (np.pi**2 / np.linalg.det(form)) ** 1.5
    for axis, places in enumerate(centres.T):
        pulls = (own * places[:, None, None]).reshape(2, 2, -1, 1, 1).sum(1).transpose(1, 2, 0, 3)
        mean = 2 * covariance @ pulls
        lowest = (own * places[:, None, None] ** 2).sum(0) - (pulls * mean).sum((2, 3))
        a, b, c, d = ((mean + noise)[:, :, n // 2] - places[n] for n in range(4))
        left = np.array([a ** row[axis] * b ** row[3 + axis] for row in bra_powers])
        right = np.array([c ** row[axis] * d ** row[3 + axis] for row in ket_powers])
        product = product * np.exp(-lowest) * np.einsum("ipnx,jpnx->ijpn", left * chances, right)
    return product.sum((2, 3))


def case(small: bool = False, momenta: tuple[int, ...] = (1, 1, 1, 0)) -> Case:
    count, primitives, random = 10 if small else 512, 3, np.random.default_rng(0)
    bra, ket = _shells(random, count, primitives), _shells(random, count, primitives)
    bra_powers, ket_powers = powers(*momenta[:2]), powers(*momenta[2:])
    picked = [0, count // 3, count // 2, count - 1], [count - 1, 5, count // 2, 0]

    def expected() -> dict[str, Any]:
        quartets = [
            reference(momenta, [part[..., i] for part in bra], [part[..., j] for part in ket])
            for i, j in zip(*picked, strict=True)
        ]
        return {"out": np.stack(quartets, -1)}

    return Case(
        "Gaussian integrals",
        source_beside(__file__),
        (Launch.over(repulsion, (count, count), (32, 4)),),
        {
            "momenta": np.int32(momenta),
            "bra_powers": bra_powers,
            "ket_powers": ket_powers,
            "bras": _products(bra),
            "kets": _products(ket, -1, sum(momenta[2:])),
            "out": unwritten(len(bra_powers), len(ket_powers), count, count),
            "bra_functions": len(bra_powers),
            "ket_functions": len(ket_powers),
            "bra_primitives": primitives**2,
            "ket_primitives": primitives**2,
            "bra_count": count,
            "ket_count": count,
        },
        expected,
        (..., *map(np.array, picked)),
        tolerance=1e-9,
        tables=("momenta", "bra_powers", "ket_powers"),
        sizes=("momenta", "bra_powers", "ket_powers", "bra_functions", "ket_functions"),
    )

"""Looks up Doppler-broadened neutron cross sections by the windowed multipole method.

A nuclide's range of √E is cut into windows. In each, a cross section is a polynomial, plus a
Faddeeva function for each pole of that window. The nuclear data here are random.
"""

import math
from typing import Any

import numpy as np

import proteus_py as pj

from .case import Case, Launch, source_beside, spread, unwritten

OVER_ROOT_PI = 1 / math.sqrt(math.pi)
FAR = 64  # |z|² beyond which a three-point Gauss-Hermite rule is good to 1e-5
WAVES = 4  # s, p, d and f
SHAPES = ("fits.shape", "bounds.shape", "poles.shape", "sigma.shape")


def reciprocal(z: complex) -> complex:
    scale = 1 / (z.real * z.real + z.imag * z.imag)
    return complex(z.real * scale, -z.imag * scale)


def faddeeva(z: complex, width: float, series: pj.Array) -> complex:
    """w(z) above the real axis. Near the origin it is Weideman's rational series (1994)."""
    if z.real * z.real + z.imag * z.imag > FAR:
        square = z * z
        above = complex(square.real - 1, square.imag)
        ratio = above * reciprocal(z * complex(square.real - 1.5, square.imag))
        return complex(-OVER_ROOT_PI * ratio.imag, OVER_ROOT_PI * ratio.real)
    below = reciprocal(complex(width + z.imag, -z.real))
    mapped, total = complex(width - z.imag, z.real) * below, 0j
    for term in series:
        total *= mapped
        total = complex(total.real + term, total.imag)
    total *= below
    return complex(total.real + OVER_ROOT_PI, total.imag) * below


def phase_factor(wave: int, rho: float) -> complex:
    """exp(-2iφ), for the phase shift φ of a hard sphere."""
    shift = rho
    if wave == 1:
        shift -= math.atan(rho)
    elif wave == 2:
        shift -= math.atan(3 * rho / (3 - rho * rho))
    elif wave == 3:
        shift -= math.atan(rho * (15 - rho * rho) / (15 - 6 * rho * rho))
    return complex(math.cos(2 * shift), -math.sin(2 * shift))


@pj.kernel(
    specialize=["doppler", "width", "series", *SHAPES],
    fuse=True,
)
def lookup(
    doppler: float,
    width: float,
    series: pj.Array,
    energies: pj.Array,
    materials: pj.Array,
    first_member: pj.Array,  # of each material, in `members` and `densities`
    members: pj.Array,
    densities: pj.Array,
    radii: pj.Array,
    fits: pj.Array,  # nuclide, window, power of √E, reaction
    bounds: pj.Array,  # nuclide, window: its first pole
    poles: pj.Array,  # the place, and the total, absorption and fission residues
    waves: pj.Array,
    sigma: pj.Array,
) -> None:
    i = pj.grid(1)
    if i >= sigma.shape[1]:
        return
    _, windows, powers, _ = fits.shape
    energy, material = energies[i], materials[i]
    root, over_energy = math.sqrt(energy), 1 / energy
    window = min(int(root * windows), windows - 1)
    factors = pj.local_array(WAVES, pj.c128)
    all_total = all_absorption = all_fission = 0.0
    for member in range(first_member[material], first_member[material + 1]):
        nuclide = members[member]
        for wave in range(WAVES):
            factors[wave] = phase_factor(wave, radii[nuclide] * root)
        total = absorption = fission = 0.0
        for power in range(powers):
            fit = fits[nuclide, window, power]
            total = total * root + fit[0]
            absorption = absorption * root + fit[1]
            fission = fission * root + fit[2]
        for p in range(bounds[nuclide, window], bounds[nuclide, window + 1]):
            place, of_total, of_absorption, of_fission = poles[p]
            z = complex((root - place.real) * doppler, -place.imag * doppler)
            w = faddeeva(z, width, series)
            total += (of_total * factors[waves[p]] * w).real
            absorption += (of_absorption * w).real
            fission += (of_fission * w).real
        weight = densities[member] * over_energy
        all_total += weight * total
        all_absorption += weight * absorption
        all_fission += weight * fission
    sigma[0, i], sigma[1, i], sigma[2, i] = all_total, all_absorption, all_fission


def weideman(terms: int) -> tuple[float, Any]:
    """The width, and twice the Fourier coefficients of (width² + t²) exp(-t²), highest first."""
    width = math.sqrt(terms / math.sqrt(2))
    angles = np.pi * (np.arange(8 * terms) + 0.5) / (8 * terms)
    t = width * np.tan(angles / 2)
    cosines = np.cos(np.arange(terms, 0, -1)[:, None] * angles)
    return width, 2 * (cosines * (width**2 + t**2) * np.exp(-(t**2))).mean(1)


def _by_quadrature(z: Any, h: float = 0.5) -> Any:
    """w(z) by the midpoint rule, with the residue of the integrand's pole."""
    t = h * (np.arange(-14, 14) + 0.5)
    w = 1j * h / np.pi * (np.exp(-(t**2)) / (z[:, None] - t)).sum(1)
    near = z.imag < np.pi / h
    w[near] += 2 * np.exp(-(z[near] ** 2)) / (1 + np.exp(-2j * np.pi * z[near] / h))
    return w


def reference(data: Any, i: int) -> Any:
    energy, material = data["energies"][i], data["materials"][i]
    root, own = np.sqrt(energy), slice(*data["first_member"][material : material + 2])
    window, sigma = int(root * data["windows"]), np.zeros(3)
    for nuclide, density in zip(data["members"][own], data["densities"][own], strict=True):
        s = -1j * data["radii"][nuclide] * root
        hankel = np.exp(-s) * np.array([1, s + 1, s**2 + 3 * s + 3, s**3 + 6 * s**2 + 15 * s + 15])
        near = slice(*data["bounds"][nuclide, window : window + 2])
        residues = data["poles"][near, 1:].copy()
        residues[:, 0] *= (hankel.conj() / hankel)[data["waves"][near]]
        w = _by_quadrature((root - data["poles"][near, 0]) * data["doppler"])
        sigma += density * (np.polyval(data["fits"][nuclide, window], root) + (w @ residues).real)
    return sigma / energy


def case(small: bool = False) -> Case:
    count, nuclides, windows = (200, 12, 10) if small else (1 << 18, 355, 100)
    random = np.random.default_rng(0)
    sizes = [9, 3, 1] if small else [120, 5, 4, 4, 27, 21, 21, 21, 21, 21, 9, 9]
    in_window = random.integers(4, 17, nuclides * windows)
    first = np.r_[0, in_window.cumsum()].astype(np.int32)
    poles = random.random((first[-1], 4, 2)).view(complex)[..., 0]
    home = np.repeat(np.arange(nuclides * windows) % windows, in_window)
    poles[:, 0] = (home + poles[:, 0].real - 0.02j * (0.1 + poles[:, 0].imag)) / windows
    width, series = weideman(16)
    data = {
        "doppler": 60.0 * windows,
        "width": width,
        "series": series,
        "energies": random.uniform(0.01, 1, count),
        "materials": np.sort(random.integers(len(sizes), size=count, dtype=np.int32)),
        "first_member": np.r_[0, np.cumsum(sizes)].astype(np.int32),
        "members": np.concatenate([random.permutation(nuclides)[:n] for n in sizes], dtype="i4"),
        "densities": random.random(sum(sizes)),
        "radii": random.uniform(0.2, 1.2, nuclides),
        "fits": 0.1 * random.random((nuclides, windows, 4, 3)),
        "bounds": first[windows * np.arange(nuclides)[:, None] + np.arange(windows + 1)],
        "poles": poles,
        "waves": random.integers(WAVES, size=len(poles), dtype=np.int32),
        "sigma": unwritten(3, count),
        "terms": len(series),
        "windows": windows,
        "powers": 4,
        "count": count,
    }
    sample = spread(count, 60)
    return Case(
        "Multipole lookup",
        source_beside(__file__),
        (Launch.over(lookup, (count,), (256,)),),
        data,
        lambda: {"sigma": np.transpose([reference(data, i) for i in sample[1]])},
        sample,
        tolerance=2e-6,
        tables=("series",),
    )

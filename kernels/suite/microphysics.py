"""Single-moment cloud microphysics with five kinds of water, a thread to each column of air.

Rain and snow fall by upwind differences. Then, at each level, cloud turns to rain and ice to snow,
rain evaporates, cloud freezes, ice and snow melt, and vapour adjusts to saturation. The rates are
power laws of Kessler's kind. Level 0 is at the ground.
"""

import math
from typing import Any

import numpy as np

import proteus_py as pj

from .case import Case, Launch, source_beside, spread, unwritten

MOST_LEVELS = 96
FREEZING = 273.15
CONDENSING, FUSING = 2490.0, 332.0  # latent heats, over the heat capacity of air


def saturation(t: float, pressure: float, a: float, b: float) -> float:
    """The mixing ratio, by Tetens's formula."""
    return 380 / pressure * math.exp(a * (t - FREEZING) / (t - b))


def fall(q: Any, density: Any, depth: Any, levels: int, reach: float, power: float) -> float:
    """Lets `q` fall at a speed that is a power of its mass, and returns what lands."""
    arriving = 0.0
    for k in range(levels - 1, -1, -1):
        rho, dz = density[k], depth[k]
        distance = reach * (rho * q[k]) ** power * math.sqrt(1.2 / rho)
        leaving, air = q[k] * min(distance / dz, 1), rho * dz
        q[k] += arriving / air - leaving
        arriving = leaving * air
    return arriving


@pj.kernel(specialize=["dt", "steps", "air.shape", "before.shape", "after.shape"], fuse=True)
def microphysics(
    dt: np.float32, steps: int, air: pj.Array, before: pj.Array, after: pj.Array, ground: pj.Array
) -> None:
    i = pj.grid(1)
    _, levels, columns = air.shape
    if i >= columns:
        return
    pressure, density, depth = air[0, :, i], air[1, :, i], air[2, :, i]
    state = pj.local_array((6, MOST_LEVELS), pj.f32)
    temperature, vapour, cloud, ice, rain, snow = state
    for k in range(levels):
        for field in range(6):
            state[field, k] = before[field, k, i]
    landed = 0.0
    for _ in range(steps):
        landed += fall(rain, density, depth, levels, 14.2 * dt, 0.1364)
        landed += fall(snow, density, depth, levels, 2.2 * dt, 0.0875)
        for k in range(levels):
            t, qv, qc, qi, qr, qs = temperature[k], vapour[k], cloud[k], ice[k], rain[k], snow[k]
            p, rho = pressure[k], density[k]
            cold = max(FREEZING - t, 0)
            to_rain = min(dt * (1e-3 * max(qc - 5e-4, 0) + 2.2 * qc * qr**0.875), qc)
            qc, qr = qc - to_rain, qr + to_rain
            over_water = saturation(t, p, 17.27, 35.86)
            if qv < over_water:
                ventilation = (1.6 + 30.4 * (rho * qr) ** 0.2046) * (rho * qr) ** 0.525
                rate = ventilation / (rho * (2.03e4 + 9.58e6 / (p * over_water)))
                dried = min(dt * rate * (1 - qv / over_water), qr)
                t, qv, qr = t - CONDENSING * dried, qv + dried, qr - dried
            if cold > 0:
                frozen = qc * min(dt * 1e-6 * (math.exp(0.33 * cold) - 1), 1)
                sticking = math.exp(-0.025 * cold) * min(cold, 1)
                to_snow = qi * min(dt * sticking * (1e-3 + 0.9 * qs**0.8125), 1)
                t, qc = t + FUSING * frozen, qc - frozen
                qi, qs = qi + frozen - to_snow, qs + to_snow
                over_ice = saturation(t, p, 21.87, 7.66)
                growth = min(dt * 0.4 * math.sqrt(rho * qi) * min(cold, 1), 0.5)
                deposited = max(growth * (qv - over_ice), -qi)
                t, qv, qi = t + (CONDENSING + FUSING) * deposited, qv - deposited, qi + deposited
            else:
                share = min(dt * 5e-3 * max(t - FREEZING, 0), 1)
                from_ice, from_snow = share * qi, share * qs
                t, qc, qr = t - FUSING * (from_ice + from_snow), qc + from_ice, qr + from_snow
                qi, qs = qi - from_ice, qs - from_snow
            over_water = saturation(t, p, 17.27, 35.86)
            slope = over_water * 4098 / (t - 35.86) ** 2
            condensed = max((qv - over_water) / (1 + CONDENSING * slope), -qc)
            temperature[k], vapour[k] = t + CONDENSING * condensed, qv - condensed
            cloud[k], ice[k], rain[k], snow[k] = qc + condensed, qi, qr, qs
    for k in range(levels):
        for field in range(6):
            after[field, k, i] = state[field, k]
    ground[i] = landed


def _saturated(t: Any, p: Any, a: float = 17.27, b: float = 35.86) -> Any:
    return 380 / p * np.exp(a * (t - FREEZING) / (t - b))


def reference(dt: float, steps: int, air: Any, before: Any) -> dict[str, Any]:
    """In float64, on all levels at once. Each process moves water from one kind to another."""
    (p, rho, depth), state = air.astype(float), before.astype(float)
    t, qv, qc, qi, qr, qs = state
    ground = np.zeros(t.shape[1])

    def move(amount: Any, source: Any, sink: Any, heat: float = 0) -> None:
        amount = np.clip(amount, -sink, source)
        source -= amount
        sink += amount
        t[:] += heat * amount

    for _ in range(steps):
        for q, speed, power in ((qr, 14.2, 0.1364), (qs, 2.2, 0.0875)):
            leaving = q * np.minimum(
                dt * speed * (rho * q) ** power * (1.2 / rho) ** 0.5 / depth, 1
            )
            flux = leaving * rho * depth
            q -= leaving
            q[:-1] += flux[1:] / (rho * depth)[:-1]
            ground += flux[0]
        cold, wet = np.maximum(FREEZING - t, 0), _saturated(t, p)
        move(dt * (1e-3 * np.maximum(qc - 5e-4, 0) + 2.2 * qc * qr**0.875), qc, qr)
        rate = 1.6 * (rho * qr) ** 0.525 + 30.4 * (rho * qr) ** 0.7296
        rate *= np.maximum(1 - qv / wet, 0) / (rho * (2.03e4 + 9.58e6 / (p * wet)))
        move(dt * rate, qr, qv, -CONDENSING)
        onset = np.minimum(cold, 1)
        move(qi * dt * np.exp(-0.025 * cold) * onset * (1e-3 + 0.9 * qs**0.8125), qi, qs)
        move(qc * dt * 1e-6 * np.expm1(0.33 * cold), qc, qi, FUSING)
        growth = np.minimum(dt * 0.4 * np.sqrt(rho * qi) * onset, 0.5)
        move(growth * (qv - _saturated(t, p, 21.87, 7.66)), qv, qi, CONDENSING + FUSING)
        melting = dt * 5e-3 * np.maximum(t - FREEZING, 0) * (cold == 0)
        move(melting * qi, qi, qc, -FUSING)
        move(melting * qs, qs, qr, -FUSING)
        wet = _saturated(t, p)
        move((qv - wet) / (1 + CONDENSING * wet * 4098 / (t - 35.86) ** 2), qv, qc, CONDENSING)
    return {"after": state, "ground": ground}


def case(small: bool = False) -> Case:
    levels, columns, steps = (12, 70, 3) if small else (40, 384 * 384, 4)
    random, dt = np.random.default_rng(0), np.float32(10)
    height = np.linspace(100, 11_000, levels)[:, None] * np.ones(columns)
    t = random.uniform(285, 303, columns) - 0.0065 * height
    p = 1e5 * np.exp(-height / 7800)
    air = np.float32([p, p / (287 * t), 150 + 0.025 * height])
    water = 1e-3 * random.random((4, levels, columns), np.float32)
    before = np.float32([t, _saturated(t, p) * random.uniform(0.7, 1.05, t.shape), *water])
    sample = spread(columns, 500)
    return Case(
        "Column microphysics",
        source_beside(__file__),
        (Launch.over(microphysics, (columns,), (128,)),),
        {
            "dt": dt,
            "steps": steps,
            "air": air,
            "before": before,
            "after": unwritten(*before.shape, dtype=np.float32),
            "ground": unwritten(columns, dtype=np.float32),
            "levels": levels,
            "columns": columns,
        },
        lambda: reference(float(dt), steps, air[sample], before[sample]),
        sample,
        tolerance=1e-4,
    )

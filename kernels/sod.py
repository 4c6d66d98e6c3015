"""The exact solution of Sod's shock tube: a rarefaction, a contact and a shock."""

import math
from typing import Any

import numpy as np

GAMMA = 1.4
LEFT, RIGHT = (1.0, 1.0), (0.125, 0.1)  # density and pressure; both sides start at rest


def _behind_rarefaction(pressure: float) -> float:
    sound = math.sqrt(GAMMA * LEFT[1] / LEFT[0])
    return 2 * sound / (GAMMA - 1) * (1 - (pressure / LEFT[1]) ** ((GAMMA - 1) / (2 * GAMMA)))


def _behind_shock(pressure: float) -> float:
    mass_flux = math.sqrt(RIGHT[0] * ((GAMMA + 1) * pressure + (GAMMA - 1) * RIGHT[1]) / 2)
    return (pressure - RIGHT[1]) / mass_flux


def middle() -> tuple[float, float]:
    """The pressure at which both waves leave the gas with one velocity, and that velocity."""
    low, high = RIGHT[1], LEFT[1]
    while low < (pressure := (low + high) / 2) < high:
        is_low = _behind_rarefaction(pressure) > _behind_shock(pressure)
        low, high = (pressure, high) if is_low else (low, pressure)
    return pressure, _behind_shock(pressure)


def solution(distance: Any, time: float) -> Any:
    """Density, velocity and pressure, at distances from the diaphragm."""
    pressure, velocity = middle()
    sound, speed = math.sqrt(GAMMA * LEFT[1] / LEFT[0]), distance / time
    flow = np.clip(2 * (sound + speed) / (GAMMA + 1), 0, velocity)
    cooling = 1 - (GAMMA - 1) * flow / (2 * sound)
    expanded = (
        LEFT[0] * cooling ** (2 / (GAMMA - 1)),
        flow,
        LEFT[1] * cooling ** (2 * GAMMA / (GAMMA - 1)),
    )
    shock = (pressure - RIGHT[1]) / (RIGHT[0] * velocity)
    shocked = (RIGHT[0] * shock / (shock - velocity), velocity, pressure)
    sides = zip(expanded, shocked, (RIGHT[0], 0.0, RIGHT[1]), strict=True)
    return np.array([np.select([speed < velocity, speed < shock], [a, b], c) for a, b, c in sides])

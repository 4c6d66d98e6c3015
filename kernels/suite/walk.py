"""Solves ½Δu = Vu in an ellipse, with u = 1 on its edge, by the Feynman-Kac formula.

u(x) is the mean of exp(-∫V dt) along Brownian paths from x to the edge. With the potential here,
the exact solution is exp(x²/a² + y²/b² - 1).
"""

import math
from typing import Any

import numpy as np

import proteus_py as pj

from .case import Case, Launch, source_beside, spread, unwritten

# Knuth's linear congruential generator. Only its top two bits are used.
MULTIPLIER, INCREMENT = 6364136223846793005, 1442695040888963407


def scramble(n: Any) -> Any:
    """Takes a uint64 or an array of them, and gives consecutive ones unrelated states."""
    n = (n + 1) * MULTIPLIER
    return (n ^ n >> 32) * MULTIPLIER


@pj.kernel(specialize=["a", "b", "dt", "paths", "starts.shape"], fuse=True)
def walk(a: float, b: float, dt: float, paths: int, starts: pj.Array, u: pj.Array) -> None:
    i = pj.grid(1)
    if i >= starts.shape[1]:
        return
    over_a2, over_b2, stride = 1 / (a * a), 1 / (b * b), math.sqrt(dt)

    def potential(x: float, y: float) -> float:
        return 2 * ((x * over_a2) ** 2 + (y * over_b2) ** 2) + (over_a2 + over_b2)

    total = 0.0
    for path in range(paths):
        state = scramble(pj.u64(i * paths + path))
        x, y = starts[0, i], starts[1, i]
        before, integral = potential(x, y), 0.0
        while x * x * over_a2 + y * y * over_b2 < 1:
            state = state * MULTIPLIER + INCREMENT
            x += stride if state >> 63 else -stride
            y += stride if state >> 62 & 1 else -stride
            after = potential(x, y)
            integral += before + after
            before = after
        total += math.exp(-0.5 * dt * integral)
    u[i] = total / paths


def reference(a: float, b: float, dt: float, paths: int, starts: Any, points: Any) -> Any:
    """Follows the same paths, all at once."""
    axes = np.array([[a], [b]])
    state = scramble((points[:, None] * paths + np.arange(paths)).ravel().astype(np.uint64))
    at, weight = np.repeat(starts[:, points], paths, 1), np.ones(len(state))

    def half_decay(place: Any) -> Any:
        return np.exp(-dt / 2 * (2 * (place / axes**2) ** 2 + axes**-2).sum(0))

    while len(live := np.flatnonzero(((at / axes) ** 2).sum(0) < 1)):
        state = state * MULTIPLIER + INCREMENT
        signs = 2.0 * np.stack([state[live] >> 63, state[live] >> 62 & 1]) - 1
        weight[live] *= half_decay(at[:, live])
        at[:, live] += np.sqrt(dt) * signs
        weight[live] *= half_decay(at[:, live])
    return weight.reshape(-1, paths).mean(1)


def case(small: bool = False) -> Case:
    side, paths, dt = (8, 200, 0.003) if small else (768, 8, 0.001)
    a, b = 1.9, 1.1
    x, y = np.meshgrid(*[(np.arange(side) + 0.5) * 2 / side - 1] * 2)
    inside = x * x + y * y < 1
    starts, count = np.stack([a * x[inside], b * y[inside]]), int(inside.sum())
    sample = spread(count, 40)
    arguments = {"a": a, "b": b, "dt": dt, "paths": paths, "starts": starts}
    return Case(
        "Feynman-Kac walk",
        source_beside(__file__),
        (Launch.over(walk, (count,), (256,)),),
        {**arguments, "u": unwritten(count), "count": count},
        lambda: {"u": reference(*arguments.values(), sample[1])},
        sample,
    )

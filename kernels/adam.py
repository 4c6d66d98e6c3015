"""Steps of the Adam optimizer (Kingma and Ba, 2015), with weight decay and a fixed gradient."""

import math
from typing import Any, NamedTuple

import numpy as np

import proteus_py as pj


class Rates(NamedTuple):
    beta1: np.float32
    beta2: np.float32
    epsilon: np.float32
    gradient_scale: np.float32
    step_size: np.float32
    decay: np.float32


RATES = Rates(*np.float32([0.9, 0.999, 1e-8, 256, 1e-3, 0.5]))
FOLDED = ["rates", "steps", "p.shape"]


@pj.kernel(specialize=FOLDED, fuse=True)
def adam(rates: Rates, steps: int, g: pj.Array, p: pj.Array, m: pj.Array, v: pj.Array) -> None:
    beta1, beta2, epsilon, gradient_scale, step_size, decay = rates
    j = pj.grid(1)
    if j < len(p):
        gradient = g[j] / gradient_scale
        value, mean, square = p[j], m[j], v[j]
        for t in range(1, steps + 1):
            mean = beta1 * mean + (1 - beta1) * gradient
            square = beta2 * square + (1 - beta2) * gradient * gradient
            unbiased_mean = mean / (1 - beta1**t)
            unbiased_square = square / (1 - beta2**t)
            update = unbiased_mean / (math.sqrt(unbiased_square) + epsilon) + decay * value
            value -= step_size * update
        p[j], m[j], v[j] = value, mean, square


def reference(rates: Rates, steps: int, g: Any, p: Any, m: Any, v: Any) -> Any:
    """The new `p`, in float64."""
    beta1, beta2, epsilon, gradient_scale, step_size, decay = map(float, rates)
    g, p, m, v = (a.astype(np.float64) for a in (g / gradient_scale, p, m, v))
    for t in range(1, steps + 1):
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g * g
        p -= step_size * (m / (1 - beta1**t) / (np.sqrt(v / (1 - beta2**t)) + epsilon) + decay * p)
    return p

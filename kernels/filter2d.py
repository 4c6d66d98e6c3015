"""A 2-D filter whose radius and weights are known only at run time. Edges repeat."""

from typing import Any

import numpy as np

import proteus_py as pj


@pj.kernel(specialize=["radius", "weights", "image.shape", "out.shape"], fuse=True)
def filter2d(radius: int, weights: pj.Array, image: pj.Array, out: pj.Array) -> None:
    x, y = pj.grid(2)
    height, width = image.shape
    if x < width and y < height:
        total = 0.0
        for j in range(2 * radius + 1):
            row = min(max(y + j - radius, 0), height - 1)
            for i in range(2 * radius + 1):
                weight = weights[j, i]
                if weight != 0:
                    total += weight * image[row, min(max(x + i - radius, 0), width - 1)]
        out[y, x] = total


def star(radius: int) -> Any:
    """Weights that are zero off the middle row and column."""
    weights = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    weights[radius] = weights[:, radius] = 1 / (2 + abs(np.arange(-radius, radius + 1)))
    return weights / weights.sum()


def reference(weights: Any, image: Any) -> Any:
    height, width = image.shape
    padded = np.pad(image, len(weights) // 2, "edge")
    out = np.zeros(image.shape, np.float64)
    for j, i in np.argwhere(weights):
        out += weights[j, i] * padded[j : j + height, i : i + width]
    return out

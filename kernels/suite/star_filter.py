"""The 2-D filter with the weights of a 9 by 9 star, as a benchmark."""

import numpy as np

from ..filter2d import filter2d, reference, star
from .case import Case, Launch, source_beside, unwritten

RADIUS, CHECKED_ROWS = 4, 24


def case(small: bool = False) -> Case:
    height, width = (60, 70) if small else (8192, 8192)
    image, weights = np.random.default_rng(0).random((height, width), np.float32), star(RADIUS)
    sample = np.r_[:CHECKED_ROWS, -CHECKED_ROWS:0]
    edges = np.r_[: CHECKED_ROWS + RADIUS, -CHECKED_ROWS - RADIUS : 0]
    return Case(
        "Star filter",
        source_beside(__file__),
        (Launch.over(filter2d, (width, height), (32, 8)),),
        {
            "radius": RADIUS,
            "weights": weights,
            "image": image,
            "out": unwritten(height, width, dtype=np.float32),
            "height": height,
            "width": width,
        },
        lambda: {"out": reference(weights, image[edges])[sample]},
        sample,
        tolerance=1e-6,
        tables=("weights",),
        sizes=("radius",),
    )

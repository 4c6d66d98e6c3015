"""The Adam optimizer, as a benchmark."""

import numpy as np

from ..adam import RATES, adam, reference
from .case import Case, Launch, source_beside, spread


def case(small: bool = False) -> Case:
    count, steps = (300, 40) if small else (160_000, 1600)
    arrays = dict(zip("gpmv", np.random.default_rng(0).random((4, count), np.float32), strict=True))
    sample = spread(count, 1000)
    return Case(
        "Adam",
        source_beside(__file__),
        (Launch.over(adam, (count,), (256,)),),
        {"rates": RATES, "steps": steps, "count": count, **arrays},
        lambda: {"p": reference(RATES, steps, *(a[sample] for a in arrays.values()))},
        sample,
        tolerance=1e-4,
    )

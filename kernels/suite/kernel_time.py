"""Checks each rival's results, and times its kernels by CUDA events."""

import math
import sys
from collections.abc import Mapping

import cupy

from ..measuring import event_clock, race
from .case import Arguments, Case
from .rivals import Kernels, Rival

LAP_SECONDS = 0.01


def device() -> tuple[str, str]:
    """Its name and its target."""
    own = cupy.cuda.runtime.getDeviceProperties(0)
    return own["name"].decode(), f"sm_{own['major']}{own['minor']}"


def measure(case: Case, rivals: Mapping[str, Rival]) -> dict[str, float]:
    """Seconds for one pass through the case's launches."""
    print(f"Timing {case.title}", file=sys.stderr, flush=True)
    expected = case.reference()
    inputs: Arguments = {name: cupy.asarray(a) for name, a in case.arrays.items()}
    arrays = {name: a.copy() for name, a in inputs.items()}
    runs = {name: rival.bind(arrays) for name, rival in rivals.items()}
    for name, run in runs.items():
        if isinstance(rival := rivals[name], Kernels):
            rival.settle(run)
        else:
            run()  # which tunes a library
        for key, array in arrays.items():
            array[...] = inputs[key]
        run()
        case.verify(name, arrays, expected)
    count = math.ceil(LAP_SECONDS / event_clock(runs["nvcc"], 1))
    return race(runs, count, event_clock, rounds=7)

"""Kernel times on the CPU, against Numba with parallel=True, and the cost of a call."""

import os
import time
from functools import partial
from typing import Any

import numba
import numpy as np

import proteus_py as pj

from .. import classics, filter2d
from ..baselines import numba_cpu
from ..measuring import Run, check, generic, print_table, race, temporary_cache, wall_clock


@pj.function
def add(a: float, b: float) -> float:
    return a + b


def _clock(run: Run, count: int) -> float:
    time.sleep(0.05)  # the other rival's threads stop spinning
    run()
    return wall_clock(run, count)


def _measure(title: str, kernel: pj.Kernel, expected: Any, *arguments: Any) -> list[str]:
    """The output is the last argument, and has an element for each thread."""
    out, before = arguments[-1], arguments[-1].copy()
    rivals: dict[str, Run] = {
        "Numba": partial(getattr(numba_cpu, kernel.__name__), *arguments),
        "generic": partial(generic(kernel).forall(out.shape[::-1]), *arguments),
        "specialized": partial(kernel.forall(out.shape[::-1]), *arguments),
    }
    for name, run in rivals.items():
        out[...] = before
        run()
        check(f"{title} by {name}", out, expected)
    peer, *ours = times = list(race(rivals, 5, _clock).values())
    return [title, *(f"{1e3 * t:.3f}" for t in times), *(f"{peer / t:.2f}" for t in ours)]


@temporary_cache()
def main() -> None:
    pj.configure(jit="always")
    random = np.random.default_rng(0).random
    x, y, u = random(1 << 24), random(1 << 24), random((256, 256, 256), np.float32)
    image, weights = random((2048, 2048), np.float32), filter2d.star(4)
    filtered, stepped = filter2d.reference(weights, image), classics.stencil_reference(0.1, u)
    rows = [
        _measure("daxpy, 2²⁴", classics.daxpy, 0.5 * x + y, 0.5, x, y),
        _measure(
            "9x9 star filter, 2048²", filter2d.filter2d, filtered, 4, weights, image, 0 * image
        ),
        _measure("3-D stencil, 256³", classics.stencil, stepped, np.float32(0.1), u, 0 * u),
    ]
    print(f"{len(os.sched_getaffinity(0))} cores; Numba threads by {numba.threading_layer()}\n")
    heading = ["Kernel", "Numba, ms", "Generic", "Specialized"]
    print_table([[*heading, "Numba ÷ generic", "Numba ÷ specialized"], *rows])

    check("add", add(1.5, 2.0), numba_cpu.add(1.5, 2.0))
    rivals: dict[str, Run] = {"n": partial(numba_cpu.add, 1.5, 2.0), "o": partial(add, 1.5, 2.0)}
    peer, ours = race(rivals, 100_000).values()
    row = ["add(a, b)", f"{1e9 * peer:.0f}", f"{1e9 * ours:.0f}", f"{ours / peer:.2f}"]
    print_table([["Call from Python", "Numba, ns", "Ours", "Ours ÷ Numba"], row])


if __name__ == "__main__":
    main()

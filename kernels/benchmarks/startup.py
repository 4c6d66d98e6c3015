"""A kernel's first launch in a new process, with an empty disk cache and with a warm one.

The time runs from the call to its return: lowering, key, starting the worker and compiling or
reading the entry, and loading. CUDA is running before it, as it is in any program with arrays.
"""

import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import proteus_py as pj

from .. import adam, filter2d
from ..measuring import Run, print_table, wall_clock

ROUNDS = 7


def _launch(name: str) -> Run:
    place = pj.to_device if pj.gpu_available() else np.array
    if name == "filter":
        images = (place(np.ones((64, 64), np.float32)) for _ in "io")
        return partial(filter2d.filter2d[(2, 8), (32, 8)], 4, filter2d.star(4), *images)
    return partial(adam.adam[1, 32], adam.RATES, 1600, *(place(np.ones(32, "f")) for _ in "gpmv"))


def _first_launch(name: str, folder: str, origin: str) -> None:
    pj.configure(jit="always", cache_dir=folder)
    seconds = wall_clock(_launch(name), 1)
    ran = (filter2d.filter2d if name == "filter" else adam.adam).specializations[0]
    if ran.origin != origin or "libllvmlite" in Path("/proc/self/maps").read_text():
        raise SystemExit(f"the code came from {ran.origin}, or LLVM was loaded")
    print(seconds, ran.compile_seconds if origin == "compiled" else ran.load_seconds)


def _round(name: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "kernels.benchmarks.startup", name, folder]
        outputs = [subprocess.check_output([*command, origin]) for origin in ("compiled", "disk")]
    return [float(word) for output in outputs for word in output.split()]


def main() -> None:
    rows = [["Kernel", "Cold launch, ms", "Its compile", "Warm launch", "Its key to loaded kernel"]]
    for name in ("filter", "adam"):
        columns = zip(*(_round(name) for _ in range(ROUNDS)), strict=True)
        rows.append([name, *(f"{1e3 * statistics.median(column):.1f}" for column in columns)])
    print_table(rows)


if __name__ == "__main__":
    _first_launch(*sys.argv[1:]) if sys.argv[1:] else main()

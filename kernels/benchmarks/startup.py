"""The import, and a kernel's first launch in a new process.

A launch's time runs from the call to its return: lowering, key, waiting for the worker and
compiling or reading the entry, and loading. The program defines its kernel, then starts CUDA and
places its arrays, and then launches. An empty cache lets the worker start meanwhile, and for a
kernel that is new to the cache it starts with the lowering.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import proteus_py as pj

from .. import adam, filter2d
from ..measuring import Run, print_table, wall_clock, write_bytecode

ROUNDS, IMPORT_ROUNDS = 3, 9

_IMPORT = """
import time, numpy
start = time.perf_counter()
import proteus_py
proteus_py.kernel
print(time.perf_counter() - start)
"""
# NumPy does not import these, though CuPy, PyTorch and JAX do.
_USUAL = "import dataclasses, hashlib, json, pathlib, threading"


def _launch(name: str) -> Run:
    place = pj.to_device if pj.gpu_available() else np.array
    if name == "filter":
        images = (place(np.ones((64, 64), np.float32)) for _ in "io")
        return partial(filter2d.filter2d[(2, 8), (32, 8)], 4, filter2d.star(4), *images)
    return partial(adam.adam[1, 32], adam.RATES, 1600, *(place(np.ones(32, "f")) for _ in "gpmv"))


def _first_launch(name: str, origin: str) -> None:
    seconds = wall_clock(_launch(name), 1)
    ran = (filter2d.filter2d if name == "filter" else adam.adam).specializations[0]
    if ran.origin != origin or "libllvmlite" in Path("/proc/self/maps").read_text():
        raise SystemExit(f"the code came from {ran.origin}, or LLVM was loaded")
    print(seconds, ran.compile_seconds if origin == "compiled" else ran.load_seconds)


def _round(name: str, other: str) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as folder:

        def run(kernel: str, origin: str) -> list[float]:
            command = [sys.executable, "-m", "kernels.benchmarks.startup", kernel, origin]
            variables = {**os.environ, "PROTEUS_JIT": "always", "PROTEUS_CACHE_DIR": folder}
            return list(map(float, subprocess.check_output(command, env=variables).split()))

        return {
            f"{name}, empty cache": run(name, "compiled"),
            f"{other}, new to the cache": run(other, "compiled"),
            f"{name}, warm": run(name, "disk"),
        }


def _import_row(label: str, program: str) -> list[str]:
    runs = (subprocess.check_output([sys.executable, "-c", program]) for _ in range(IMPORT_ROUNDS))
    return [label, f"{1e3 * statistics.median(map(float, runs)):.1f}"]


def main() -> None:
    write_bytecode()
    after_usual = _import_row("Those and the usual standard modules", _USUAL + _IMPORT)
    print_table([["Import, beyond", "ms"], _import_row("NumPy's", _IMPORT), after_usual])
    rows = []
    for pair in ("filter", "adam"), ("adam", "filter"):
        rounds = [_round(*pair) for _ in range(ROUNDS)]
        for label in rounds[0]:
            columns = zip(*(each[label] for each in rounds), strict=True)
            rows.append([label, *(f"{1e3 * statistics.median(each):.1f}" for each in columns)])
    print_table([["First launch", "ms", "Its compile, or its load"], *sorted(rows)])


if __name__ == "__main__":
    _first_launch(*sys.argv[1:]) if sys.argv[1:] else main()

"""How the time to compile grows with a kernel's length. It needs no GPU."""

import runpy
import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import proteus_py as pj

from ..measuring import print_table, wall_clock

LENGTHS, ROUNDS = (500, 5000), 3


def _lines(count: int, seed: int) -> Iterator[str]:
    """Loads, arithmetic, branches and short loops, ten lines at a time."""
    yield "def long(n, x, out):\n    i = pj.grid(1)\n    a, b = x[i, 0], x[i, 1]"
    for k in range(count // 10):
        yield f"""    c = x[i, {k}] * {k + seed}.5 + a
    if c > b:
        a = a * 0.5 - c
    else:
        b = b * 0.25 + c
    for j in range(n):
        a += x[j, {k}] * b
    b = min(max(b, -{k}.0), a)
    a = abs(a - b) / (1 + c * c)
    out[i, {k}] = a"""


def _seconds(length: int, target: str, seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"long{seed}.py")
        path.write_text("\n".join(["import proteus_py as pj", *_lines(length, seed), ""]))
        kernel = pj.kernel(runpy.run_path(str(path))["long"])
        x, out = np.zeros((2, 256, length), np.float32)
        return wall_clock(partial(kernel.compile, 3, x, out, target=target), 1)


def main() -> None:
    pj.configure(disk_cache=False)
    rows = [["Target", *(f"{length:,} lines, s" for length in LENGTHS), "Ratio"]]
    for target in ("cpu", "sm_90"):
        _seconds(10, target, 0)  # starts the worker
        short, long = (
            statistics.median(_seconds(length, target, seed) for seed in range(ROUNDS))
            for length in LENGTHS
        )
        rows.append([target, f"{short:.2f}", f"{long:.2f}", f"{long / short:.1f}"])
    print_table(rows)


if __name__ == "__main__":
    main()

"""Times rivals against each other, checks their results and prints the table."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import proteus_py as pj

Run = Callable[[], object]
Clock = Callable[[Run, int], float]  # the seconds that so many runs take


@contextlib.contextmanager
def temporary_cache() -> Iterator[None]:
    """Keeps a benchmark, and the programs that it starts, out of the user's own disk cache."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["PROTEUS_CACHE_DIR"] = folder
        pj.configure(cache_dir=folder)
        yield
        pj.wait()


def write_bytecode() -> None:
    """An installed package has its bytecode, and a checkout may not."""
    import compileall

    for folder in pj.__path__[0], os.path.dirname(__file__):
        compileall.compile_dir(folder, quiet=1)


def wall_clock(run: Run, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        run()
    return time.perf_counter() - start


def event_clock(run: Run, count: int) -> float:
    import cupy

    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    run()  # keeps the GPU busy while the host starts the timed launches
    start.record()
    for _ in range(count):
        run()
    end.record()
    end.synchronize()
    return float(cupy.cuda.get_elapsed_time(start, end)) / 1e3


def race(
    rivals: Mapping[str, Run], count: int, clock: Clock = wall_clock, rounds: int = 11
) -> dict[str, float]:
    """Median seconds for one run. The rivals take turns, so that a drift hits all alike."""
    import statistics  # the programs whose start is timed import this module

    for run in rivals.values():
        run()
    samples = [[clock(run, count) / count for run in rivals.values()] for _ in range(rounds)]
    return dict(zip(rivals, map(statistics.median, zip(*samples, strict=True)), strict=True))


def check(name: str, result: Any, expected: Any, tolerance: float = 1e-5) -> None:
    error = np.linalg.norm(result - expected) / np.linalg.norm(expected)
    if not error <= tolerance:
        raise SystemExit(f"{name} is wrong: its relative error is {error:.2g}")


def generic(kernel: pj.Kernel, **options: bool) -> pj.Kernel:
    """The same kernel with nothing folded. All kernels here fuse, as nvcc does."""
    return pj.kernel(kernel.py_func, jit="off", fuse=True, **options)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """As Markdown. The first row is the heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")
    print(flush=True)

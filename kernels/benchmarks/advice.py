"""Whether the advice on what to fold is true. Each kernel runs with nothing named, and then with
the names that the advice gives. Then it runs with its own names, and without those that are
said to gain nothing. It runs on the GPU if there is one.

    python -m kernels.benchmarks.advice [NAME ...]
"""

import functools
import inspect
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import proteus_py as pj

from .. import classics
from ..measuring import Run, event_clock, print_table, temporary_cache
from ..suite.case import Launch
from ..suite.catalog import CASES

Trial = tuple[Launch, dict[str, Any]]

ON_GPU = pj.gpu_available()
COUNT = 1 << (23 if ON_GPU else 15)


@pj.kernel
def bucket(buckets: int, keys: pj.Array, hashed: pj.Array) -> None:
    hashed[pj.grid(1)] = keys[pj.grid(1)] % buckets


@pj.kernel
def horner(degree: int, scale: float, x: pj.Array, out: pj.Array) -> None:
    i, total = pj.grid(1), 0.0
    for k in range(degree):
        total = total * x[i] + 1 / (k + 1)
    out[i] = scale * total


@pj.kernel
def pool(window: int, stride: int, x: pj.Array, out: pj.Array) -> None:
    i, most = pj.grid(1), -math.inf
    for k in range(window):
        most = max(most, x[i // stride + k])
    out[i] = most


@pj.kernel
def orbit(steps: int, rate: float, x: pj.Array, out: pj.Array) -> None:
    value = x[pj.grid(1)]
    for _ in range(steps):
        value = rate * value * (1 - value)
    out[pj.grid(1)] = value


@pj.kernel
def unravel(rows: int, columns: int, x: pj.Array, out: pj.Array) -> None:
    i = pj.grid(1)
    out[i] = x[i % columns] * x[i // columns % rows]


def _small_kernels() -> Iterator[Trial]:
    random = np.random.default_rng(0)
    x, keys, side = random.random(COUNT + 8), random.integers(0, 1 << 40, COUNT), 16 << 3 * ON_GPU
    values = {"x": x, "out": np.zeros(COUNT), "y": np.zeros(COUNT), "keys": keys}
    values |= {"hashed": keys.copy(), "buckets": 1009, "degree": 6, "scale": 0.3, "a": 1e-3}
    values |= {"window": 5, "stride": 2, "steps": 200, "rate": 3.7, "rows": 37, "columns": 101}
    for kernel in bucket, horner, pool, orbit, unravel, classics.daxpy:
        yield Launch.over(kernel, (COUNT,), (256,)), values
    cube = random.random((2 * side,) * 3, np.float32)
    launch = Launch.over(classics.stencil, cube.shape, (32, 4, 2))
    yield launch, {"rate": 0.1, "u": cube, "out": np.zeros_like(cube)}
    a, b, c = random.random((3, 8 * side, 8 * side), np.float32)
    yield Launch.over(classics.matmul, a.shape, (16, 16)), {"a": a, "b": b, "c": c}
    bodies = random.random((side * side * 2, 4), np.float32)
    launch = Launch.over(classics.nbody, (len(bodies),), (128,))
    yield launch, {"softening": 0.01, "bodies": bodies, "pull": bodies[:, :3].copy()}


def _trials(wanted: list[str]) -> Iterator[Trial]:
    yield from (t for t in _small_kernels() if not wanted or t[0].kernel.__name__ in wanted)
    for name, make in CASES.items():
        if not wanted or name in wanted:
            case = make(small=not ON_GPU)
            yield from ((launch, dict(case.arguments)) for launch in case.launches)


def _bound(trial: Trial, names: list[str], arrays: dict[str, Any]) -> Run:
    """An array whose contents are folded stays on the host."""
    launch, values = trial
    kernel = pj.kernel(launch.kernel.py_func, specialize=names, jit="always", fuse=True)
    placed = values | {name: array for name, array in arrays.items() if name not in names}
    return functools.partial(kernel[launch.grid, launch.block], *launch.select(placed))


def _cpu_clock(run: Run, count: int) -> float:
    start = time.process_time()
    for _ in range(count):
        run()
    return time.process_time() - start


def _speedup(before: Run, after: Run) -> float:
    """By the least time of each, since whatever else runs can only lengthen one."""
    clock = event_clock if ON_GPU else _cpu_clock
    count = max(1, min(200, int(0.004 / max(clock(before, 1), 1e-6))))
    samples = [(clock(before, count), clock(after, count)) for _ in range(3 if ON_GPU else 9)]
    return min(pair[0] for pair in samples) / min(pair[1] for pair in samples)


def _results(trial: Trial, names: list[str]) -> tuple[Run, list[Any]]:
    """Of one launch on fresh copies, which the run that it returns goes on using."""
    launch, values = trial
    place: Callable[[Any], Any] = pj.to_device if ON_GPU else np.array
    used = inspect.signature(launch.kernel.py_func).parameters
    arrays = {name: place(values[name]) for name in used if isinstance(values[name], np.ndarray)}
    (run := _bound(trial, names, arrays))()
    return run, [each.to_host() if ON_GPU else each.copy() for each in arrays.values()]


def _row(trial: Trial) -> tuple[str, list[str], float, float]:
    name = trial[0].kernel.__name__
    pj.reset_stats()
    before, expected = _results(trial, [])
    before(), before()
    advice = pj.stats().advice()[name]
    # Where the advice is to name nothing, all that stayed the same is folded, to check that too.
    steady = [each for each in pj.stats().kernels[name].arguments if each.kind != "table"]
    is_worthwhile = advice.is_worthwhile
    after, results = _results(trial, advice.names if is_worthwhile else [a.name for a in steady])
    if not all(map(functools.partial(np.array_equal, equal_nan=True), results, expected)):
        raise SystemExit(f"{name} gives other results with {advice.names} folded")
    return name, advice.names * is_worthwhile, advice.speedup, _speedup(before, after)


def _unfolded(trial: Trial) -> Iterator[tuple[str, str, str]]:
    kernel = trial[0].kernel
    if names := list(kernel._specialize_names):
        pj.reset_stats()
        before, _ = _results(trial, names)
        if (advice := pj.stats().advice()[kernel.__name__]).useless:
            speedup = _speedup(before, _results(trial, advice.kept)[0])
            yield kernel.__name__, ", ".join(advice.useless), f"{speedup:.2f}"


def main() -> None:
    pj.configure(cpu_threads=1)
    rows, unfolded = [], [("Kernel", "Said to gain nothing", "Speed without them")]
    with temporary_cache():
        for trial in _trials(sys.argv[1:]):
            rows.append(_row(trial))
            unfolded += _unfolded(trial)
    cells = [(n, ", ".join(names) or "nothing", f"{a:.2f}", f"{b:.2f}") for n, names, a, b in rows]
    print_table([("Kernel", "Advised", "Likely speed-up", "Measured"), *cells])
    print_table(unfolded)
    errors = [max(likely / measured, measured / likely) for _, _, likely, measured in rows]
    print(f"The estimate is off by {statistics.median(errors):.2f}x in the median, ", end="")
    print(f"and by {max(errors):.2f}x at worst")


if __name__ == "__main__":
    main()

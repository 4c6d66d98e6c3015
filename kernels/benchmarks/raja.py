"""What `proteus_py.raja` costs: against direct launches, NumPy, a copy's bandwidth and CuPy.

Arguments name the parts to run: overhead, cpu, gpu, hydro. The default is all that can run here.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import proteus_py as pj
from proteus_py import raja

from .. import hydro
from ..measuring import Run, check, print_table, race, wall_clock
from .parts import run_parts, waiting_clock

CUDA = raja.cuda_exec(256)


@pj.kernel
def direct_triad(a: float, x: pj.Array, y: pj.Array, out: pj.Array) -> None:
    i = pj.grid(1)
    out[i] = x[i] + a * y[i]


def triad(policy: raja.Policy, a: float, x: Any, y: Any, out: Any) -> None:
    def body(i: int) -> None:
        out[i] = x[i] + a * y[i]

    raja.forall(policy, range(len(out)), body)


def start_dot(policy: raja.Policy, x: Any, y: Any) -> raja.ReduceSum:
    result = raja.ReduceSum(x.dtype.type(0))
    raja.forall(policy, range(len(x)), lambda i: result.add(x[i] * y[i]))
    return result


def dot(policy: raja.Policy, x: Any, y: Any) -> Any:
    return start_dot(policy, x, y).get()


def total(policy: raja.Policy, x: Any, reproducible: bool = False) -> Any:
    result = raja.ReduceSum(x.dtype.type(0), reproducible=reproducible)
    raja.forall(policy, range(len(x)), lambda i: result.add(x[i]))
    return result.get()


def argmin(policy: raja.Policy, x: Any) -> Any:
    result = raja.ReduceMinLoc(x.dtype.type(np.inf))
    raja.forall(policy, range(len(x)), lambda i: result.minloc(x[i], i))
    return result.get_loc()


def _queueing_clock(run: Run, count: int) -> float:
    pj.synchronize()
    return wall_clock(run, count)


def _overhead(policy: raja.Policy, xp: Any) -> list[str]:
    x, y, ours, theirs = (xp.arange(32.0) for _ in range(4))

    def direct(policy: raja.Policy, a: float, x: Any, y: Any, out: Any) -> None:
        direct_triad.forall(len(out))(a, x, y, out)

    rivals = {
        "direct": partial(direct, policy, 2.0, x, y, theirs),
        "forall": partial(triad, policy, 2.0, x, y, ours),
    }
    times = race(rivals, 200, _queueing_clock, 101)
    check("forall", np.array(ours.tolist()), 3 * np.arange(32.0))
    check("the direct launch", np.array(theirs.tolist()), 3 * np.arange(32.0))
    spans = (*times.values(), times["forall"] - times["direct"])
    return [policy.name, *(f"{1e6 * span:.2f}" for span in spans)]


def overhead() -> None:
    rows = [_overhead(raja.parallel_exec, np)]
    if pj.gpu_available():
        import cupy

        rows.append(_overhead(CUDA, cupy))
    print_table([["Policy", "Direct launch, µs", "forall, new closure", "Difference"], *rows])


def cpu(count: int = 1 << 24) -> None:
    x, y, out = np.random.default_rng(0).random((3, count))

    def numpy_triad() -> Any:
        return np.add(x, np.multiply(y, 2.0, out=out), out=out)

    cases: dict[str, tuple[Callable[[raja.Policy], Any], Run]] = {
        "Triad": (lambda policy: (triad(policy, 2.0, x, y, out), out)[1], numpy_triad),
        "Dot product": (lambda policy: dot(policy, x, y), lambda: np.einsum("i,i", x, y)),
        "Sum": (lambda policy: total(policy, x), x.sum),
        "Reproducible sum": (lambda policy: total(policy, x, True), x.sum),
        "Minimum and its index": (lambda policy: argmin(policy, x), x.argmin),
    }
    policies = (raja.seq_exec, raja.simd_exec, raja.parallel_exec)
    rows = [["2²⁴ float64, ms", "NumPy", *(policy.name for policy in policies)]]
    for title, (ours, theirs) in cases.items():
        rivals = {policy.name: partial(ours, policy) for policy in policies}
        expected = np.copy(theirs())
        for name, run in rivals.items():
            out.fill(np.nan)
            check(f"{title} by {name}", run(), expected, 1e-12)
        rows.append([title, *(f"{1e3 * t:.2f}" for t in race({"": theirs, **rivals}, 1).values())])
    print_table(rows)


def _on_gpu(cupy: Any, dtype: Any, count: int) -> tuple[list[str], list[str]]:
    random = cupy.random.default_rng(0)
    x, y, out = (random.random(count, dtype) for _ in range(3))
    triad(CUDA, 2.0, x, y, out)
    if not cupy.array_equal(out, x + 2 * y):
        raise SystemExit("the triad is wrong")
    check("the dot product", dot(CUDA, x, y), float((x * y).sum(dtype=float)))
    for reproducible in (False, True):
        check("the sum", total(CUDA, x, reproducible), float(x.sum(dtype=float)))
    check("the minimum", 1 + float(x[argmin(CUDA, x)]), 1 + float(x.min()), 0)
    # The first three are queued, and waited for once. The others each fetch their result.
    rivals: dict[str, Run] = {
        "copy": lambda: out.data.copy_from_device_async(x.data, x.nbytes),
        "triad": lambda: triad(CUDA, 2.0, x, y, out),
        "queued dot": lambda: start_dot(CUDA, x, y),
        "dot": lambda: dot(CUDA, x, y),
        "cupy": lambda: x.sum().item(),
        "sum": lambda: total(CUDA, x),
        "reproducible": lambda: total(CUDA, x, True),
        "cupy argmin": lambda: x.argmin().item(),
        "argmin": lambda: argmin(CUDA, x),
    }
    times, name = race(rivals, 10, waiting_clock), np.dtype(dtype).name
    moved = {"copy": 2, "triad": 3, "queued dot": 2, "dot": 2}
    rates = [arrays * x.nbytes / times[rival] for rival, arrays in moved.items()]
    streams = [f"{rate / 1e9:.0f} ({rate / rates[0]:.0%})" for rate in rates]
    sums = [f"{1e3 * seconds:.3f}" for seconds in list(times.values())[len(moved) :]]
    return [name, *streams], [name, *sums, f"{times['sum'] / times['cupy']:.2f}"]


def gpu(count: int = 1 << 28) -> None:
    import cupy

    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), "\n")
    streams, sums = zip(*(_on_gpu(cupy, t, count) for t in (np.float32, np.float64)), strict=True)
    print_table(
        [["2²⁸ elements, GB/s", "Copy", "Triad", "Dot product", "With its get()"], *streams]
    )
    heading = ["2²⁸ elements, ms", "CuPy's sum", "ReduceSum", "Reproducible"]
    print_table([[*heading, "CuPy's argmin", "ReduceMinLoc", "ReduceSum ÷ CuPy"], *sums])


def hydrodynamics(side: int = 1024) -> None:
    flows = {policy.name: hydro.explosion(policy, side) for policy in hydro.policies()}
    times = race({name: flow.step for name, flow in flows.items()}, 2, waiting_clock, 3)
    results = [flow.run(0) for flow in flows.values()]
    for name, result in zip(flows, results, strict=True):
        check(f"the flow by {name}", result, results[0], 0)
    rows = [[name, f"{1e3 * t:.2f}", f"{side**2 / t / 1e6:.0f}"] for name, t in times.items()]
    print_table([[f"Hydrodynamics, {side}²", "One step, ms", "Million cells a second"], *rows])


PARTS: dict[str, Run] = {"overhead": overhead, "cpu": cpu, "gpu": gpu, "hydro": hydrodynamics}


if __name__ == "__main__":
    run_parts(PARTS, sys.argv[1:])

"""A user's program, which passes `mypy --strict` and runs. That mode reports an `ignore` that is
not needed, so each one below proves that a mistake is caught."""

from pathlib import Path
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import proteus_py as pj
from proteus_py import raja


@pj.function
def clamp(v: int, low: int, high: int) -> int:
    return min(max(v, low), high)


@pj.function(fastmath=True)
def halve(v: pj.f32) -> pj.f32:
    return v / 2


@pj.kernel(specialize=["radius"], jit="always", effort="low", device="cpu")
def smooth(radius: int, x: pj.Array[pj.f32, 1], out: NDArray[np.float32]) -> None:
    i = assert_type(pj.grid(1), int)
    for k in range(-radius, radius + 1):
        out[i] += halve(x[assert_type(clamp(i + k, 0, len(x) - 1), int)])


@pj.kernel
def count(totals: pj.Array[pj.i64]) -> None:
    column, row = pj.grid(2)
    pj.atomic.add(totals, 0, row * pj.grid_size(2)[0] + column + pj.thread_idx.z)


def launches(x: NDArray[np.float32], out: NDArray[np.float32]) -> pj.Specialization:
    smooth[2, 4](1, x, out)
    smooth.forall(np.int64(len(x)), block=4).bind(1, x, out=out)()
    count[(1, 1), (2, 2), None, 0](np.zeros(1, np.int64))
    return smooth.compile(1, x, out, grid=2, block=4)


def loops(policy: raja.Policy, x: NDArray[np.float32]) -> float:
    total, view = raja.ReduceSum(0.0), raja.View(x, raja.Layout((2, 4)))
    factor = assert_type(pj.jit_variable(2.0), float)

    def body(row: int, column: int) -> None:
        total.add(factor * view[row, column])

    raja.kernel(policy(order=(1, 0), debug=True), (range(2), range(4)), body)
    return float(total.get())


def loaded(path: Path) -> pj.Kernel:
    bundle: pj.Bundle = pj.load(path, specialize=["n"], flags=["-DN=4"])
    kernel: pj.Kernel = bundle.scale
    return kernel


def changes(code: pj.Specialization) -> list[str]:
    return assert_type(code.diff("ir"), pj.Diff).added


def cached(functions: list[pj.Function]) -> int:
    return pj.cache.info().bytes + sum(len(each.specializations) for each in functions)


def mistakes(x: NDArray[np.float32], stats: pj.Stats, code: pj.Specialization) -> None:
    pj.sync_thread()  # type: ignore[attr-defined]
    pj.cache.purge()  # type: ignore[attr-defined]
    pj.atomic.add(x, 1.0)  # type: ignore[call-arg]
    _, _ = pj.grid(3)  # type: ignore[misc]
    pj.kernel(specialise=["radius"])  # type: ignore[call-overload]
    pj.kernel(jit="never")  # type: ignore[call-overload]
    pj.kernel(fastmath="yes")  # type: ignore[call-overload]
    pj.function(device="gpu")  # type: ignore[call-overload]
    smooth(1, x, x)  # type: ignore[arg-type, call-arg]
    smooth[4](1, x, x)  # type: ignore[index]
    smooth.forall(len(x) / 2)  # type: ignore[arg-type]
    clamp(1, 2, 3).upper()  # type: ignore[attr-defined]
    pj.configure(cachedir="cache")  # type: ignore[call-arg]
    pj.configure(effort="most")  # type: ignore[arg-type]
    pj.config.jit = "off"  # type: ignore[misc]
    print(pj.config.cachedir)  # type: ignore[attr-defined]
    print(stats.kernels["smooth"].compile)  # type: ignore[attr-defined]
    print(code.ptx.splitlines())  # type: ignore[union-attr]
    pj.load("solver.cu", flag=["-O2"])  # type: ignore[call-arg]
    pj.listen(lambda event: event.kernal)  # type: ignore[attr-defined]
    raja.cuda_exec(256, tiles=(16, 16))  # type: ignore[call-arg]
    raja.forall(range(8), raja.seq_exec, print)  # type: ignore[arg-type]
    raja.ReduceSum().min(1.0)  # type: ignore[attr-defined]


pj.configure(jit="always", compile_timeout=600, cache_layers=[])
ones, sums = np.ones(8, np.float32), np.zeros(8, np.float32)
print(launches(ones, sums).constants["radius"], sums[0], loops(raja.seq_exec, ones))
print(assert_type(pj.stats().kernels["smooth"].launches, int), assert_type(pj.config.jit, str))

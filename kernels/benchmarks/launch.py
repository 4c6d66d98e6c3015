"""The host's time for a cached launch with four arguments, against C and CuPy's RawKernel."""

import ctypes
from typing import Any

import cupy
import numpy as np
import torch

import proteus_py as pj

from ..baselines import nvcc
from ..measuring import Run, check, print_table, race, temporary_cache, wall_clock

COUNT, ROUNDS = 200, 101  # few enough launches in a row that the driver's queue never fills

RAW = cupy.RawKernel(
    """extern "C" __global__ void axpy(float a, const float *x, const float *y, float *out) {
        out[threadIdx.x] = a * x[threadIdx.x] + y[threadIdx.x];
    }""",
    "axpy",
)


@pj.kernel(specialize=["a"])
def axpy(a: float, x: pj.Array, y: pj.Array, out: pj.Array) -> None:
    out[pj.thread_idx.x] = a * x[pj.thread_idx.x] + y[pj.thread_idx.x]


def _clock(run: Run, count: int) -> float:
    pj.synchronize()
    return wall_clock(run, count)


@temporary_cache()
def main() -> None:
    pj.configure(jit="always")
    host, a = np.random.default_rng(0).random((3, 32), np.float32), np.float32(2)
    x, y, c_out, raw_out, cupy_out = (cupy.asarray(host[n]) for n in (0, 1, 2, 2, 2))
    tx, ty, torch_out = (torch.from_numpy(row).cuda() for row in host)
    in_c = nvcc.library("launch.cu").launch
    c_arguments = [ctypes.c_float(a), *(ctypes.c_void_p(v.data.ptr) for v in (x, y, c_out))]

    def raw() -> None:
        for _ in range(COUNT):
            RAW((1,), (32,), (a, x, y, raw_out))

    def ours(x: Any, y: Any, out: Any) -> None:
        for _ in range(COUNT):
            axpy[1, 32](a, x, y, out)

    rivals: dict[str, Run] = {
        "C": lambda: in_c(COUNT, *c_arguments),
        "CuPy RawKernel": raw,
        "Ours, CuPy arrays": lambda: ours(x, y, cupy_out),
        "Ours, PyTorch tensors": lambda: ours(tx, ty, torch_out),
    }
    times = race(rivals, 1, _clock, ROUNDS)
    results = [c_out.get(), raw_out.get(), cupy_out.get(), torch_out.cpu().numpy()]
    for name, result in zip(times, results, strict=True):
        check(name, result, a * host[0] + host[1])
    rows = [[n, f"{1e6 * t / COUNT:.2f}", f"{t / times['C']:.2f}"] for n, t in times.items()]
    print_table([["Launch", "Host time, µs", "÷ C"], *rows])


if __name__ == "__main__":
    main()

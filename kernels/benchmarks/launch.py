"""The host's time for a cached launch with four arguments, against C and CuPy's RawKernel."""

from typing import Any

import cupy
import numpy as np
import torch

import proteus_py as pj

from ..baselines import nvcc
from ..measuring import Run, check, print_table, race, wall_clock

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


def main() -> None:
    pj.configure(jit="always")
    host = np.random.default_rng(0).random((3, 32), np.float32)
    a = np.float32(2)
    x, y, raw_out, cupy_out = (cupy.asarray(host[n]) for n in (0, 1, 2, 2))
    tx, ty, torch_out = (torch.from_numpy(row).cuda() for row in host)
    times = race(
        {
            "CuPy RawKernel": lambda: RAW((1,), (32,), (a, x, y, raw_out)),
            "Ours, CuPy arrays": lambda: axpy[1, 32](a, x, y, cupy_out),
            "Ours, PyTorch tensors": lambda: axpy[1, 32](a, tx, ty, torch_out),
        },
        *(COUNT, _clock, ROUNDS),
    )
    results: list[Any] = [raw_out.get(), cupy_out.get(), torch_out.cpu().numpy()]
    for name, result in zip(times, results, strict=True):
        check(name, result, a * host[0] + host[1])
    in_c = float(nvcc.output_of("launch.cu", str(COUNT), str(ROUNDS)))
    rows = [[name, f"{1e6 * t:.2f}", f"{t / in_c:.2f}"] for name, t in {"C": in_c, **times}.items()]
    print_table([["Launch", "Host time, µs", "÷ C"], *rows])


if __name__ == "__main__":
    main()

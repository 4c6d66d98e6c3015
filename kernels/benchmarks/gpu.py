"""Kernel times on the GPU, against nvcc and numba-cuda. Arguments name the cases to run."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import cupy
import numpy as np

import proteus_py as pj

from .. import adam, classics, filter2d
from ..baselines import numba_gpu, nvcc
from ..measuring import Run, check, generic, print_table, race

_random = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    title: str
    kernel: pj.Kernel
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: tuple[Any, ...]  # on the host
    sizes: tuple[int, ...]  # what C takes after them
    output: int  # which argument
    expected: Any
    summary: Callable[[Any], Any] = np.asarray  # the part of the output that is compared
    tolerance: float = 1e-5
    table: int | None = None  # the argument that stays on the host to be folded
    fastmath: bool = False


def _uniform(*shape: int) -> Any:
    return _random.random(shape, np.float32)


def _filter(side: int = 8192) -> Case:
    image, weights = _uniform(side, side), filter2d.star(4)
    arguments = (4, weights, image, np.full_like(image, np.nan))
    shape, expected = ((side // 32, side // 8), (32, 8)), filter2d.reference(weights, image)
    title = "9x9 star filter, 8192²"
    return Case(title, filter2d.filter2d, *shape, arguments, image.shape, 3, expected, table=1)


def _adam(fastmath: bool = False, count: int = 160_000, steps: int = 1600) -> Case:
    arguments = (adam.RATES, steps, *(_uniform(count) for _ in "gpmv"))
    options = {"specialize": adam.FOLDED, "fuse": True, "fastmath": fastmath}
    return Case(
        "Adam, 160,000 by 1,600" + fastmath * ", fast math",
        pj.kernel(adam.adam.py_func, **options),
        *((count // 256,), (256,), arguments, (count,), 3, adam.reference(*arguments)),
        tolerance=1e-3,
        fastmath=fastmath,
    )


def _matmul(side: int = 4096) -> Case:
    a, b = _uniform(side, side), _uniform(side, side)
    arguments, expected = (a, b, np.full_like(a, np.nan)), a.astype(float) @ b.astype(float)
    shape = (side // classics.TILE,) * 2, (classics.TILE,) * 2
    return Case("Tiled matmul, 4096²", classics.matmul, *shape, arguments, (side,) * 3, 2, expected)


def _reduction(blocks: int = 4224) -> Case:
    x, shape = _uniform(1 << 28), ((blocks,), (classics.BLOCK,))
    arguments, expected = (x, np.full(blocks, np.nan, np.float32)), x.sum(dtype=float)
    title = "Block reduction, 2²⁸"
    return Case(title, classics.reduction, *shape, arguments, x.shape, 1, expected, np.sum)


def _histogram(blocks: int = 4224) -> Case:
    x, bins = _uniform(1 << 28), classics.BINS
    arguments, expected = (x, np.zeros(bins, np.int32)), np.bincount((x * bins).astype(int))
    title, shape = "Histogram, 2²⁸", ((blocks,), (bins,))
    return Case(title, classics.histogram, *shape, arguments, x.shape, 1, expected, tolerance=0)


def _nbody(count: int = 65536, checked: int = 256) -> Case:
    bodies, softening = _uniform(count, 4), np.float32(0.01)
    apart = bodies[None, :, :3].astype(float) - bodies[::checked, None, :3]
    strength = bodies[:, 3] / ((apart**2).sum(2) + softening) ** 1.5
    return Case(
        "N-body, 65,536",
        *(classics.nbody, (count // 256,), (256,)),
        *((softening, bodies, np.full((count, 3), np.nan, np.float32)), (count,), 2),
        expected=(apart * strength[..., None]).sum(1),
        summary=lambda pull: pull[::checked],
        tolerance=1e-4,
    )


def _stencil(side: int = 512) -> Case:
    u, rate = _uniform(side, side, side), np.float32(0.1)
    arguments, expected = (rate, u, np.zeros_like(u)), classics.stencil_reference(float(rate), u)
    shape = (side // 32, side // 8, side), (32, 8, 1)
    return Case("3-D stencil, 512³", classics.stencil, *shape, arguments, u.shape, 2, expected)


CASES: dict[str, Callable[[], Case]] = {
    "filter": _filter,
    "adam": _adam,
    "fast-adam": partial(_adam, fastmath=True),
    "matmul": _matmul,
    "reduction": _reduction,
    "histogram": _histogram,
    "nbody": _nbody,
    "stencil": _stencil,
}


def _event_clock(run: Run, count: int) -> float:
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    run()  # keeps the GPU busy while the host starts the timed launches
    start.record()
    for _ in range(count):
        run()
    end.record()
    end.synchronize()
    return float(cupy.cuda.get_elapsed_time(start, end)) / 1e3


def _rivals(case: Case, on_gpu: list[Any]) -> dict[str, Run]:
    name, shape = case.kernel.__name__, (case.grid, case.block)
    flat = [item for a in (*on_gpu, *case.sizes) for item in (a if isinstance(a, tuple) else [a])]
    in_c = nvcc.kernels(*["--use_fast_math"] * case.fastmath).get_function(name)
    folded = [case.arguments[n] if n == case.table else a for n, a in enumerate(on_gpu)]
    rivals: dict[str, Run] = {
        "nvcc": partial(in_c, *shape, tuple(np.int32(a) if type(a) is int else a for a in flat)),
        "generic": partial(generic(case.kernel, fastmath=case.fastmath)[shape], *on_gpu),
        "specialized": partial(case.kernel[shape], *folded),
    }
    if peer := getattr(numba_gpu, name, None):
        own = [
            numba_gpu.as_array(a, sync=False) if isinstance(a, cupy.ndarray) else a for a in on_gpu
        ]
        rivals["numba-cuda"] = partial(peer[shape], *own)
    return rivals


def measure(case: Case) -> list[str]:
    on_gpu = [cupy.asarray(a) if isinstance(a, np.ndarray) else a for a in case.arguments]
    rivals = _rivals(case, on_gpu)
    for name, run in rivals.items():
        for host, device in zip(case.arguments, on_gpu, strict=True):
            if isinstance(host, np.ndarray):
                device.set(host)
        run()
        result = case.summary(on_gpu[case.output].get())
        check(f"{case.title} by {name}", result, case.expected, case.tolerance)
    times = race(rivals, 5, _event_clock)
    columns = ("nvcc", "numba-cuda", "generic", "specialized")
    return [
        case.title,
        *(f"{1e3 * times[name]:.3f}" if name in times else "" for name in columns),
        *(f"{times['nvcc'] / times[name]:.2f}" for name in columns[2:]),
    ]


def main(names: list[str]) -> None:
    pj.configure(jit="always")
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), "\n")
    heading = ["Kernel", "nvcc, ms", "numba-cuda", "Generic", "Specialized"]
    heading += ["nvcc ÷ generic", "nvcc ÷ specialized"]
    print_table([heading, *(measure(CASES[name]()) for name in names or CASES)])


if __name__ == "__main__":
    main(sys.argv[1:])

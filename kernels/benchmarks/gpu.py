"""Kernel times on the GPU, against nvcc and numba-cuda. Arguments name the cases to run."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import proteus_py as pj

from .. import adam, classics
from ..measuring import print_table, temporary_cache
from ..suite import optimizer, rivals, star_filter
from ..suite.case import Arguments, Case, Launch, spread, unwritten

_SOURCE = Path(__file__).parents[1] / "baselines" / "kernels.cu"
_random = np.random.default_rng(0)
_classic = partial(Case, source=_SOURCE, tolerance=1e-5)


def _uniform(*shape: int) -> Any:
    return _random.random(shape, np.float32)


def _fast_adam() -> Case:
    case = optimizer.case()
    kernel = pj.kernel(adam.adam.py_func, specialize=adam.FOLDED, fuse=True, fastmath=True)
    launches = (replace(case.launches[0], kernel=kernel),)
    return replace(case, title="Adam, fast math", launches=launches, tolerance=1e-3, fastmath=True)


def _matmul(side: int = 4096) -> Case:
    a, b, c = _uniform(side, side), _uniform(side, side), unwritten(side, side, dtype="f")
    return _classic(
        "Tiled matmul, 4096²",
        launches=(Launch.over(classics.matmul, (side, side), (classics.TILE,) * 2),),
        arguments={"a": a, "b": b, "c": c, "rows": side, "inner": side, "columns": side},
        reference=lambda: {"c": a.astype(float) @ b.astype(float)},
    )


def _reduction(count: int = 1 << 28, blocks: int = 4224) -> Case:
    x, size = _uniform(count), classics.BLOCK
    owners = np.arange(count // size) % blocks
    return _classic(
        "Block reduction, 2²⁸",
        launches=(Launch(classics.reduction, (blocks,), (size,)),),
        arguments={"x": x, "sums": unwritten(blocks, dtype="f"), "count": count},
        reference=lambda: {"sums": np.bincount(owners, x.reshape(-1, size).sum(1, float))},
    )


def _histogram(count: int = 1 << 28, blocks: int = 4224) -> Case:
    x, bins = _uniform(count), classics.BINS
    return _classic(
        "Histogram, 2²⁸",
        launches=(Launch(classics.histogram, (blocks,), (bins,)),),
        arguments={"x": x, "counts": np.zeros(bins, np.int32), "count": count},
        reference=lambda: {"counts": np.bincount((x * bins).astype(int))},
        tolerance=0,
    )


def _nbody(count: int = 65536) -> Case:
    bodies, softening, (_, checked) = _uniform(count, 4), np.float32(0.01), spread(count, 256)
    apart = bodies[None, :, :3].astype(float) - bodies[checked, None, :3]
    strength = bodies[:, 3] / ((apart**2).sum(2) + softening) ** 1.5
    pull = unwritten(count, 3, dtype="f")
    return _classic(
        "N-body, 65,536",
        launches=(Launch.over(classics.nbody, (count,), (256,)),),
        arguments={"softening": softening, "bodies": bodies, "pull": pull, "count": count},
        reference=lambda: {"pull": (apart * strength[..., None]).sum(1)},
        sample=checked,
        tolerance=1e-4,
    )


def _stencil(side: int = 512) -> Case:
    u, rate = _uniform(side, side, side), np.float32(0.1)
    sizes = dict.fromkeys(("depth", "height", "width"), side)
    return _classic(
        "3-D stencil, 512³",
        launches=(Launch.over(classics.stencil, u.shape, (32, 8, 1)),),
        arguments={"rate": rate, "u": u, "out": np.zeros_like(u), **sizes},
        reference=lambda: {"out": classics.stencil_reference(float(rate), u)},
    )


CASES: dict[str, Callable[[], Case]] = {
    "filter": star_filter.case,
    "adam": optimizer.case,
    "fast-adam": _fast_adam,
    "matmul": _matmul,
    "reduction": _reduction,
    "histogram": _histogram,
    "nbody": _nbody,
    "stencil": _stencil,
}


@dataclass(frozen=True)
class Numba:
    case: Case

    def bind(self, arrays: Arguments) -> Callable[[], None]:
        from ..baselines import numba_gpu

        [launch] = self.case.launches
        own = {name: numba_gpu.as_array(array, sync=False) for name, array in arrays.items()}
        kernel = getattr(numba_gpu, launch.kernel.__name__)[launch.grid, launch.block]
        return partial(kernel, *launch.select({**self.case.arguments, **own}))


@temporary_cache()
def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in CASES]:
        raise SystemExit(f"there is no case {unknown[0]}; choose from {', '.join(CASES)}")
    from ..suite import kernel_time  # needs CuPy

    pj.configure(jit="always")
    gpu, target = kernel_time.device()
    print(gpu, "\n")
    rows = [["Kernel", "nvcc, ms", "numba-cuda", "Generic", "Specialized"]]
    rows[0] += ["nvcc ÷ generic", "nvcc ÷ specialized"]
    for case in (CASES[name]() for name in names or CASES):
        ours = {"generic": rivals.unspecialized(case), "specialized": rivals.specialized(case)}
        peers = {"numba-cuda": Numba(case)} if case.source == _SOURCE else {}
        times = kernel_time.measure(case, {"nvcc": rivals.nvcc(case, target), **peers, **ours})
        columns = ("nvcc", "numba-cuda", *ours)
        figures = (f"{1e3 * times[name]:.3f}" if name in times else "" for name in columns)
        rows.append(
            [case.title, *figures, *(f"{times['nvcc'] / times[name]:.2f}" for name in ours)]
        )
    print_table(rows)


if __name__ == "__main__":
    main(sys.argv[1:])

"""The host's time for a call inside PyTorch and JAX, against Triton and a handler in C++.

It runs on the GPU if there is one. On the CPU, where there is no Triton, PyTorch's rival is an
operator in Python around its own addition.
"""

import ctypes
import functools
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import proteus_py as pj

from .. import baselines
from ..measuring import Run, check, print_table, race, temporary_cache, wall_clock

SIZE, ROUNDS = 32, 101
CHAIN = 50  # so many calls follow each other, too few to fill the driver's queue
ON_GPU = pj.gpu_available()


@pj.kernel
def add_one(x: pj.Array, y: pj.Array) -> None:
    y[pj.grid(1)] = x[pj.grid(1)] + 1


def _chain(step: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def chain(x: Any) -> Any:
        for _ in range(CHAIN):
            x = step(x)
        return x

    return chain


def _clock(run: Run, count: int) -> float:
    if ON_GPU:
        pj.synchronize()
    return wall_clock(run, count)


def _row(route: str, rival: str, ours: Run, theirs: Run) -> list[str]:
    times = race({"ours": ours, rival: theirs}, 1, _clock, ROUNDS)
    for name, run in zip(times, (ours, theirs), strict=True):
        check(f"{route}, {name}", np.array(run().tolist()), np.full(SIZE, CHAIN))
    each = [f"{1e6 * seconds / CHAIN:.2f}" for seconds in times.values()]
    return [route, each[0], rival, each[1], f"{times['ours'] / times[rival]:.2f}"]


def _in_pytorch() -> Iterator[list[str]]:
    import torch

    def bare(x: Any) -> Any:
        y = torch.empty_like(x)
        add_one.forall(x.shape[0])(x, y)
        return y

    operator = pj.torch.custom_op(
        "benchmark::add_one",
        add_one,
        outputs={"y": lambda x: torch.empty_like(x)},
        count=lambda x: x.shape[0],
    )
    if ON_GPU:
        from ..baselines import triton_add

        rival, their_bare, their_operator = "Triton", triton_add.bare, triton_add.operator
    else:

        @torch.library.custom_op("baseline::add_one", mutates_args=())
        def their_operator(x: torch.Tensor) -> torch.Tensor:
            return x + 1

        their_operator.register_fake(lambda x: torch.empty_like(x))
        rival, their_bare = "An operator in Python", their_operator
    x = torch.zeros(SIZE, device="cuda" if ON_GPU else "cpu")
    compile_ = functools.partial(torch.compile, fullgraph=True)
    for route, prepare, steps in (
        ("Bare, in a compiled graph", compile_, (bare, their_bare)),
        ("An operator, in a compiled graph", compile_, (operator, their_operator)),
        ("An operator, called eagerly", lambda function: function, (operator, their_operator)),
    ):
        yield _row(route, rival, *(functools.partial(prepare(_chain(s)), x) for s in steps))


def _handler(headers: str) -> Any:
    gpu = ["nvcc", "-arch=native", "-Xcompiler=-fPIC"]
    command = [
        *(gpu if ON_GPU else ["c++", "-xc++", "-fPIC"]),
        "-O3",
        "-std=c++17",
        "-w",
        "-shared",
    ]
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(baselines.__path__[0], "xla_handler.cu"), Path(folder, "handler.so")
        subprocess.run([*command, f"-I{headers}", "-o", built, source], check=True)
        return ctypes.CDLL(str(built)).add_one


def _in_jax() -> list[str]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    handler = jax.ffi.pycapsule(_handler(jax.ffi.include_dir()))
    jax.ffi.register_ffi_target("add_one", handler, platform="CUDA" if ON_GPU else "cpu")
    x, y = jax.numpy.zeros(SIZE), jax.ShapeDtypeStruct((SIZE,), np.float32)
    steps = lambda x: pj.jax.call(add_one.forall(SIZE), x, y), jax.ffi.ffi_call("add_one", y)
    # JAX may return before its own thread has made the calls, so this waits for the result.
    runs = (lambda f=jax.jit(_chain(step)): f(x).block_until_ready() for step in steps)  # noqa: B008
    return _row("In jax.jit", "A handler in C++", *runs)


@temporary_cache()
def main() -> None:
    pj.configure(jit="always")
    heading = ["Route", "Ours, µs", "Rival", "Theirs, µs", "Ours ÷ theirs"]
    print_table([heading, *_in_pytorch(), _in_jax()])


if __name__ == "__main__":
    main()

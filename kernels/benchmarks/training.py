"""A training step with one table-driven layer, against the code that torch.compile writes for it.

The layer is a sparse bilinear product, as in equivariant networks: each row (i, j, k) of the table
adds a multiple of x[i] * y[j] to out[k]. All rivals are compiled whole and compute in float32.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import proteus_py as pj

from ..measuring import Run, check, print_table, race, temporary_cache, wall_clock

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WIDTH, TERMS, BATCH = 16, 128, 1 << (21 if DEVICE == "cuda" else 15)

_random = np.random.default_rng(0)
_chosen = np.sort(_random.choice(WIDTH**3, TERMS, replace=False))
ROWS = np.stack(np.unravel_index(_chosen, (WIDTH,) * 3), 1).astype(np.int32)
FACTORS = _random.standard_normal(TERMS).astype(np.float32)


@pj.kernel(specialize=["rows", "factors"])
def couple(rows: pj.Array, factors: pj.Array, x: pj.Array, y: pj.Array, out: pj.Array) -> None:
    item, total = pj.grid(1), pj.local_array(WIDTH, pj.f32)
    for k in range(WIDTH):
        total[k] = 0
    for n in range(len(factors)):
        total[rows[n, 2]] += factors[n] * x[rows[n, 0], item] * y[rows[n, 1], item]
    for k in range(WIDTH):
        out[k, item] = total[k]


@pj.kernel(specialize=["rows", "factors"])
def couple_backward(
    rows: pj.Array,
    factors: pj.Array,
    x: pj.Array,
    y: pj.Array,
    grad_out: pj.Array,
    grad_x: pj.Array,
    grad_y: pj.Array,
) -> None:
    item, for_x, for_y = pj.grid(1), pj.local_array(WIDTH, pj.f32), pj.local_array(WIDTH, pj.f32)
    for k in range(WIDTH):
        for_x[k] = for_y[k] = 0
    for n in range(len(factors)):
        share = factors[n] * grad_out[rows[n, 2], item]
        for_x[rows[n, 0]] += share * y[rows[n, 1], item]
        for_y[rows[n, 1]] += share * x[rows[n, 0], item]
    for k in range(WIDTH):
        grad_x[k, item], grad_y[k, item] = for_x[k], for_y[k]


def _ours() -> Any:
    def like_x(x: Any) -> Any:
        return torch.empty_like(x)

    shared = {"count": lambda x: x.shape[1], "constants": {"rows": ROWS, "factors": FACTORS}}
    gradients = {"grad_x": like_x, "grad_y": like_x}
    backward = pj.torch.custom_op("benchmark::back", couple_backward, outputs=gradients, **shared)
    return pj.torch.custom_op(
        "benchmark::couple", couple, outputs={"out": like_x}, backward=backward, **shared
    )


def _rivals() -> dict[str, Callable[[Any, Any], Any]]:
    i, j, k = torch.from_numpy(ROWS).to(DEVICE).long().T.contiguous()
    factors = torch.from_numpy(FACTORS).to(DEVICE)
    terms = list(zip(ROWS.tolist(), FACTORS.tolist(), strict=True))
    terms = [[(a, b, f) for (a, b, c), f in terms if c == n] for n in range(WIDTH)]

    def indexed(x: Any, y: Any) -> Any:
        return torch.zeros_like(x).index_add(0, k, factors[:, None] * x[i] * y[j])

    def unrolled(x: Any, y: Any) -> Any:
        x, y = x.unbind(), y.unbind()
        return torch.stack([sum(f * x[a] * y[b] for a, b, f in each) for each in terms])

    return {"Ours": _ours(), "Indexed by the table": indexed, "Written out term by term": unrolled}


def _clock(run: Run, count: int) -> float:
    finish = torch.cuda.synchronize if DEVICE == "cuda" else lambda: None
    finish()
    return wall_clock(run, count) + wall_clock(finish, 1)


@temporary_cache()
def main() -> None:
    pj.configure(jit="always")
    torch.manual_seed(0)
    x, y, wanted = torch.randn(3, WIDTH, BATCH, device=DEVICE)
    start = torch.rand(2, WIDTH, 1, device=DEVICE)

    def loss(layer: Any, left: Any, right: Any) -> Any:
        return (layer(left * x, right * y) - wanted).square().mean()

    def step(loss: Any, weights: list[Any]) -> Any:
        gradients = torch.autograd.grad(loss(*weights), weights)
        with torch.no_grad():
            torch._foreach_add_(weights, gradients, alpha=-1e-3)
        return gradients

    def trainer(loss: Any) -> Run:
        return functools.partial(step, loss, [w.clone().requires_grad_() for w in start])

    layers = _rivals()
    expected = torch.cat(trainer(functools.partial(loss, layers["Indexed by the table"]))())
    steps = {
        name: trainer(functools.partial(torch.compile(loss, fullgraph=True, dynamic=False), layer))
        for name, layer in layers.items()
    }
    for name, run in steps.items():
        check(name, torch.cat(run()).cpu().numpy(), expected.cpu().numpy(), 1e-4)
    times = race(steps, 5, _clock)
    rows = [[name, f"{1e3 * t:.2f}", f"{t / times['Ours']:.2f}"] for name, t in times.items()]
    print_table([["The layer", "A step, ms", "÷ ours"], *rows])


if __name__ == "__main__":
    main()

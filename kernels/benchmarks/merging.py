"""What `raja.merge_loops` gains: the same steps inside a block and outside one, and with Numba.

Arguments name the parts to run: cpu, gpu. The default is all that can run here. The loops always
run merged, so a loss shows here that `jit="auto"` would measure and avoid.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import proteus_py as pj
from proteus_py import raja

from .. import hydro, time_steps
from ..measuring import Run, check, print_table, race, wall_clock
from .parts import run_parts, waiting_clock

DT, SHIFT, SMALL = 1e-3, 1e-6, 1000


class Work(NamedTuple):
    """One rival's own copy of a problem."""

    step: Run
    arrays: Callable[[], list[Any]]


def _random(size: int) -> Any:
    """It repeats, since a large array of random numbers takes long to make."""
    return np.resize(np.random.default_rng(0).random(100_003), size)


def _compiled(function: Any, is_whole: bool) -> Any:
    from numba import njit

    return njit(function) if is_whole else function


def chain(size: int, policy: raja.Policy, place: Any) -> Work:
    start, totals = _random(size), [0.0]
    arrays = [place(start) for _ in range(4)]

    def step() -> None:
        totals[0] = time_steps.chain(policy, DT, *arrays).get()

    return Work(step, lambda: [*arrays[:2], np.array(totals)])


def numba_chain(size: int, is_whole: bool) -> Work:
    from ..baselines import numba_steps

    arrays, totals = [_random(size) for _ in range(4)], [0.0]
    function = _compiled(numba_steps.chain, is_whole)

    def step() -> None:
        totals[0] = function(DT, *arrays)

    return Work(step, lambda: [*arrays[:2], np.array(totals)])


def _solver(size: int, policy: raja.Policy, place: Any) -> time_steps.ConjugateGradients:
    return time_steps.ConjugateGradients(policy, place, np.pad(_random(size), 1), SHIFT)


def gradients(size: int, policy: raja.Policy, place: Any) -> Work:
    solver = _solver(size, policy, place)
    return Work(solver.step, lambda: [solver.x])


def numba_gradients(size: int, is_whole: bool) -> Work:
    from ..baselines import numba_steps

    own = _solver(size, raja.seq_exec, np.array)
    function = _compiled(numba_steps.conjugate_gradients, is_whole)

    def step() -> None:
        own.residual = function(own.diagonal, own.residual, own.x, own.r, own.p, own.q)

    return Work(step, lambda: [own.x])


def flow(size: int, policy: raja.Policy, place: Any) -> Work:
    own = hydro.explosion(policy, round(math.sqrt(size)))
    return Work(own.step, lambda: [own.cells.data])


def numba_flow(size: int, is_whole: bool) -> Work:
    from ..baselines import numba_steps

    own = hydro.explosion(raja.seq_exec, round(math.sqrt(size)))
    cells, fluxes = (view.data.reshape(view.shape) for view in (own.cells, own.fluxes))
    function = _compiled(numba_steps.hydrodynamics, is_whole)

    def step() -> None:
        function(own.steps, own.spacing, cells, fluxes)
        own.steps += 1

    return Work(step, lambda: [own.cells.data])


def _messages(size: int, place: Any) -> list[tuple[Any, Any, Any]]:
    """Of five fields, from a tenth of `size` elements up to all of it."""
    random, fields = np.random.default_rng(0), [place(_random(100 * size) + n) for n in range(5)]
    halos = [np.sort(random.integers(0, 100 * size, size * n // 10)) for n in range(1, 11)]
    return [(field, place(h), place(np.zeros(len(h)))) for field in fields for h in halos]


def packing(size: int, policy: raja.Policy, place: Any) -> Work:
    messages = _messages(size, place)

    return Work(partial(time_steps.pack, policy, messages), lambda: [m[2] for m in messages])


def numba_packing(size: int, is_whole: bool) -> Work:
    from numba.typed import List

    from ..baselines import numba_steps

    messages = _messages(size, np.array)
    given = List(messages) if is_whole else messages
    step = partial(_compiled(numba_steps.pack, is_whole), given)
    return Work(step, lambda: [m[2] for m in messages])


class Case(NamedTuple):
    title: str
    ours: Callable[[int, raja.Policy, Any], Work]
    numba: Callable[[int, bool], Work]
    large: dict[str, int]  # by device
    steps: int = 4  # in each block, as a program puts its loop over time inside one


CASES = [
    Case("Five loops and a sum", chain, numba_chain, {"cpu": 1 << 23, "gpu": 1 << 24}),
    Case("Conjugate gradients", gradients, numba_gradients, {"cpu": 1 << 23, "gpu": 1 << 24}),
    Case("Hydrodynamics", flow, numba_flow, {"cpu": 1 << 18, "gpu": 1 << 22}),
    Case("50 packing loops", packing, numba_packing, {}, steps=1),
]


def _repeat(work: Work, steps: int, block: Callable[[], Any] | None) -> None:
    if block is None:
        for _ in range(steps):
            work.step()
        return
    with block():
        _repeat(work, steps, None)


def _on_host(work: Work) -> Any:
    def fetched(array: Any) -> Any:
        return array.to_host() if isinstance(array, pj.DeviceArray) else array

    return np.concatenate([fetched(array) for array in work.arrays()])


def _row(case: Case, size: int, policy: raja.Policy, with_numba: bool) -> list[str]:
    place = pj.to_device if policy.device == "gpu" else np.array
    works = {name: case.ours(size, policy, place) for name in ("separate", "merged")}
    if with_numba:
        works |= {"loops": case.numba(size, False), "whole": case.numba(size, True)}
    blocks = {"merged": raja.merge_loops}
    rivals = {n: partial(_repeat, work, case.steps, blocks.get(n)) for n, work in works.items()}
    for run in rivals.values():
        run()
    for name in list(works)[2:]:  # their sums have another order, so they drift apart later
        check(f"{case.title} by Numba", _on_host(works[name]), _on_host(works["merged"]), 1e-9)
    clock = waiting_clock if policy.device == "gpu" else wall_clock
    times = race(rivals, 10, clock, 15) if size == SMALL else race(rivals, 1, clock, 5)
    if not np.array_equal(_on_host(works["merged"]), _on_host(works["separate"])):
        raise SystemExit(f"{case.title}: the merged loops give other bits")
    stats = pj.stats().merges
    pj.reset_stats()
    if any(each.separate_runs for each in stats) or max(len(each.loops) for each in stats) < 2:
        raise SystemExit(f"{case.title} was not merged: {', '.join(map(str, stats))}")
    spans = [f"{1e6 * seconds / case.steps:.1f}" for seconds in times.values()]
    gain = f"{times['separate'] / times['merged']:.2f}"
    return [case.title, f"{size:,}", *spans[:2], gain, *(spans[2:] or ["", ""])]


def _table(policy: raja.Policy, sizes: Callable[[Case], list[int]], with_numba: bool) -> None:
    rows = [[f"{policy.name}, µs a step", "Elements", "Separate", "Merged", "Gain"]]
    rows[0] += ["Numba, a call for each loop", "Numba, one call"]
    rows += [_row(case, size, policy, with_numba) for case in CASES for size in sizes(case)]
    print_table([row if with_numba else row[:-2] for row in rows])


def _both_sizes(device: str, case: Case) -> list[int]:
    return [case.large[device], SMALL] if case.large else [SMALL]


def cpu() -> None:
    _table(raja.parallel_exec, partial(_both_sizes, "cpu"), with_numba=False)
    _table(raja.simd_exec, partial(_both_sizes, "cpu"), with_numba=True)


def gpu() -> None:
    _table(raja.cuda_exec(256), partial(_both_sizes, "gpu"), with_numba=False)


PARTS: dict[str, Run] = {"cpu": cpu, "gpu": gpu}


if __name__ == "__main__":
    run_parts(PARTS, sys.argv[1:])

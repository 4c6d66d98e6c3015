"""What merge_loops merges, and that the results are those of the loops in order."""

import contextlib
import re

import numpy as np
import pytest
from loop_policies import (
    blocks_on_cpu,
    each_device,
    each_kind_of_policy,
    each_policy,
    fetched,
    placed,
)

import proteus_py as pj
from kernels import hydro, time_steps
from proteus_py import raja
from proteus_py.raja.merging import grouping, launches

LARGE = 70_000  # too many points to share a launch


@pytest.fixture(autouse=True)
def fresh_stats():
    pj.reset_stats()


def ran():
    """How each launch ran, with its number of loops."""
    stats = pj.stats().merges
    pj.reset_stats()
    assert not any(each.separate_runs for each in stats), stats
    return sorted((each.how, len(each.loops)) for each in stats for _ in range(each.runs))


def compare(policy, program, *arrays):
    """Runs a program in a block and outside one. Returns the limits in the stats."""
    results = []
    for block in (contextlib.nullcontext, raja.merge_loops):
        own = [placed(policy, array) for array in arrays]
        with block():
            answer = program(policy, *own)
        results.append([np.asarray(answer).tobytes(), *(fetched(a).tobytes() for a in own)])
    assert results[0] == results[1]
    return " ".join(each.limit for each in pj.stats().merges)


def numbers(count, size=LARGE):
    return np.random.default_rng(0).normal(size=(count, size))


@each_kind_of_policy
def test_a_chain_and_its_sum_are_one_kernel_with_the_same_bits(policy):
    size = 3000 if policy.name == "blocks_on_cpu" else LARGE
    compare(policy, lambda p, *a: time_steps.chain(p, 0.1, *a).get(), *numbers(4, size))
    (name,) = (name for name in pj.stats().kernels if "+" in name)
    assert name.startswith("chain.drift+chain.pull") and pj.stats().kernels[name].launches == 1
    assert ran() == [("fused", 6)]


@each_device
def test_a_product_does_not_fuse_with_the_next_loop_s_sum(policy):
    def program(policy, x, y, z):
        def multiply(i):
            z[i] = x[i] * y[i]

        def add(i):
            x[i] = z[i] - 1.0

        raja.forall(policy, range(LARGE), multiply)
        raja.forall(policy, range(LARGE), add)
        return 0

    x = 1 + numbers(1)[0] / 1e6
    compare(policy(fuse=True), program, x, 2 - x, x)
    assert ran() == [("fused", 2)]
    assert "fastmath" in compare(policy(fastmath=True), program, x, 2 - x, x)


def test_a_gpu_s_merged_kernel_keeps_values_in_registers_and_rounds_each_product(monkeypatch):
    texts, make = [], launches.merged_kernel

    class Compiling:
        def __init__(self, *given):
            self.kernel = make(*given)

        def forall(self, count, block, stream):
            shape = {"count": count, "block": block, "target": "sm_90"}
            return lambda *arguments: texts.append(self.kernel.compile(*arguments, **shape).ptx)

    monkeypatch.setattr(launches, "merged_kernel", Compiling)
    with raja.merge_loops():
        time_steps.chain(blocks_on_cpu(128), 0.1, *numbers(4))
    (ptx,) = texts
    # It reads x and v, and the block's earlier sum.
    assert len(re.findall(r"ld\.global", ptx)) == 3
    assert "mul.rn.f64" in ptx and not re.search(r"fma\.|(mul|add)\.f64", ptx)


@each_device
def test_conjugate_gradients_take_three_launches_for_six_loops(policy):
    def program(policy):
        solver = time_steps.ConjugateGradients(policy, lambda a: placed(policy, a), b, 0.01)
        for _ in range(2):
            solver.step()
        return fetched(solver.x) if policy.device == "gpu" else solver.x

    b = np.pad(numbers(1)[0], 1)
    assert "`ConjugateGradients.step.multiply` may meet other iterations" in compare(
        policy, program
    )
    assert ran() == [*[("alone", 1)] * 2, *[("fused", 2)] * 2, *[("fused", 3)] * 2]


@each_policy
@pytest.mark.parametrize("is_much", [False, True])
def test_small_independent_loops_share_a_launch(policy, is_much, monkeypatch):
    def program(policy, field, *others):
        time_steps.pack(
            policy, [(field, *pair) for pair in zip(others[:4], others[4:], strict=True)]
        )
        return 0

    if is_much:  # enough work to wake a CPU's other cores for
        monkeypatch.setattr(grouping, "_FEW_INSTRUCTIONS", 0)
    halos = [np.arange(0, 9000, step) for step in (1, 2, 3, 900 + 200 * is_much)]
    compare(policy, program, *numbers(1, 9000), *halos, *(np.zeros(len(h)) for h in halos))
    is_spread = policy.block or (is_much and policy is raja.parallel_exec)
    assert ran() == [("side by side" if is_spread else "in turn", 4)]


@each_kind_of_policy
def test_small_dependent_loops_run_in_turn_in_one_launch(policy):
    def program(policy, x, y):
        total = raja.ReduceSum(0.0)

        def smooth(i):
            y[i] = x[i - 1] + x[i + 1]

        def mirror(i):
            x[i] = y[999 - i] / 3
            total.add(x[i])

        raja.forall(policy, range(1, 999), smooth)
        raja.forall(policy, range(1000), mirror)
        raja.forall(policy, range(1, 999), smooth)
        return total.get()

    compare(policy, program, *numbers(2, 1000))
    assert ran() == [("in turn", 3)]


@each_device
def test_the_hydrodynamics_has_the_same_bits(policy):
    flows = [hydro.explosion(policy, 24) for _ in range(2)]
    for flow, block in zip(flows, (contextlib.nullcontext, raja.merge_loops), strict=True):
        with block():
            flow.step()
            flow.longest_step()
    assert np.array_equal(*(fetched(flow.cells.data) for flow in flows))
    if policy is raja.cuda_exec:  # there, one block runs loops in turn only if they are short
        counts = [count for _, count in ran()]
        assert sum(counts) == 8 > len(counts)
    else:
        assert ran() == [("alone", 1), ("in turn", 7)]


def copy(policy, source, target, indices=None):
    def body(i):
        target[i] = source[i] + 1

    raja.forall(policy, indices or range(len(target)), body)


def test_a_repeated_block_follows_the_real_overlaps_of_its_arrays():
    def program(policy, x, y, z):
        copy(policy, x[:LARGE], y[:LARGE])
        copy(policy, y[shift : shift + LARGE], z[:LARGE])
        return 0

    for shift, expected in [(0, "fused"), (2, "alone"), (0, "fused"), (LARGE, "fused")]:
        limits = compare(raja.parallel_exec, program, *numbers(3, 2 * LARGE))
        assert {how for how, _ in ran()} == {expected}
        assert ("in `source`" in limits) == (shift == 2)


def test_a_repeated_block_follows_the_numbers_that_decide_addresses():
    def program(policy, x, y, z):
        def gather(i):
            z[i] = y[i + shift] + step

        copy(policy, x, y, range(LARGE))
        raja.forall(policy, range(LARGE), gather)
        return 0

    for step, shift in enumerate([0, 1, 0, 0]):
        compare(raja.parallel_exec, program, *numbers(3, LARGE + 2))
        assert ran() == ([("alone", 1)] * 2 if shift else [("fused", 2)])


@each_device
def test_a_loop_passes_others_to_join_its_own_kind_and_runs_inside_a_wider_nest(policy):
    def program(policy, x, y, z, other):
        def inner(j, i):
            z[j, i] = y[j, i] * x[j, i - 1]

        def whole(j, i):
            y[j, i] = x[j, i] + 1

        raja.kernel(policy, (range(300), range(300)), whole)
        copy(policy, other, other)
        raja.kernel(policy, (range(1, 299), range(1, 299)), inner)
        return 0

    compare(policy, program, *numbers(3, 90_000).reshape(3, 300, 300), *numbers(1))
    assert ran() == [("alone", 1), ("fused", 2)]


@each_device
def test_sums_keep_their_order_when_a_reducer_is_in_two_loops(policy):
    def program(policy, x, y):
        total = raja.ReduceSum(0.0)
        for array in (x, y):
            raja.forall(policy, range(LARGE), lambda i: total.add(array[i]))  # noqa: B023
        total.add(0.1)
        return total.get()

    assert "has a reducer of" in compare(policy, program, *numbers(2))


def test_the_least_of_two_zeros_keeps_its_sign_beside_an_ordered_sum():
    def program(policy, x):
        least, total = raja.ReduceMin(1.0), raja.ReduceSum(0.0)
        raja.forall(policy, range(LARGE), lambda i: least.min(x[i]))
        raja.forall(policy, range(LARGE), lambda i: total.add(x[i]))
        return least.get(), total.get()

    x = np.ones(LARGE)
    x[[1, 32]] = 0.0, -0.0
    assert "another order" in compare(raja.seq_exec, program, x)


@each_device
def test_lists_index_sets_tables_scans_and_teams_keep_their_places(policy):
    def program(policy, x, y, indices):
        weights = pj.jit_variable(np.array([2.0, 3.0]))

        def weigh(i):
            x[i] = y[i] * weights[i & 1]

        def reverse(team):
            for i in team.thread_loop(100):
                y[i] = x[99 - i]

        copy(policy, x, y, raja.IndexSet([range(10), raja.ListSegment([50, 20])]))
        raja.forall(policy, indices, weigh)
        raja.forall(policy, pj.jit_variable(range(3)), weigh)
        raja.inclusive_scan(policy, x, op="max")
        copy(policy, x, y, [7, 5])
        copy(policy, y, x)
        raja.launch(policy, 1, 32, reverse)
        copy(policy, y, x, range(0))
        return 0

    compare(policy, program, *numbers(2, 100), np.array([50, 3, 9]))
    assert ("in turn", 3 if policy.block else 4) in ran()  # a list's copy to a GPU runs the queue


def test_loops_with_more_arrays_than_a_launch_takes_are_split():
    arrays = np.zeros((16, 40, 2))

    def fill(rows):
        def body(i):
            rows[0][i] = rows[1][i] + 1

        raja.forall(raja.seq_exec, range(2), body)

    with raja.merge_loops():
        for rows in arrays:
            fill(tuple(rows))
    assert arrays[:, 0].all() and ran() == [("in turn", 8)] * 2


def test_a_fused_kernel_that_is_split_keeps_each_loop_s_indices():
    def program(policy, x):
        ballast = tuple(np.zeros((130, 1)))

        def body(i):
            x[i] += len(ballast)

        for start, stop in [(0, LARGE), (0, LARGE), (0, LARGE - 9), (9, LARGE)]:
            raja.forall(policy, range(start, stop), body)
        return 0

    assert "more than one launch can take" in compare(raja.seq_exec, program, *numbers(1))


def test_one_block_of_a_gpu_takes_dependent_loops_only_if_they_are_short():
    def program(policy, x, y):
        def smooth(i):
            y[i] = x[i] + x[i + 1]

        def back(i):
            x[i] = y[i + 1]

        raja.forall(policy, range(len(x) - 1), smooth)
        raja.forall(policy, range(len(x) - 1), back)

    for size, expected in (1000, [("in turn", 2)]), (4000, [("alone", 1)] * 2):
        compare(blocks_on_cpu, program, *numbers(2, size))
        assert ran() == expected

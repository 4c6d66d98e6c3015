import itertools

import numpy as np
import pytest
from loop_policies import each_kind_of_policy, each_policy, fetched, placed

import proteus_py as pj
from proteus_py import raja


def order_of_visits(policy, segments):
    seen, count = np.zeros((100, len(segments)), np.int64), np.zeros((), np.int64)

    def body(*indices):
        seen[count[()]] = indices
        count[()] += 1

    raja.kernel(policy, segments, body)
    return list(map(tuple, seen[:count].tolist()))


def test_the_policy_chooses_the_order_and_the_tiles():
    segments = (range(-1, 4), [7, 2, 5], range(0, 4, 2))
    points = list(itertools.product(*segments))
    assert order_of_visits(raja.seq_exec, segments) == points

    def rank(point):
        return [segment.index(index) for segment, index in zip(segments, point, strict=True)]

    def permuted(point):
        i, j, k = rank(point)
        return k, i, j

    def tiled(point):
        k, i, j = permuted(point)
        return k, i // 3, j // 2, i, j

    policy = raja.seq_exec(order=(2, 0, 1))
    assert order_of_visits(policy, segments) == sorted(points, key=permuted)
    assert order_of_visits(policy(tile=(3, 2, 1)), segments) == sorted(points, key=tiled)


@each_kind_of_policy
@pytest.mark.parametrize(
    "options",
    [{}, {"order": (2, 0, 1), "collapse": 2}, {"tile": (2, 4, 8)}, {"tile": (8, 16, 32)}],
    ids=str,
)
def test_a_nest_visits_each_point_once(policy, options):
    counts = placed(policy, np.zeros((12, 21, 40), np.int32))

    def body(i, j, k):
        counts[i, j, k] += 1

    raja.kernel(policy(**options), (range(1, 11), range(20), range(38, 2, -1)), body)
    expected = np.zeros((12, 21, 40))
    expected[1:11, :20, 3:39] = 1
    assert np.array_equal(fetched(counts), expected)


@each_kind_of_policy
def test_a_nest_may_have_more_loops_than_a_grid_has_axes(policy):
    shape, total = (3, 2, 5, 4, 3), raja.ReduceSum(0)
    x = np.arange(360).reshape(shape)
    there = placed(policy, x)
    raja.kernel(policy, tuple(map(range, shape)), lambda *at: total.add(there[at] * at[2]))
    assert total.get() == (x * np.arange(5)[:, None, None]).sum()


@pytest.mark.gpu
def test_an_outer_loop_may_be_longer_than_a_grid():
    out = pj.device_array((600_000, 32), np.int32)

    def body(i, j):
        out[i, j] = 32 * i + j

    raja.kernel(raja.cuda_exec, tuple(map(range, out.shape)), body)
    assert np.array_equal(out.to_host().ravel(), np.arange(out.size))


@each_kind_of_policy
@pytest.mark.parametrize("tile", [None, (16, 8)])
def test_loops_that_are_not_collapsed_run_in_order(policy, tile):
    x = np.random.default_rng(0).integers(0, 9, (300, 70))
    sums = placed(policy, x)

    def body(j, i):
        sums[j, i] += sums[j - 1, i]

    raja.kernel(policy(order=(1, 0), collapse=1, tile=tile), (range(1, 300), range(70)), body)
    assert np.array_equal(fetched(sums), x.cumsum(0))


@each_policy
def test_a_team_shares_memory_across_its_barrier(policy):
    x = np.arange(37.0 * 50).reshape(37, 50)
    source, out = placed(policy, x, np.zeros((50, 37)))
    side = pj.jit_variable(8)

    def transpose(team):
        tile = team.shared_array((side, side), source.dtype)
        for top in team.team_loop(range(0, 37, side), axis=1):
            for left in team.team_loop(range(0, 50, side), axis=0):
                rows, columns = min(side, 37 - top), min(side, 50 - left)
                for j in team.thread_loop(rows, axis=1):
                    for i in team.thread_loop(columns, axis=0):
                        tile[j, i] = source[top + j, left + i]
                team.sync()
                for k in team.thread_loop(rows * columns):
                    out[left + k // rows, top + k % rows] = tile[k % rows, k // rows]
                team.sync()

    raja.launch(policy, (4, 5), (8, 4), transpose)
    assert np.array_equal(fetched(out), x.T)


@each_policy
def test_each_team_runs_once_and_can_reduce(policy):
    total, last = raja.ReduceSum(0), raja.ReduceMaxLoc(-1, (-1, -1, -1))

    def body(team):
        own = team.shared_array(6, np.int64)
        for k in team.thread_loop(6):
            own[k] = k
        team.sync()
        for number in team.team_loop(70 * 30 * 2):
            for k in team.thread_loop(6):
                total.add(number * own[5 - k])
            last.maxloc(number, team.index)

    raja.launch(policy, (70, 30, 2), (2, 2), body)
    assert total.get() == 15 * sum(range(4200))
    assert (last.get(), last.get_loc()) == (4199, (69, 29, 1))

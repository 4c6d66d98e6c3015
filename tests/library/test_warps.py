"""pj.warp, in full and partial warps and under masks."""

import functools
from typing import NamedTuple

import numpy as np
import pytest
from edge_values import interpreting
from elementwise import BFLOAT16

import proteus_py as pj
from proteus_py import warp

LANES = np.arange(32)


def as_mask(lanes):
    return sum(1 << int(lane) for lane in lanes)


def test_every_type_is_shuffled_whole(target):
    dtypes = (bool, "i1", "u2", "i4", "u8", "f2", BFLOAT16, "f4", "f8", "c8", "c16")

    @pj.kernel
    def rotate(arrays):
        for array in arrays:
            array[pj.grid(1)] = warp.shuffle(array[pj.grid(1)], warp.lane() + 5)

    noise = np.random.default_rng(0).integers(0, 120, 64 * 16, np.uint8)  # spells no NaN
    arrays = tuple(noise.view(d)[:64].copy() if d is not bool else noise[:64] < 60 for d in dtypes)
    expected = [np.roll(array.reshape(2, 32), -5, 1).tobytes() for array in arrays]
    target.launch(rotate, 1, 64, arrays)
    assert [array.tobytes() for array in arrays] == expected


class Best(NamedTuple):
    value: float
    where: int


def test_python_numbers_and_tuples_are_shuffled(target):
    @pj.kernel
    def swap(out):
        i = pj.grid(1)
        best, (flag, mixed) = warp.shuffle_xor(
            (Best(i / 3, i << 40), (i % 3 == 0, pj.u8(i) if i % 2 else -i)), 1
        )
        out[i] = (best.value, best.where, flag, mixed, best.value * pj.f32(1))

    out = np.zeros((32, 5))
    target.launch(swap, 1, 32, out)
    expected = [
        (i / 3, i << 40, i % 3 == 0, i if i % 2 else -i, np.float32(i / 3)) for i in LANES ^ 1
    ]
    np.testing.assert_array_equal(out, expected)


def test_a_lane_with_no_source_keeps_its_own_value(target):
    @pj.kernel
    def shift(distances, out):
        lane = warp.lane()
        for row, by in enumerate(distances):
            out[row, 0, lane] = warp.shuffle_up(lane, by)
            out[row, 1, lane] = warp.shuffle_down(lane, by)
            out[row, 2, lane] = warp.shuffle_xor(lane, by)
            out[row, 3, lane] = warp.shuffle(lane, -by)

    distances, out = np.array([0, 1, 7, 31, 32, 33, 2**32 + 1]), np.zeros((7, 4, 32), int)
    target.launch(shift, 1, 32, distances, out)
    for by, (up, down, crossed, picked) in zip(distances, out, strict=True):
        np.testing.assert_array_equal(up, np.where(LANES - by >= 0, LANES - by, LANES))
        np.testing.assert_array_equal(down, np.where(LANES + by < 32, LANES + by, LANES))
        np.testing.assert_array_equal(crossed, LANES ^ by % 32)
        np.testing.assert_array_equal(picked, -by % 32)


def test_lanes_run_along_x_then_y_then_z(target):
    @pj.kernel
    def number(out):
        out[pj.thread_idx.z, pj.thread_idx.y, pj.thread_idx.x] = warp.lane()

    out = np.zeros((3, 5, 6), int)
    target.launch(number, 1, (6, 5, 3), out)
    np.testing.assert_array_equal(out.ravel(), np.arange(90) % 32)


def append_digit(a, b):
    """Associative, but not commutative: (number, scale) pairs, written one after the other."""
    return a[0] * b[1] + b[0], a[1] * b[1]


def survey(value, mask):
    return (
        warp.ballot(value > 1, mask=mask),
        warp.any(value == 3, mask=mask),
        warp.all(value < 3, mask=mask),
        warp.match_any(value, mask=mask),
        warp.match_any(value * 0.5, mask=mask),
        warp.match_all(value // 3, mask=mask),
        warp.sum(value, mask=mask),
        warp.sum(value > 0, mask=mask),
        warp.min(value * 7 - warp.lane(), mask=mask),
        warp.max(pj.f32(value * 7 - warp.lane()), mask=mask),
        warp.reduce((int(value), 3), append_digit, mask=mask)[0],
        warp.shuffle(value, pj.trailing_zeros(warp.ballot(True, mask=mask)), mask=mask),
    )


def expected_survey(values, group, own):
    """`group` has the numbers of the threads that take part."""
    given, lanes = values[group], group % 32
    return (
        as_mask(lanes[given > 1]),
        any(given == 3),
        all(given < 3),
        *[as_mask(lanes[given == values[own]])] * 2,
        len(set(given // 3)) == 1,
        given.sum(),
        (given > 0).sum(),
        (given * 7 - lanes).min(),
        (given * 7 - lanes).max(),
        functools.reduce(append_digit, [(int(value), 3) for value in given])[0],
        given[0],
    )


@pytest.mark.parametrize("block", [64, 45, 1])
def test_votes_matches_and_reductions_count_only_the_lanes_that_exist(target, block):
    @pj.kernel
    def ask(values, out):
        out[pj.grid(1)] = survey(values[pj.grid(1)], warp.ALL)

    values = np.random.default_rng(0).integers(0, 4, 2 * block)
    values[block:] %= 3
    out = np.zeros((2 * block, 12), np.int64)
    target.launch(ask, 2, block, values, out)
    threads = np.arange(2 * block)
    warps = threads // block * 2 + threads % block // 32
    for own in threads:
        group = threads[warps == warps[own]]
        local = values[own // block * block :]
        assert tuple(out[own]) == expected_survey(local, group % block, own % block)


def test_groups_under_different_masks_do_not_mix(target):
    @pj.kernel
    def ask(teams, values, out):
        i = pj.grid(1)
        mask = warp.match_any(teams[i])
        if teams[i] == 0:
            return
        if teams[i] == 1:  # another place in the code
            warp.sync(mask)
            out[i] = survey(values[i], mask)
        else:
            out[i] = survey(values[i], mask)

    rng, count = np.random.default_rng(1), 150  # the threads past the count have returned
    teams, values, out = (
        rng.integers(0, 4, count),
        rng.integers(0, 4, count),
        np.zeros((count, 12), int),
    )
    target.forall(ask, count, teams, values, out)
    threads = np.arange(count)
    for own in threads[teams != 0]:
        group = threads[(teams == teams[own]) & (threads // 32 == own // 32)]
        assert tuple(out[own]) == expected_survey(values, group, own)


def test_the_interpreter_reduces_partial_warps_under_masks():
    @pj.kernel
    def ask(values, out):
        i = pj.grid(1)
        out[i] = survey(values[i], 0xAAAAAAAA if i % 2 else 0x55555555)

    values, out = np.random.default_rng(2).integers(0, 4, 11), np.zeros((11, 12), int)
    with interpreting():
        ask[1, 11](values, out)
    for own in range(11):
        assert tuple(out[own]) == expected_survey(values, np.arange(own % 2, 11, 2), own)


def test_a_float_sum_has_the_same_bits_in_every_lane_and_on_every_target(target):
    @pj.kernel
    def total(x, out):
        i = pj.grid(1)
        out[i] = warp.sum(x[i])

    x = np.random.default_rng(0).normal(0, 100, 53).astype(np.float32)
    out, tree = np.zeros_like(x), np.pad(x, (0, 11))
    target.launch(total, 1, len(x), x, out)
    for _ in range(5):
        tree = tree[::2] + tree[1::2]
    np.testing.assert_array_equal(out, np.repeat(tree, 32)[: len(x)])


def test_extremes_ignore_nans_and_order_zeros(target):
    @pj.kernel
    def extremes(x, out):
        i = pj.grid(1)
        out[i] = (warp.min(x[i]), warp.max(x[i]))

    x, out = np.resize(np.float32([np.nan, 0.0, -0.0]), 32), np.ones((32, 2), np.float32)
    target.launch(extremes, 1, 32, x, out)
    assert out.tobytes() == np.float32([-0.0, 0.0] * 32).tobytes()


def test_sync_makes_writes_to_shared_memory_visible(target):
    @pj.kernel
    def mirror(x):
        t, shared = pj.thread_idx.x, pj.shared_array(64, pj.i64)
        shared[t] = x[t]
        warp.sync()
        x[t] = shared[t ^ 31]

    x = np.arange(64)
    target.launch(mirror, 1, 64, x)
    np.testing.assert_array_equal(x, np.arange(64) ^ 31)


def test_active_lanes_can_share_one_atomic(target):
    @pj.kernel
    def compact(x, count, out):
        i = pj.grid(1)
        if x[i] % 3 == 0:
            mask = warp.active_mask()
            leader, first = pj.trailing_zeros(mask), 0
            if warp.lane() == leader:
                first = pj.atomic.add(count, 0, pj.popcount(mask))
            rank = pj.popcount(mask & pj.u32((1 << warp.lane()) - 1))
            out[warp.shuffle(first, leader, mask=mask) + rank] = x[i]

    x, count, out = np.arange(300), np.zeros(1, int), np.zeros(100, int)
    target.forall(compact, len(x), x, count, out)
    np.testing.assert_array_equal(np.sort(out), x[::3])


def test_a_lane_that_never_arrives_is_reported_on_the_cpu():
    @pj.kernel
    def stuck(out):
        if warp.lane() < 16:
            out[0] = warp.sum(1)
        pj.sync_threads()

    with pytest.raises(pj.LaunchError, match="waits for lanes that never reach it"):
        stuck[1, 32](np.zeros(1))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: warp.shuffle(x, 0), "an array cannot be shuffled"),
        (lambda x: warp.shuffle(1, 0.5), "a lane must be an integer"),
        (lambda x: warp.sum(1, mask=1.0), "a mask must be an integer"),
        (lambda x: warp.match_any(1j), "cannot be matched"),
        (lambda x: warp.min(x[0] + 1j), "no order"),
    ],
)
def test_misuse_is_refused(function, message):
    @pj.kernel
    def misuse(x):
        function(x)

    with pytest.raises(pj.CompileError, match=message):
        misuse[1, 32](np.zeros(1))

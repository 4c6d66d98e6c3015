"""A core combines the atomic updates whose results nothing reads."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import proteus_py as pj

RANDOM = np.random.default_rng(0)
UFUNCS = {"add": np.add, "sub": np.subtract, "min": np.minimum, "xor": np.bitwise_xor}


@pj.kernel
def scatter(operation, places, values, out):
    i = pj.grid(1)
    operation(out, places[i], values[i])


def combines(kernel, *arguments):
    return "proteus_tables" in kernel.compile(*arguments, count=8, target="cpu").ir


def patterns():
    """Places that fit the table, that stream through it, that share its slots, and that stray."""
    yield RANDOM.integers(0, 50, 20_000)
    yield np.arange(400_000) // 2
    yield RANDOM.integers(0, 40, 20_000) + (RANDOM.integers(0, 3, 20_000) << 16)
    yield np.tile(RANDOM.integers(0, 1 << 21, 30_000), 2)


@pytest.mark.parametrize(
    ("name", "dtype"), [("add", np.int64), ("sub", np.uint8), ("min", np.int32), ("xor", np.int16)]
)
def test_integers_get_every_update(name, dtype):
    for places in patterns():
        values = RANDOM.integers(-99, 99, len(places)).astype(dtype)
        out, expected = np.full((2, places.max() + 1), 7, dtype)
        scatter.forall(len(places))(getattr(pj.atomic, name), places, values, out)
        UFUNCS[name].at(expected, places, values)
        assert np.array_equal(out, expected)
    assert combines(scatter, getattr(pj.atomic, name), places, values, out)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_on_one_core_are_added_one_at_a_time(dtype):
    pj.configure(cpu_threads=1)
    for places in patterns():
        values = RANDOM.normal(size=len(places)).astype(dtype)
        out, expected = np.full((2, places.max() + 1), 1000.1, dtype)
        scatter.forall(len(places))(pj.atomic.add, places, values, out)
        np.add.at(expected, places, values)
        assert np.array_equal(out, expected)
    assert combines(scatter, pj.atomic.add, places, values, out)


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_launches_at_the_same_time_lose_no_update(dtype):
    places, out = np.arange(300_000) % 3, np.zeros(3, dtype)
    values = np.ones(len(places), dtype)
    with ThreadPoolExecutor(4) as threads:
        launch = scatter.forall(len(places))
        list(threads.map(lambda _: launch(pj.atomic.add, places, values, out), range(40)))
    assert out.tolist() == [4_000_000] * 3


def test_a_thread_that_reads_its_update_finds_it():
    @pj.kernel
    def read_back(counts, other, seen):
        pj.atomic.add(counts, pj.grid(1), 5)
        seen[pj.grid(1)] = other[pj.grid(1)]

    counts, other, seen = np.zeros((3, 8), np.int64)
    assert combines(read_back, counts, other, seen)
    read_back.forall(8)(counts, counts, seen)
    assert seen.tolist() == [5] * 8


def test_updates_stay_in_place_beside_a_fence_or_a_read():
    @pj.kernel
    def publish(data, ready):
        data[0] = 1
        pj.thread_fence()
        pj.atomic.add(ready, 0, 1)

    @pj.kernel
    def handshake(answer, ready):
        pj.atomic.add(ready, 0, 1)
        while not pj.atomic.load(answer, 0):
            pass

    @pj.kernel
    def peek(data, ready):
        pj.atomic.add(ready, 0, 1)
        data[0] = ready[0]

    @pj.kernel
    def take(ticket, ready):
        pj.atomic.add(ready, 0, 1)
        while pj.atomic.compare_and_swap(ticket, 0, 1, 0) != 1:
            pass

    for kernel in (publish, handshake, peek, take):
        assert not combines(kernel, *np.zeros((2, 1), np.int64))


def test_python_sees_an_update_while_the_kernel_goes_on():
    @pj.kernel
    def work(rounds, progress, state, gave_up):
        """Nothing in the loop looks like waiting, but Python can end it."""
        pj.atomic.add(progress, 0, 1)
        for at in range(rounds):
            if state[at % len(state)] < 0:
                return
            state[len(state) - 1] = at
        gave_up[0] = 1

    progress, gave_up, state = np.zeros(1, int), np.zeros(1, int), np.zeros(64, int)
    arguments = 1 << 32, progress, state, gave_up
    assert combines(work, *arguments)
    with ThreadPoolExecutor(1) as thread:
        launch = thread.submit(work.forall(1), *arguments)
        while not progress[0] and not launch.done():
            time.sleep(0.001)
        state[0] = -1
        launch.result()
    assert (progress[0], gave_up[0]) == (1, 0)


@pytest.mark.parametrize("jit", ["off", "always"])
def test_float_sums_keep_their_order_and_special_values_across_flushes(jit):
    @pj.kernel(jit=jit)
    def repeat(rounds, values, out):
        for _ in range(rounds):
            for at in range(len(values)):
                pj.atomic.add(out, at % 8, values[at])

    values = RANDOM.normal(size=(512, 8)).astype(np.float32)
    values[:, 0], values[5, 1], values[7, 2], values[:, 3] = -0.0, np.nan, np.inf, 1e-44
    values[:, 4] = np.resize([3e38, 3e38, -3e38, -3e38], 512)  # only their own sum overflows
    out = np.array([-0.0, 0, 0, 0, -3e38, 1e4, 1, 0], np.float32)
    with np.errstate(all="ignore"):
        expected = np.add.accumulate(np.vstack([out, np.tile(values, (1500, 1))]))[-1]
    repeat.forall(1)(1500, values.ravel(), out)
    assert combines(repeat, 1500, values.ravel(), out)
    assert np.array_equal(out, expected, equal_nan=True) and np.signbit(out[0])


def test_a_warp_that_never_meets_loses_no_update():
    @pj.kernel
    def stuck(out, sums):
        pj.atomic.add(out, 0, 1)
        if pj.grid(1) % 2:
            sums[pj.grid(1)] = pj.warp.sum(1)
        pj.sync_threads()

    with pytest.raises(pj.LaunchError, match="never reach"):
        stuck[1, 32](out := np.zeros(1, int), np.zeros(32, int))
    assert out[0] == 32


def test_a_failed_launch_leaves_its_updates_and_none_for_the_next():
    @pj.kernel
    def count(limit, out):
        pj.atomic.add(out, 0, 1)
        assert pj.grid(1) < limit

    pj.configure(cpu_threads=1)
    first, second = np.zeros((2, 1), np.int64)
    assert combines(count, 5, first)
    with pytest.raises((AssertionError, pj.LaunchError)):
        count.forall(10)(5, first)
    count.forall(10)(10, second)
    assert (first[0], second[0]) == (6, 10)


def test_counts_are_combined_beside_a_maximum_of_floats():
    @pj.kernel
    def summarize(cells, values, counts, maxima):
        i = pj.grid(1)
        pj.atomic.add(counts, cells[i], 1)
        pj.atomic.max(maxima, cells[i], values[i])

    cells, values = np.arange(9000) % 9, RANDOM.random(9000)
    counts, maxima = np.zeros(9, int), np.zeros(9)
    arguments = cells, values, counts, maxima
    summarize.forall(9000)(*arguments)
    assert combines(summarize, *arguments) and counts.tolist() == [1000] * 9
    assert np.array_equal(maxima, values.reshape(-1, 9).max(0))

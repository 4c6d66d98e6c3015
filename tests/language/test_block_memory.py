"""Shared and local arrays, barriers and fences."""

import math

import numpy as np
import pytest
from plain_python import refusal

import proteus_py as pj

X = np.random.default_rng(0).integers(0, 100, 256).astype(np.float32)


def test_threads_know_where_they_are(target):
    @pj.kernel
    def where(out):
        x, y, z = pj.grid(3)
        t, b, d, g = pj.thread_idx, pj.block_idx, pj.block_dim, pj.grid_dim
        out[z, y, x] = t.x, t.y, t.z, b.x, b.y, b.z, d.x, d.y, d.z, g.x, g.y, g.z, *pj.grid_size(3)

    grid, block, out = (2, 3, 2), (4, 2, 3), np.zeros((6, 6, 8, 15), int)
    target.launch(where, grid, block, out)
    for z, y, x in np.ndindex(6, 6, 8):
        blocks, threads = np.divmod((x, y, z), block)
        assert list(out[z, y, x]) == [*threads, *blocks, *block, *grid, 8, 6, 6]


def test_each_block_has_shared_arrays_of_its_own(target):
    @pj.kernel
    def mirror(x, out):
        values = pj.shared_array((8, 8), x.dtype)
        numbers = pj.shared_array(shape=64, dtype=pj.i8)
        t = pj.thread_idx.x
        values[t // 8, t % 8], numbers[t] = x[pj.grid(1)], t
        pj.sync_threads()
        out[pj.grid(1)] = values[-1 - t // 8][-1 - t % 8] * numbers[-1 - t]

    out = np.zeros_like(X)
    target.launch(mirror, 4, 64, X, out)
    np.testing.assert_array_equal(out.reshape(4, 64), (X.reshape(4, 64) * np.arange(64))[:, ::-1])


@pj.function
def rotated(value):
    ring = pj.shared_array(pj.block_dim.x, type(value))
    ring[pj.thread_idx.x] = value
    pj.sync_threads()
    value = ring[pj.thread_idx.x - 1]
    pj.sync_threads()
    return value


@pytest.mark.parametrize("jit", ["always", "off"])
def test_a_function_has_shared_arrays_sized_by_the_block(target, jit):
    @pj.kernel(jit=jit)
    def rotate(x, times):
        value = x[pj.grid(1)]
        for _ in range(times):
            value = rotated(value)
        x[pj.grid(1)] = value

    for block in (32, 128):
        x = X.copy()
        target.launch(rotate, 256 // block, block, x, 3)
        np.testing.assert_array_equal(x, np.roll(X.reshape(-1, block), 3, 1).ravel())
    assert [s.shared_bytes for s in rotate.specializations if s.launches] == [128, 512]


@pytest.mark.parametrize("jit", ["always", "off"])
def test_a_folded_argument_sizes_shared_memory_beyond_48_kib(target, jit):
    @pj.kernel(specialize=["rows"], jit=jit)
    def column_sums(rows, out):
        table = pj.shared_array((rows + 1, 64), pj.f64)
        t = pj.thread_idx.x
        for row in range(len(table)):
            table[row, t] = row * t + pj.block_idx.x
        pj.sync_threads()
        out[pj.block_idx.x, t] = sum(table[:, 63 - t])

    for rows in (3, 159):
        out = np.zeros((2, 64))
        target.launch(column_sums, 2, 64, rows, out)
        sums = sum(range(rows + 1)) * np.arange(64)[::-1]
        np.testing.assert_array_equal(out, [sums, sums + rows + 1])
    assert [s.shared_bytes for s in column_sums.specializations if s.launches] == [2048, 80 << 10]


@pytest.mark.parametrize(("static", "dynamic"), [(32, 1024), (32, 64 << 10), (14000, 4096)])
def test_dynamic_shared_memory_lies_apart_from_static(target, static, dynamic):
    @pj.kernel
    def split(out):
        fixed = pj.shared_array(static, pj.i32)
        memory = pj.shared_array(None, pj.u8)
        half, t = len(memory) // 2, pj.thread_idx.x
        floats, ints = memory[:half].view(pj.f64), pj.shared_array(0, pj.i32)[half // 4 :]
        for array, value in ((fixed, 1), (floats, 0.5), (ints, 3)):
            array[t :: pj.block_dim.x] = value
        pj.sync_threads()
        out[t] = len(memory), sum(fixed), sum(floats), sum(ints)

    out = np.zeros((32, 4))
    target.launch(split, 1, 32, out, shared_bytes=dynamic)
    np.testing.assert_array_equal(out, [[dynamic, static, dynamic / 32, 3 * dynamic / 8]] * 32)


def test_local_arrays_belong_to_one_thread_across_barriers(target):
    def insert(best, value):
        for k in range(len(best)):
            if value > best[k]:
                best[k], value = value, best[k]

    @pj.kernel(specialize=["out.shape"])
    def largest(x, out):
        best = pj.local_array(out.shape[1], x.dtype)
        best[:] = -1
        for value in x[pj.grid(1)]:
            insert(best, value)
            pj.sync_threads()
        out[pj.grid(1)] = best

    for count in (3, 5):
        out = np.zeros((16, count), np.float32)
        target.launch(largest, 2, 8, X.reshape(16, 16), out)
        np.testing.assert_array_equal(out, np.sort(X.reshape(16, 16))[:, ::-1][:, :count])


@pytest.mark.parametrize(
    "size",
    [
        lambda n, m, x: (math.ceil(n / 2), max(n, m) + 2 * m),
        lambda n, m, x: (*x.shape, len(x[1:]), round(n / 3)),
        lambda n, m, x: math.prod((np.int8(2), abs(-m), len(range(0, n, 2)))),
    ],
)
def test_a_shape_is_computed_from_folded_values(size):
    @pj.function(specialize=["n", "m", "x.shape"])
    def count(n, m, x):
        return pj.local_array(size(n, m, x), pj.f32).size

    for arguments in ((5, np.int32(3), X[:6]), (8, np.int32(9), X[:4])):
        assert count(*arguments) == np.empty(size(*arguments)).size


CELL = np.dtype([("key", "i2"), ("value", "f8")], align=True)


def test_local_arrays_swap_and_hold_records(target):
    @pj.kernel
    def pascal(out):
        old, new = pj.local_array(8, pj.i32), pj.local_array(8, pj.i32)
        cells = pj.local_array((2, 1), CELL)
        old.fill(0)
        old[0] = new[0] = 1
        for _ in range(pj.grid(1)):
            for k in range(1, 8):
                new[k] = old[k] + old[k - 1]
            old, new = new, old
        cells[1, 0] = (old[2], old[3] / 2)
        cells[0] = cells[1]
        out[pj.grid(1)] = cells[0, 0].key + cells[0, 0].value

    out = np.zeros(40)
    target.forall(pascal, 40, out)
    assert list(out) == [n * (n - 1) / 2 + n * (n - 1) * (n - 2) / 12 for n in range(40)]


def test_barriers_count_and_vote(target):
    @pj.kernel
    def votes(x, out):
        v = x[pj.grid(1)]
        out[pj.grid(1)] = (
            pj.sync_threads_count(v > 50),
            pj.sync_threads_and(v > 1),
            pj.sync_threads_or(v > 98),
        )

    out, blocks = np.zeros((256, 3), int), X.reshape(4, 64)
    target.launch(votes, 4, 64, X, out)
    expected = np.stack([(blocks > 50).sum(1), (blocks > 1).all(1), (blocks > 98).any(1)], 1)
    np.testing.assert_array_equal(out, expected.repeat(64, 0))


def test_a_barrier_does_not_wait_for_threads_that_have_returned(target):
    @pj.kernel
    def shift(x):
        i = pj.grid(1)
        if i >= len(x):
            return
        value = x[i - 1]
        pj.sync_threads()
        x[i] = value

    x = X[:77].copy()
    target.launch(shift, 1, 128, x)
    np.testing.assert_array_equal(x, np.roll(X[:77], 1))


def test_a_fence_publishes_a_block_s_result_to_the_last_block(target):
    @pj.kernel
    def total(x, partial, finished, out):
        b = pj.block_idx.x
        partial[b] = sum(x[b :: pj.grid_dim.x])
        pj.thread_fence()
        if pj.atomic.add(finished, 0, 1) == pj.grid_dim.x - 1:
            pj.thread_fence()
            out[0] = sum(partial)

    out = np.zeros(1)
    arguments = X, np.zeros(32), np.zeros(1, np.int32), out
    target.launch(total, 32, 1, *arguments)
    assert out[0] == X.sum()


@pytest.mark.parametrize(("scope", "ptx"), [("block", "cta"), ("device", "gpu"), ("system", "sys")])
def test_a_fence_has_a_scope(scope, ptx):
    @pj.kernel
    def publish(x):
        x[0] = 1
        pj.thread_fence(scope)
        x[1] = 1

    assert f"fence.sc.{ptx}" in publish.compile(X.copy(), target="sm_90").ptx


def sized_at_run_time(x):
    pj.shared_array(len(x), pj.f32)


def negative(x):
    pj.local_array((2, -1), pj.f32)


def too_much_stack(x):
    pj.local_array(1 << 20, pj.f32)[0] = 1


def too_much_shared(x):
    pj.shared_array(1 << 40, pj.f32)


def returned(x):
    x[0] = (lambda: pj.local_array(2, pj.f32))()[0]


def kept_from_an_earlier_round(x):
    old = pj.local_array(1, pj.f32)
    for i in range(len(x)):
        new = pj.local_array(1, pj.f32)
        new[0] = i
        x[i], old = old[0], new


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (sized_at_run_time, "named in `specialize`"),
        (negative, "negative extent"),
        (too_much_stack, "local arrays take"),
        (too_much_shared, "too large"),
        (returned, "cannot be returned"),
        (kept_from_an_earlier_round, "earlier round"),
    ],
)
def test_arrays_that_cannot_be_had_are_refused(kernel, message):
    assert message in refusal(kernel, X.copy())

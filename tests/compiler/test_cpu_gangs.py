"""On the CPU, threads that meet or that stride through memory run as vector loops."""

import re

import numpy as np
import pytest
from edge_values import assert_same_bits, interpreting

import proteus_py as pj
from kernels import idioms

VECTOR_SUM = re.compile(r"fadd <\d+ x double>")


def run(function, grid, block, *arguments, jit="off"):
    """Returns the IR, once the arrays are shown to get what the interpreter gives them."""
    expected = [np.copy(each) if np.ndim(each) else each for each in arguments]
    with interpreting():
        pj.kernel(function)[grid, block](*expected)
    kernel = pj.kernel(function, jit=jit)
    kernel[grid, block](*arguments)
    for actual, wanted in zip(arguments, expected, strict=True):
        assert_same_bits(np.asarray(actual), np.asarray(wanted))
    return kernel.specializations[-1].ir


def values(*shape):
    return np.random.default_rng(0).random(shape)


@pytest.mark.parametrize(("kernel", "sums"), [(idioms.tree_sums, 1), (idioms.warp_sums, 8)])
def test_threads_that_stay_together_need_no_scheduler(kernel, sums):
    text = run(kernel.py_func, 1, 256, values(256), np.zeros(sums), jit="always")
    assert VECTOR_SUM.search(text) and "proteus_next_turn" not in text


def warp_totals(x, out):
    t = pj.thread_idx.y * pj.block_dim.x + pj.thread_idx.x
    out[t] = pj.warp.sum(x[t])


def test_generic_warps_serve_blocks_of_every_shape():
    for block in (64, (32, 2), 45, (5, 9)):
        assert VECTOR_SUM.search(run(warp_totals, 1, block, values(64), np.zeros(64)))


def test_threads_that_meet_at_different_barriers_take_turns():
    def crossed(out):
        cells, t = pj.shared_array(8, pj.i64), pj.thread_idx.x
        if out[t] % 2:
            cells[t] = t
            pj.sync_threads()
            out[t] = cells[t - 1]
        else:
            cells[t] = -t
            print(end="")
            pj.sync_threads()
            out[t] = 10 * cells[t + 1]

    assert "proteus_next_turn" in run(crossed, 1, 8, np.arange(8))


def search(x, step, limit, found, totals):
    t, total = pj.grid(1), 0.0
    if t % 7 == 3:
        return
    for i in range(t, len(x), step):
        if x[i] > limit:
            found[t] = i
            break
        total += x[i]
    else:
        found[t] = -1
    totals[t] = total


@pytest.mark.parametrize("threads", [3, 70])
def test_a_grid_stride_loop_keeps_each_thread_s_order_and_exits(threads):
    for length, step, limit in (
        (999, threads, 0.95),
        (999, threads, 2.0),
        (50, 70, 2.0),
        (99, -1, 2.0),
    ):
        outputs = np.zeros(threads, int), np.zeros(threads)
        text = run(search, 1, threads, values(length), step, limit, *outputs)
    assert "proteus_memory" in text


def test_a_grid_stride_loop_becomes_plain_vector_accesses():
    x, y = values(2, 100_003)
    expected, kernel = y + 2 * x, pj.kernel(idioms.strided_axpy.py_func, jit="off")
    kernel[140, 256](x, y)
    assert_same_bits(y, expected)
    assert re.search(r"store <\d+ x double>", kernel.specializations[0].ir)


def test_a_failure_in_a_grid_stride_loop_is_reported():
    @pj.kernel(jit="off")
    def checked(x):
        for i in range(pj.grid(1), len(x), pj.grid_size(1)):
            assert x[i] == 0, "not zero"

    x = np.zeros(500)
    checked[2, 32](x)
    x[437] = 1
    with pytest.raises(Exception, match="not zero"):
        checked[2, 32](x)


@pytest.mark.parametrize("order", "CF")
def test_the_inner_loop_runs_along_the_contiguous_axis(order):
    u = np.asarray(values(19, 37), order=order)
    assert VECTOR_SUM.search(text := run(idioms.neighbour_sums.py_func, (3, 5), (8, 8), u, 0 * u))
    assert re.search(r"load <\d+ x double>", text) and "gather" not in text


@pytest.mark.parametrize("jit", ["off", "always"])
@pytest.mark.parametrize("block", [(16, 16), (5, 12), (12, 5)])
def test_a_tile_that_is_indexed_by_x_first_gives_the_same_results(jit, block):
    @pj.kernel(jit=jit)
    def column_sums(a, out, lanes):
        tile, x, y = pj.shared_array((16, 16), np.float64), pj.thread_idx.x, pj.thread_idx.y
        i, j = pj.grid(2)
        own = a[j, i] * 3
        tile[x, y] = own
        pj.sync_threads()
        for step in (1, 2):
            other = tile[(x + step) % pj.block_dim.x, y]
            pj.sync_threads()
            tile[x, y] += other
            pj.sync_threads()
        out[j, i], lanes[j, i] = tile[x, y] - own, pj.warp.lane()

    width, height = block
    a = np.arange(4.0 * width * height).reshape(2 * height, 2 * width)
    column_sums[(2, 2), block](a, out := 0 * a, lanes := 0 * a)
    tiles = 3 * a.reshape(2 * height, 2, width)
    sums = sum(np.roll(tiles, -step, 2) for step in (1, 2, 3))
    assert np.array_equal(out, sums.reshape(a.shape))
    ranks = np.arange(width * height).reshape(height, width)
    assert np.array_equal(lanes, np.tile(ranks % 32, (2, 2)))


def test_a_tile_that_is_indexed_by_x_first_needs_no_gathers():
    @pj.kernel
    def double(a):
        tile, x, y = pj.shared_array((16, 16), np.float32), pj.thread_idx.x, pj.thread_idx.y
        tile[x, y] = own = a[pj.grid(2)]
        pj.sync_threads()
        a[pj.grid(2)] = tile[15 - x, y] + own

    a = np.arange(256, dtype=np.float32).reshape(16, 16)
    ir = double.compile(a, grid=1, block=(16, 16), target="cpu").ir
    assert "x float>" in ir and "gather" not in ir and "scatter" not in ir
    double[1, (16, 16)](b := a.copy())
    assert np.array_equal(b, a + a[::-1])


@pytest.mark.parametrize("block", [(64, 2), (100, 1), (16, 16), (7, 9)])
def test_warps_of_a_generic_kernel_are_gangs_in_blocks_of_any_shape(block):
    @pj.kernel(jit="off")
    def sums(x, out):
        rank = pj.thread_idx.y * pj.block_dim.x + pj.thread_idx.x
        out[rank] = pj.warp.sum(x[pj.thread_idx.y, pj.thread_idx.x])

    x = np.arange(block[0] * block[1]).reshape(block[::-1])
    sums[1, block](x, out := np.zeros(x.size, int))
    warps = np.add.reduceat(x.ravel(), np.arange(0, x.size, 32))
    assert np.array_equal(out, warps.repeat(32)[: x.size])
    assert "proteus_next_turn" not in sums.compile(x, out, grid=1, block=block, target="cpu").ir


@pytest.mark.parametrize("jit", ["off", "always"])
def test_branches_between_shuffles_pick_each_lane_s_own_side(jit):
    @pj.kernel(jit=jit)
    def places_of_maxima(x, out):
        place = pj.grid(1)
        value = x[place]
        for distance in (16, 8, 4, 2, 1):
            other, at = pj.warp.shuffle_xor((value, place), distance)
            if other > value or (other == value and at < place):
                value, place = other, at
        out[pj.grid(1)] = place

    x = np.random.default_rng(0).integers(0, 9, 192).astype(np.float32)
    places_of_maxima[3, 64](x, out := np.zeros(192, int))
    assert np.array_equal(out, (x.reshape(6, 32).argmax(1) + np.arange(0, 192, 32)).repeat(32))
    assert re.search(
        r"fcmp \w+ <32 x float>",
        places_of_maxima.compile(x, out, grid=3, block=64, target="cpu").ir,
    )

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

"""Launches from Python do not wait for a busy GPU, and keep a grid resident, on a fake driver."""

import ctypes
import gc
import time

import numpy as np
import pytest
from fake_cuda import words

import proteus_py as pj
from proteus_py.compiler.resource_usage import may_wait
from proteus_py.core.job import Compiled
from proteus_py.dispatch.autotuner import forget_tuners

STREAM = 0xA00000


def launches_of(kernel, constants):
    return sum(each.launches for each in kernel.specializations if each.constants == constants)


@pytest.mark.own_process
@pytest.mark.parametrize("mode", ["always", "auto"])
def test_code_is_loaded_only_into_an_idle_gpu(fake_driver, mode):
    @pj.kernel(specialize=["value", "table"], jit=mode)
    def fill(value, table, out):
        out[pj.grid(1)] = value + table[0]
        pj.thread_fence()

    def folded_launches():
        return sum(s.launches for s in fill.specializations if s.constants.get("value") == 2)

    out, table = pj.device_array(32), np.ones(1)
    fill[1, 32, STREAM](1, table, out)
    fake_driver.calls()
    fake_driver.set(busy=1)
    for _ in range(5):
        fill[1, 32, STREAM](2, table, out)
        pj.wait()
    calls = fake_driver.calls("launch", "wait for the device", "free")
    assert [(call.call, words(call)[0] & 0xFF) for call in calls] == [("launch", 2)] * 5
    assert not folded_launches()

    fake_driver.set(busy=0)
    (ctypes.c_int * 64).in_dll(fake_driver.library, "fake_microseconds")[:] = [100] * 64
    for _ in range(5000):
        fill[1, 32, STREAM](2, table, out)
        if folded_launches():
            break
        time.sleep(0.001)
    assert folded_launches()


@pytest.mark.own_process
def test_a_load_leaves_a_capture_of_another_stream_alone(fake_driver):
    @pj.kernel(specialize="value")
    def fill(value, out):
        out[pj.grid(1)] = value

    out = pj.device_array(32)
    fill[1, 32, STREAM](1, out)
    fake_driver.set(capturing=STREAM + 16)
    fill[1, 32, STREAM](2, out)
    fake_driver.set(capturing=0)
    assert not fake_driver.calls("capture broken")
    assert launches_of(fill, {"value": 2}) == 1


@pytest.mark.own_process
@pytest.mark.parametrize("mode", ["always", "auto"])
def test_a_grid_that_only_the_generic_kernel_holds_at_once_runs_that(fake_driver, mode):
    @pj.kernel(specialize="goal", jit=mode)
    def meet(goal, count):
        pj.atomic.add(count, 0, 1)
        while pj.atomic.add(count, 0, 0) < goal:
            pass

    # There are ten multiprocessors. The fold is loaded first.
    (ctypes.c_int * 64).in_dll(fake_driver.library, "fake_occupancy")[:2] = [2, 4]
    count = pj.device_array(1, np.int32)
    for blocks in 20, 21, 40, 41:
        meet[blocks, 32](5, count)
    fold, *others = (call.function for call in fake_driver.calls("launch"))
    assert [each == fold for each in others] == [False, False, True]
    assert pj.stats().fallbacks == 2


@pytest.mark.own_process
def test_a_kernel_that_cannot_wait_needs_no_generic_kernel(fake_driver):
    @pj.kernel(specialize="step")
    def tally(step, count):
        pj.atomic.add(count, 0, step)

    (ctypes.c_int * 64).in_dll(fake_driver.library, "fake_occupancy")[0] = 2
    tally[21, 32](5, pj.device_array(1, np.int32))
    assert launches_of(tally, {"step": 5}) == len(fake_driver.calls("load")) == 1


@pytest.mark.parametrize(
    ("ptx", "expected"),
    [
        ("L1: ld.volatile.global.u32 %r1, [%rd1]; @%p1 bra L1;", True),
        ("$L__BB0_1:\n ld.acquire.gpu.u32 %r1, [%rd1]; bra.uni $L__BB0_1;", True),
        ("L1: membar.gl; ld.global.u32 %r1, [%rd1]; bra L1;", True),
        (".extern .func (.param .b32 r) other\n(\n.param .b64 a\n);", True),
        (".extern .func (.param .b32 r) vprintf\n(\n.param .b64 a\n);", False),
        ("bra L1; atom.global.add.u32 %r1, [%rd1], 1; L1: ret;", False),
        ("L1: atom.shared.add.u32 %r1, [%rd1], 1; ld.global.nc.u32 %r1, [%rd1]; bra L1;", False),
    ],
)
def test_waiting_takes_a_loop_and_a_signal(ptx, expected):
    assert may_wait(Compiled(b"", "", ptx, 8)) is expected


@pytest.mark.own_process
def test_a_dropped_autotuner_frees_its_events(fake_driver):
    @pj.kernel(specialize="value", jit="auto")
    def fill(value, out):
        out[pj.grid(1)] = value

    events = ctypes.c_int.in_dll(fake_driver.library, "fake_events")
    fake_driver.set(busy=1)
    fill[1, 32](1, pj.device_array(32))
    assert events.value == 2
    pj.wait()
    forget_tuners()
    del fill
    gc.collect()
    assert events.value == 0


@pytest.mark.own_process
def test_after_a_reset_nothing_stale_reaches_the_driver(fake_driver):
    @pj.kernel
    def clear(out):
        out[pj.grid(1)] = 0

    arrays = [pj.device_array(32)]
    clear[1, 32](*arrays)
    fake_driver.calls()
    fake_driver.set(resets=1)
    for use in lambda: clear[1, 32](*arrays), lambda: arrays[0].to_host():
        with pytest.raises(pj.LaunchError, match="GPU 0 has been reset"):
            use()
    arrays.clear()
    gc.collect()
    assert not fake_driver.calls()

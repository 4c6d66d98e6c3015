"""Kernels that wait for one another, edited graphs and resets, on a real GPU."""

import numpy as np
import pytest

import proteus_py as pj
from proteus_py.devices import driver

pytestmark = [pytest.mark.gpu, pytest.mark.own_process]

MOST_LOOKS = 10_000_000  # a few seconds' worth


@pytest.fixture
def cuda():
    if driver.is_hip():
        pytest.skip("needs CUDA")
    return pytest.importorskip("cuda.bindings.driver")


def new_stream():
    with driver.on_device(0):
        return int(driver.call("cuStreamCreate", 1))


class Unordered:
    """An array that belongs to no stream."""

    def __init__(self, host):
        self.array = pj.to_device(host)
        self.__cuda_array_interface__ = self.array.__cuda_array_interface__ | {"stream": None}


@pj.kernel(jit="off")
def consume(state):
    for _ in range(MOST_LOOKS):
        if pj.atomic.add(state, 0, 0):
            return
    state[1] = 1


@pytest.mark.parametrize("mode", ["always", "auto"])
def test_no_load_waits_for_a_kernel_that_waits_for_the_launch(cuda, mode):
    @pj.kernel(specialize="value", jit=mode)
    def announce(value, state):
        pj.atomic.add(state, 0, value)

    first, second = new_stream(), new_stream()
    warm = Unordered(np.zeros(2, np.int32))
    announce[1, 1, second](1, warm)
    consume[1, 1, first](warm)
    pj.synchronize()
    for _ in range(6):
        state = Unordered(np.zeros(2, np.int32))
        consume[1, 1, first](state)
        announce[1, 1, second](2, state)
        pj.synchronize()
        assert state.array.to_host().tolist() == [2, 0]
        pj.wait()
    for _ in range(2000):
        announce[1, 1, second](2, warm)
        pj.synchronize()
    assert any(s.launches for s in announce.specializations if s.constants == {"value": 2})


def test_a_captured_launch_cannot_be_edited_but_can_be_captured_again(cuda):
    @pj.kernel(specialize="value")
    def fill(value, out):
        out[pj.grid(1)] = value

    stream, out = new_stream(), Unordered(np.zeros(2))

    def graph_of(value):
        driver.call("cuStreamBeginCapture", stream, cuda.CUstreamCaptureMode(0))
        fill[1, 2, stream](value, out)
        return driver.call("cuStreamEndCapture", stream)

    def replay():
        driver.call("cuGraphLaunch", runnable, stream)
        pj.synchronize()
        return out.array.to_host().tolist()

    with driver.on_device(0):
        runnable = driver.call("cuGraphInstantiate", graph := graph_of(3), 0)
        assert replay() == [3, 3]
        (node,) = driver.call("cuGraphGetNodes", graph, 1)
        with pytest.raises(pj.LaunchError, match="INVALID_VALUE"):
            driver.call("cuGraphKernelNodeGetParams", node)
        driver.call("cuGraphExecUpdate", runnable, graph_of(4))
        assert replay() == [4, 4]
    assert [each.launches for each in fill.specializations] == [1, 1]


@pytest.mark.parametrize("mode", ["always", "auto"])
def test_a_load_leaves_a_capture_of_another_stream_alone(cuda, mode):
    @pj.kernel(specialize="value", jit=mode)
    def fill(value, out):
        out[pj.grid(1)] = value

    ours, theirs, out = new_stream(), new_stream(), Unordered(np.zeros(2))
    fill[1, 2, ours](1, out)
    pj.synchronize()
    with driver.on_device(0):
        relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        driver.call("cuStreamBeginCapture", theirs, relaxed)
        for _ in range(2000):
            fill[1, 2, ours](2, out)
            driver.call("cuStreamSynchronize", ours)
            pj.wait()
        driver.call("cuStreamEndCapture", theirs)  # it raises if the capture was invalidated
    assert out.array.to_host().tolist() == [2, 2]
    assert any(s.launches for s in fill.specializations if s.constants == {"value": 2})


def test_a_reset_is_reported(cuda):
    state = pj.to_device(np.ones(2, np.int32))
    consume[1, 1](state)
    driver.call("cuDevicePrimaryCtxReset", 0)
    for _ in range(2):
        for use in lambda: consume[1, 1](state), state.to_host:
            with pytest.raises(pj.LaunchError, match="GPU 0 has been reset"):
                use()
        driver.call("cuDevicePrimaryCtxRetain", 0)

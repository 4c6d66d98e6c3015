"""Using a GPU with no other library."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from producers import Interface
from stream_kernels import LATE, axpy, fill_late

import proteus_py as pj

pytestmark = pytest.mark.gpu

PER_THREAD = 2


def test_to_host_waits_for_the_launches_on_any_stream():
    out = pj.to_device(np.zeros(32))
    for value, stream in enumerate((None, PER_THREAD), 1):
        fill_late[1, 32, stream](LATE, value, out)
        np.testing.assert_array_equal(out.to_host(), value)


def test_threads_that_never_used_cuda_can_launch():
    def work(number):
        x, out = pj.to_device(np.full(100, number)), pj.to_device(np.zeros(100, int))
        for _ in range(20):
            axpy.forall(100)(2, Interface(x), out)
        return out.to_host()

    with ThreadPoolExecutor(4) as threads:
        for number, result in enumerate(threads.map(work, range(4))):
            np.testing.assert_array_equal(result, 40 * number)


def test_host_memory_behind_the_array_interface_is_refused():
    out, host = pj.device_array(32), np.zeros(32)
    with pytest.raises(pj.LaunchError, match="not memory of a GPU"):
        axpy[1, 32](2.0, Interface(out, data=(host.ctypes.data, False)), out)


def test_running_out_of_memory_leaves_the_gpu_usable():
    with pytest.raises(pj.LaunchError, match="OUT_OF_MEMORY"):
        pj.device_array(1 << 42)
    assert pj.to_device(np.float32(3)).to_host() == 3


def test_large_shared_memory_works_after_a_disk_hit():
    @pj.kernel
    def through_shared(out):
        tile, t = pj.shared_array(15360, np.float32), pj.thread_idx.x
        tile[15359 - t] = t
        pj.sync_threads()
        out[t] = tile[15359 - 63 + t]

    for origin in ("compiled", "disk"):
        out = pj.device_array(64, np.float32)
        through_shared[1, 64](out)
        np.testing.assert_array_equal(out.to_host(), np.arange(64)[::-1])
        assert through_shared.specializations[-1].origin == origin
        pj.configure(disk_cache=False)  # which empties the memory cache
        pj.configure(disk_cache=True)
    with pytest.raises(pj.LaunchError, match="bytes of shared memory"):
        through_shared[1, 64, None, 1 << 20](out)


@pytest.mark.own_process
def test_a_forked_child_is_refused_and_the_parent_goes_on():
    x = pj.to_device(np.ones(32))
    axpy[1, 32](2.0, x, x)
    if not (child := os.fork()):
        try:
            axpy[1, 32](2.0, x, x)
        except pj.LaunchError as error:
            os._exit(0 if "fork" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    axpy[1, 32](2.0, x, x)
    np.testing.assert_array_equal(x.to_host(), 9.0)

"""CuPy's arrays, streams and graphs."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from producers import DLPack, Interface, OldDLPack
from stream_kernels import LATE, axpy, copy2d, fill_late

import proteus_py as pj

cp = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu


def warmed():
    """Two arrays of zeros. Loading a kernel may wait for the GPU, so that is done here."""
    x, out = cp.zeros(32), cp.zeros(32)
    fill_late[1, 32](1, 0.0, x)
    axpy[1, 32](2.0, x, out)
    pj.synchronize()
    return x, out


@pytest.mark.parametrize("wrap", [lambda a: a, Interface, DLPack, OldDLPack])
def test_views_are_read_with_their_strides(wrap):
    host = np.arange(48, dtype=np.float32).reshape(6, 8)
    views = [lambda a: a, lambda a: a.T, lambda a: a[1:, 1::3], lambda a: a[2:3]]
    if wrap not in (DLPack, OldDLPack):  # CuPy's own export of negative strides is not reliable
        views.append(lambda a: a[::-1, ::-2])
    for view in views:
        expected = view(host)
        out = cp.zeros(expected.shape, np.float32)
        copy2d.forall(expected.shape[::-1])(wrap(view(cp.asarray(host))), wrap(out))
        np.testing.assert_array_equal(out.get(), expected)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f8", "c8", "c16"])
def test_every_kind_of_element_is_copied(dtype):
    host = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    out = cp.zeros(host.shape, dtype)
    copy2d.forall((4, 3))(cp.asarray(host), out)
    np.testing.assert_array_equal(out.get(), host)


def test_an_empty_array_is_no_error():
    axpy[1, 32](2.0, cp.zeros(0), cp.zeros(0))
    pj.synchronize()
    assert pj.stats().launches == 1


def test_a_launch_joins_the_current_stream_and_does_not_wait():
    x, out = warmed()
    with cp.cuda.Stream(non_blocking=True) as stream:
        fill_late[1, 32](LATE, 3.0, x)
        axpy[1, 32](2.0, x, out)
        assert not stream.done
        assert cp.cuda.Stream.null.done
        np.testing.assert_array_equal(out.get(), 6.0)


def test_a_named_stream_is_ordered_both_ways_with_the_current_one():
    x, out = warmed()
    named = cp.cuda.Stream(non_blocking=True)
    with cp.cuda.Stream(non_blocking=True):
        fill_late[1, 32](LATE, 3.0, x)
        axpy[1, 32, named](2.0, x, out)
        fill_late[1, 32, named](LATE, 5.0, x)
        np.testing.assert_array_equal(x.get(), 5.0)
        np.testing.assert_array_equal(out.get(), 6.0)


@pytest.mark.parametrize("protocol", ["interface", "dlpack"])
def test_a_producers_stream_is_waited_for(protocol):
    x, out = warmed()
    own, named = (cp.cuda.Stream(non_blocking=True) for _ in range(2))
    unordered = Interface(out, stream=None)
    with own:
        fill_late[1, 32](LATE, 3.0, x)
        given = Interface(x, stream=own.ptr) if protocol == "interface" else DLPack(x)
        axpy[1, 32, named](2.0, given, unordered)
    named.synchronize()
    np.testing.assert_array_equal(out.get(), 6.0)


@pytest.mark.own_process
@pytest.mark.parametrize("jit", ["always", "off"])
def test_a_graph_captures_a_first_launch_and_outlives_its_kernel(jit):
    @pj.kernel(specialize="weights", jit=jit)
    def add(weights, out):
        out[pj.grid(1)] += weights[pj.grid(1) % 2]

    out, dropped = cp.zeros(32), pj.device_array(8)
    pj.synchronize()
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture(cp.cuda.runtime.streamCaptureModeGlobal)
        add[1, 32](np.array([1.0, 2.0]), out)
        del dropped
        graph = stream.end_capture()
    np.testing.assert_array_equal(out.get(), 0.0)
    del add
    pj.configure(disk_cache=False)
    gc.collect()
    reused = pj.to_device(np.zeros(2))
    for _ in range(3):
        graph.launch(stream)
    stream.synchronize()
    np.testing.assert_array_equal(out.get(), [3.0, 6.0] * 16)
    np.testing.assert_array_equal(reused.to_host(), 0.0)


def test_threads_launch_on_their_own_streams():
    def work(number):
        with cp.cuda.Stream(non_blocking=True):
            x, out = cp.asarray(np.ones(1000)), cp.zeros(1000)
            for _ in range(50):
                axpy.forall(1000)(float(number % 2 + 1), x, out)
            return out.get()

    with ThreadPoolExecutor(8) as threads:
        for number, result in enumerate(threads.map(work, range(8))):
            np.testing.assert_array_equal(result, 50.0 * (number % 2 + 1))
    assert (pj.stats().launches, pj.stats().compiles) == (400, 3)  # and the generic kernel


def test_more_than_two_to_the_31_elements():
    @pj.kernel
    def mark(out):
        i = pj.grid(1)
        out[i] = i % 251

    count = (1 << 32) + 1000
    if cp.cuda.runtime.memGetInfo()[0] < 2 * count:
        pytest.skip("needs 9 GB of free GPU memory")
    out = cp.zeros(count, np.uint8)
    mark.forall(count)(out)
    for start in (0, (1 << 31) - 500, (1 << 32) - 500, count - 1000):
        expected = np.arange(start, start + 1000) % 251
        np.testing.assert_array_equal(out[start : start + 1000].get(), expected)

    # Few elements, whose offsets still pass 2**32.
    rows, corner = out[: 17 * 252_645_190].reshape(17, -1)[:, -3:], cp.zeros((17, 3), np.uint8)
    copy2d.forall((3, 17))(rows, corner)
    expected = (np.arange(1, 18)[:, None] * 252_645_190 + np.arange(-3, 0)) % 251
    np.testing.assert_array_equal(corner.get(), expected)
    del out, rows
    cp.get_default_memory_pool().free_all_blocks()


def test_a_device_array_is_shared_with_cupy_and_mixes_with_its_arrays():
    array, out = pj.to_device(np.arange(32.0)), cp.zeros(32)
    cp.asarray(array)[0:1].fill(7)
    axpy[1, 32](2.0, array, out)
    np.testing.assert_array_equal(out.get(), [14, *range(2, 64, 2)])
    with pytest.raises(pj.LaunchError, match="`x` is on the host, but `out` is on GPU 0"):
        axpy[1, 32](2.0, np.zeros(32), out)

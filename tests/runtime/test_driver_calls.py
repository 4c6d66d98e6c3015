"""What the CUDA driver is asked to do, as a fake one records it."""

import ctypes
import gc
import os
import pickle
import struct
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from fake_cuda import LEGACY, PER_THREAD, FakeDriver, build, received, words
from producers import ClaimsGpu, Interface

import proteus_py as pj

pytestmark = pytest.mark.own_process

A, B = 0xA00000, 0xB00000  # streams


@pj.kernel
def copy(x, out):
    out[pj.grid(1)] = x[pj.grid(1)]


@pj.kernel(specialize="weights")
def weigh(weights, out):
    out[pj.grid(1)] = weights[pj.grid(1) % 2]


def address(array):
    return array.__cuda_array_interface__["data"][0]


def pair(driver, device=0):
    """Two arrays that `copy` has already run on."""
    x, out = (pj.device_array(64, np.float32, device) for _ in range(2))
    copy[2, 32](x, out)
    driver.calls()
    return x, out


def test_the_kernel_finds_each_argument_where_the_launch_puts_it(fake_driver):
    @pj.kernel(specialize="folded")
    def mixed(small, folded, big, single, flag, out):
        out[pj.grid(2)] = small + folded + big + single + flag

    out = pj.device_array((5, 7), np.float32)
    mixed[(2, 3), (4, 5, 6), None, 128](np.int8(-3), 99, 1 << 40, np.float32(1.5), True, out)
    (launch,), (code,) = fake_driver.calls("launch"), mixed.specializations
    assert (launch.grid, launch.block, launch.shared) == ([2, 3, 1], [4, 5, 6], 128)
    assert (launch.stream, code.target, code.constants) == (LEGACY, "sm_90", {"folded": 99})
    expected = [("b", -3), ("q", 1 << 40), ("f", 1.5), ("?", True), ("Q", address(out))]
    expected += [("i", n) for n in (5, 7, 28, 8, 15, 6)] + [("Q", 0)]
    assert received(launch, code.ptx) == [struct.pack(*item) for item in expected]

    x, out = pair(fake_driver)
    copy.forall(1000)(x, out)
    copy.forall((33, 9), block=(16, 4))(x, out)
    copy.forall(0)(x, out)
    copy[0, 32](x, out)
    line, plane = fake_driver.calls("launch")
    assert (line.grid, line.block, words(line)[-4:-1]) == ([4, 1, 1], [256, 1, 1], (1000, 1, 1))
    assert (plane.grid, plane.block, words(plane)[-4:-1]) == ([3, 3, 1], [16, 4, 1], (33, 9, 1))


def test_a_launch_is_ordered_both_ways_with_its_arrays_streams_and_never_waits(fake_driver):
    x, out = pair(fake_driver)

    def story(x_stream, out_stream, named=None):
        copy[2, 32, named](Interface(x, stream=x_stream), Interface(out, stream=out_stream))
        return fake_driver.story()

    assert story(None, None) == story(LEGACY, LEGACY) == [("launch", LEGACY)]
    assert story(A, A) == story(None, A) == story(A, A, A) == [("launch", A)]
    assert story(PER_THREAD, None) == [("launch", PER_THREAD)]
    assert story(A, B) == story(B, B, A) == [("wait", A, B), ("launch", A), ("wait", B, A)]
    assert story(LEGACY, A) == [("wait", A, LEGACY), ("launch", A), ("wait", LEGACY, A)]
    for stream in (
        SimpleNamespace(ptr=B),
        SimpleNamespace(cuda_stream=B),
        SimpleNamespace(__cuda_stream__=lambda: (0, B)),
        SimpleNamespace(handle=ctypes.c_void_p(B)),
    ):
        assert story(None, None, stream) == [("launch", B)]
    for bad in (0, 7, "a"):
        with pytest.raises(pj.LaunchError, match=r"`x`.*stream"):
            story(bad, None)
    with pytest.raises(pj.LaunchError, match="version 1 of __cuda_stream__"):
        story(None, None, SimpleNamespace(__cuda_stream__=lambda: (1, B)))


def test_cupy_arrays_run_on_the_current_stream_of_their_device(fake_driver, monkeypatch):
    class ndarray:
        def __init__(self, array):
            self.data = SimpleNamespace(ptr=address(array), device_id=array.device)
            self.shape, self.strides, self.dtype = array.shape, array.strides, array.dtype

    current = {0: 0, 1: B}
    cuda = SimpleNamespace(get_current_stream=lambda device: SimpleNamespace(ptr=current[device]))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=ndarray, cuda=cuda))
    first, second = pair(fake_driver), pair(fake_driver, 1)
    copy[2, 32](*map(ndarray, first))
    copy[2, 32](*map(ndarray, second))
    current[0] = A
    copy[2, 32](*map(ndarray, first))
    calls = fake_driver.calls()
    assert [(c.device, c.stream) for c in calls] == [(0, LEGACY), (1, B), (0, A)]
    assert words(calls[0])[:6] == (address(first[0]), 64, 4, address(first[1]), 64, 4)


@pytest.mark.parametrize("step", [1, 2])
def test_a_cupy_vector_is_read_by_its_size_only_if_it_is_dense(fake_driver, monkeypatch, step):
    class ndarray:
        ndim, size, _c_contiguous = 1, 32, step == 1
        if step != 1:
            shape, strides = (32,), (4 * step,)

        def __init__(self, array):
            self.data, self.dtype = SimpleNamespace(ptr=address(array), device_id=0), array.dtype

    cuda = SimpleNamespace(get_current_stream=lambda device: SimpleNamespace(ptr=0))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=ndarray, cuda=cuda))
    x, y = pair(fake_driver)
    copy[1, 32](ndarray(x), ndarray(y))
    (launch,) = fake_driver.calls("launch")
    assert words(launch)[:6] == (address(x), 32, 4 * step, address(y), 32, 4 * step)


def test_a_dlpack_tensor_is_kept_until_the_kernel_has_run(fake_driver):
    _, out = pair(fake_driver)
    host = np.zeros(64, np.float32)
    x, alive = ClaimsGpu(host), weakref.ref(host)
    fake_driver.set(busy=1)
    copy[2, 32](x, out)
    copy[2, 32, A](x, out)
    assert x.streams == [LEGACY, A]
    assert [words(c)[0] for c in fake_driver.calls("launch")] == [host.ctypes.data] * 2
    del x, host
    copy[2, 32](ClaimsGpu(np.zeros(64, np.float32)), out)
    assert alive() is not None
    assert not fake_driver.calls("synchronize")
    fake_driver.set(busy=0)
    pj.synchronize()
    assert alive() is None


def test_an_array_whose_interface_names_no_stream_is_kept_likewise(fake_driver):
    x, out = pair(fake_driver)
    alive = weakref.ref(x := Interface(x, stream=None))
    fake_driver.set(busy=1)
    copy[2, 32, A](x, out)
    del x
    assert alive() is not None
    fake_driver.set(busy=0)
    pj.synchronize()
    assert alive() is None


def test_large_shared_memory_is_opted_in_to_after_a_disk_hit_too(fake_driver, tmp_path):
    @pj.kernel
    def staged(out):
        tile = pj.shared_array(16384, np.float32)
        tile[pj.thread_idx.x] = out[0]
        pj.sync_threads()
        out[pj.thread_idx.x] = tile[16383 - pj.thread_idx.x]

    out = pj.device_array(64, np.float32)
    for origin in ("compiled", "disk"):
        pj.configure(disk_cache=False)  # which empties the memory cache
        pj.configure(disk_cache=True, cache_dir=tmp_path)
        for extra in (0, 0, 1000, 10):
            staged[1, 64, None, extra](out)
        assert staged.specializations[-1].origin == origin
        calls = fake_driver.calls("opt in", "launch")
        assert [(c.call, vars(c).get("bytes") or c.shared) for c in calls] == [
            *[("opt in", 65536), ("launch", 65536), ("launch", 65536)],
            *[("opt in", 66536), ("launch", 66536), ("launch", 65546)],
        ]
    with pytest.raises(pj.LaunchError, match=r"staged: a block needs 265536 bytes.*gives 232448"):
        staged[1, 64, None, 200_000](out)


def test_each_gpu_gets_its_own_code_and_the_current_context_stays(fake_driver):
    first, second = pair(fake_driver, 0), pair(fake_driver, 1)
    assert [code.target for code in copy.specializations] == ["sm_90", "sm_80"]
    assert fake_driver.current() is None
    fake_driver.make_current(1)
    copy[2, 32](*first)
    copy[2, 32](*map(Interface, second))
    assert [(c.call, c.device) for c in fake_driver.calls()] == [("launch", 0), ("launch", 1)]
    assert fake_driver.current() == pj.to_device([1.0]).device == 1
    with pytest.raises(pj.LaunchError, match="`out` is on GPU 1, but `x` is on GPU 0"):
        copy[2, 32](first[0], second[1])
    with pytest.raises(pj.LaunchError, match="`x` is on the host, but `out` is on GPU 0"):
        copy[2, 32](np.zeros(64, np.float32), first[1])
    with pytest.raises(pj.LaunchError, match="`x` is on the host, but the launch has a stream"):
        copy[2, 32, A](np.zeros(64), np.zeros(64))
    with pytest.raises(pj.LaunchError, match="there is no GPU 2: this process sees 2"):
        pj.device_array(1, device=2)


def test_an_empty_array_of_the_interface_is_on_the_gpu_of_the_others(fake_driver):
    @pj.kernel
    def count(n, first, second, third):
        second[0] = n + len(first) + len(third)

    out, other = (pj.device_array(8, device=device) for device in (1, 0))
    empty = Interface(pj.device_array(0, device=1))
    old = Interface(empty, version=1, data=(4096, False))
    count[1, 1](1, empty, out, old)
    count[1, 1](1, out, out, empty)
    assert [call.device for call in fake_driver.calls("launch")] == [1, 1]
    with pytest.raises(pj.LaunchError, match=r"`third` is on GPU 0, but .* is on GPU 1"):
        count[1, 1](1, empty, out, other)


def test_a_launch_does_not_ruin_the_capture_of_a_blocking_stream(fake_driver):
    x, out = pair(fake_driver)
    fake_driver.set(capturing=A, capture_blocks=1)
    copy[2, 32, A](x, out)
    with pytest.raises(pj.LaunchError, match="capture a non-blocking stream"):
        copy[2, 32, B](x, out)
    assert fake_driver.story() == [("launch", A)]


def test_threads_share_one_load(fake_driver):
    x, out = (pj.device_array(64, np.float32) for _ in range(2))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: copy[2, 32](x, out), range(200)))
    calls = [call.call for call in fake_driver.calls("load", "launch")]
    assert calls == ["load"] + ["launch"] * 200
    assert copy.specializations[0].launches == 200


def test_a_graph_can_capture_a_first_launch_and_keeps_what_it_reads(fake_driver):
    @pj.kernel
    def talks(out):
        print(out[0])

    pj.configure(jit="off")
    out, dropped = (pj.device_array(64, np.float32) for _ in range(2))
    fake_driver.calls()
    fake_driver.set(capturing=A)
    weigh[2, 32, A](np.float32([1, 2]), out)
    with pytest.raises(pj.LaunchError, match="cannot be captured"):
        talks[1, 1, A](out)
    del dropped
    calls = fake_driver.calls()
    assert not {"capture broken", "wait"} & {call.call for call in calls}
    (launch,) = (call for call in calls if call.call == "launch")
    assert (launch.stream, ctypes.string_at(words(launch)[0], 8)) == (A, struct.pack("ff", 1, 2))

    fake_driver.set(capturing=0)
    pj.configure(disk_cache=False)
    weigh[2, 32](np.float32([3, 4]), out)
    del talks
    gc.collect()
    assert not fake_driver.calls("unload", "free")


def test_only_a_kernel_that_reports_waits_and_only_for_its_stream(fake_driver):
    checked = pj.kernel(copy.py_func, debug=True)
    x, out = (Interface(array, stream=A) for array in pair(fake_driver))
    checked[2, 32](x, out)
    assert {call.stream for call in fake_driver.calls("synchronize", "fill", "copy")} == {A}


def test_a_forked_child_is_refused_the_gpu_and_keeps_the_cpu(fake_driver):
    x, out = pair(fake_driver)
    if not (child := os.fork()):
        status = 1
        try:
            for use in (lambda: copy[2, 32](x, out), x.to_host, lambda: pj.to_device([1])):
                with pytest.raises(pj.LaunchError, match=r"after a fork.*'spawn'"):
                    use()
            x = out = None
            result = np.zeros(4)
            copy[1, 4](np.ones(4), result)
            status = int(result.sum() != 4 or bool(fake_driver.calls()) or pj.gpu_available())
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    copy[2, 32](x, out)
    assert fake_driver.story() == [("launch", LEGACY)]


def test_the_drivers_refusals_become_errors_that_name_the_cause(fake_driver):
    x, out = pair(fake_driver)
    fake_driver.set(max_threads=16)
    with pytest.raises(pj.LaunchError, match="copy: its registers allow blocks of 16 threads"):
        copy[2, 32](x, out)
    fake_driver.set(launch_result=700)
    with pytest.raises(pj.LaunchError, match="copy: cuLaunchKernel failed with CUDA_ERROR_700"):
        copy[2, 32](x, out)
    fake_driver.set(launch_result=1234)
    with pytest.raises(pj.LaunchError, match="copy: cuLaunchKernel failed with error 1234"):
        copy[2, 32](x, out)
    with pytest.raises(pj.LaunchError, match="OUT_OF_MEMORY"):
        pj.device_array(1 << 40)
    with pytest.raises(pj.LaunchError, match=r"`x`.*not memory of a GPU"):
        copy[2, 32](Interface(x, data=(4096, False)), out)
    with pytest.raises(pj.LaunchError, match="`out` is read-only"):
        copy[2, 32](x, Interface(out, data=(address(out), True)))
    for changes, why in [
        ({"mask": x}, "mask"),
        ({"shape": (-1,)}, "negative"),
        ({"strides": (4, 4)}, "shape and strides"),
        ({"typestr": ">f4"}, "byte"),
        ({"typestr": "|V4", "descr": None}, "V4"),
    ]:
        with pytest.raises(pj.LaunchError, match=f"`x`.*{why}"):
            copy[2, 32](Interface(x, **changes), out)


@pytest.mark.parametrize("lacking", [[], ["-DcuCtxGetId=absent"]])
def test_an_old_driver_is_named(tmp_path, lacking):
    FakeDriver(build(tmp_path, *lacking)).set(version=11040)
    assert not pj.gpu_available()
    with pytest.raises(pj.LaunchError, match=r"supports CUDA 11\.4.*driver 580"):
        pj.to_device(np.zeros(1))


def test_device_arrays_hold_what_was_copied(fake_driver):
    record = np.dtype([("a", "i1"), ("b", "f8")], align=True)
    for host in (
        np.arange(12.0).reshape(3, 4).T,
        np.float32(3),
        np.ones((0, 2)),
        np.ones(2, record),
    ):
        array = pickle.loads(pickle.dumps(pj.to_device(host)))
        assert (array.shape, array.dtype) == (host.shape, host.dtype)
        np.testing.assert_array_equal(array.to_host(), host)
    del array
    calls = fake_driver.calls("allocate", "free")
    made, freed = ({c.address for c in calls if c.call == name} for name in ("allocate", "free"))
    assert len(made) == 6
    assert made == freed
    for bad in (lambda: pj.to_device([object()]), lambda: pj.device_array(-1)):
        with pytest.raises(pj.LaunchError):
            bad()

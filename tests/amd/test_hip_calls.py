"""What HIP is asked to do, as a fake one records it."""

import struct

import numpy as np
import pytest
from fake_cuda import time_loads, words
from producers import ClaimsGpu, Interface

import proteus_py as pj

pytestmark = pytest.mark.own_process

A, B = 0xA00000, 0xB00000  # streams
ROCM, CUDA = 10, 2  # in DLPack


@pj.kernel
def copy(x, out):
    out[pj.grid(1)] = x[pj.grid(1)]


def address(array):
    return array.__cuda_array_interface__["data"][0]


def test_a_launch_has_the_layout_of_the_code_object_and_the_gpu_of_its_arrays(hip, opened):
    @pj.kernel(specialize="folded")
    def mixed(small, folded, big, single, flag, out):
        out[pj.grid(2)] = small + folded + big + single + flag

    assert pj.gpu_available()
    assert pj.to_device(np.arange(5)).to_host().tolist() == [0, 1, 2, 3, 4]
    out = pj.device_array((5, 7), np.float32, device=1)
    arguments = np.int8(-3), 99, 1 << 40, np.float32(1.5), True, out
    mixed[(2, 3), (4, 5, 6), None, 128](*arguments)
    (launch,), (code,) = hip.calls("launch"), mixed.specializations
    assert (launch.grid, launch.block, launch.shared) == ([2, 3, 1], [4, 5, 6], 128)
    assert (launch.device, launch.stream, code.target, hip.current()) == (1, 0, "gfx90a", 0)

    buffer, declared = bytes.fromhex(launch.parameters), opened(code).arguments
    assert sum(size for _, size, _ in declared) == len(buffer)
    received = [buffer[offset : offset + size] for offset, size, _ in declared]
    expected = [("b", -3), ("q", 1 << 40), ("f", 1.5), ("?", True), ("Q", address(out))]
    expected += [("i", n) for n in (5, 7, 28, 8, 15, 6)]
    remaining = iter(received)  # the others are gaps
    assert all(struct.pack(*item) in remaining for item in expected)

    with pytest.raises(pj.LaunchError, match="65540 bytes of shared memory, and this GPU gives"):
        mixed[(2, 3), (4, 5, 6), None, 65540](*arguments)
    with pytest.raises(pj.LaunchError, match=r"fewer than 2\^32 threads along x"):
        mixed[1 << 22, 1024](*arguments)
    with pytest.raises(pj.LaunchError, match="hipMalloc failed with hipErrorOutOfMemory"):
        pj.device_array(1 << 40)


def test_streams_graphs_and_the_arrays_of_other_libraries(hip):
    hip.set(capturing=A)
    x, out = pj.device_array(64), pj.device_array(64)
    copy[2, 32, A](x, out)
    assert [call[0] for call in hip.story()] == ["allocate", "allocate", "load", "launch"]
    hip.set(capturing=0)

    copy[2, 32, A](Interface(x, stream=B), out)
    before, after = [("wait", A, B), ("wait", A, 0)], [("wait", B, A), ("wait", 0, A)]
    assert hip.story() == [*before, ("launch", A), *after]

    hip.set(busy=1)
    theirs = ClaimsGpu(np.ones(64), device_type=ROCM)
    copy[2, 32](theirs, out)
    copy[2, 32, B](theirs, out)
    assert theirs.streams[0] == 0 and theirs.streams[-1] == B
    assert [words(call)[0] for call in hip.calls("launch")] == [theirs.array.ctypes.data] * 2
    assert hip.library.hipGetLastError() == 0  # or PyTorch would take it for its own
    own_error = hip.library.hipSetDevice(-1)
    copy[2, 32](theirs, out)
    assert hip.library.hipGetLastError() == own_error != 0
    with pytest.raises(pj.LaunchError, match="another maker's GPU"):
        copy[2, 32](ClaimsGpu(np.ones(64), device_type=CUDA), out)


def test_auto_times_its_candidates_with_events_and_keeps_the_faster(hip, monkeypatch):
    @pj.kernel(specialize="n", jit="auto")
    def fill(n, out):
        out[pj.grid(1)] = n

    out = pj.device_array(64)
    time_loads(hip.library, monkeypatch, lambda code: 3 if code.candidate == "generic" else 8)
    for _ in range(200):
        fill[2, 32, A](7, out)
        pj.wait()
    (choice,) = fill.choices
    assert (choice.settled, choice.winner) == (True, "generic")
    assert choice.seconds == pytest.approx({"generic": 3e-6, "folded": 8e-6})


@pytest.mark.parametrize(
    ("setting", "reason"),
    [({"version": 50221153}, "HIP 5.2; AMD GPUs need ROCm 6.1"), ({"devices": 0}, "no AMD GPU")],
)
def test_a_runtime_that_cannot_be_used_says_why(hip, setting, reason):
    hip.set(**setting)
    if pj.gpu_available():
        pytest.skip("NVIDIA's GPU is used instead")
    with pytest.raises(pj.LaunchError, match=reason):
        pj.device_array(1)

"""Runs the bundle that release 0.1 built, which needs no compiler."""

import platform
import struct

import numpy as np
import pytest
from fake_cuda import received
from targets import DeviceView

import proteus_py as pj

X = np.arange(64, dtype=np.float32)


@pytest.fixture
def old(version_1):
    return pj.load(version_1)


def test_a_typed_python_kernel_runs_without_its_source(old, target):
    weights, out = np.float32([1, 2, 4]), np.zeros_like(X)
    target.forall(old.smooth, 64, 1, weights, X, out)
    expected = 0.5 + np.correlate(np.pad(X, 1, "edge"), weights)
    np.testing.assert_array_equal(out, expected)
    assert old.smooth.specializations[0].constants["radius"] == 1
    target.forall(old.smooth, 32, np.int8(1), weights, X[::2], out, gain=2.0)
    assert out[1] == 2 * (0.5 + 0 + 2 * 2 + 4 * 4)


def test_its_shared_memory_and_barriers_work(old, target):
    x = np.arange(64, dtype=np.int32).reshape(8, 8)
    expected = x.T.copy()
    target.launch(old.transpose, 1, (8, 8), x)
    np.testing.assert_array_equal(x, expected)


def test_its_annotations_are_checked(old):
    with pytest.raises(pj.LaunchError, match="`x` is annotated as 2-d array of int32"):
        old.transpose[1, 1](X)
    with pytest.raises(pj.LaunchError, match="`out` is read-only"):
        old.smooth[1, 1](0, X[:1].copy(), X, np.broadcast_to(X, 64))


def test_a_typed_function_returns_prints_and_fails_as_before(old, capsys):
    assert old.divide(3, 2) == (1.5, True, 7)
    assert capsys.readouterr().out == f"{{3 / 2.00}} {(np.int64(3), 1)}\n"
    with pytest.raises(pj.LaunchError, match=r"(?s)cannot divide 3 by zero.*typed_kernels.py"):
        old.divide(3, 0.0)
    assert "clamp" not in old


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its host code is for x86-64")
def test_a_host_function_runs(old):
    assert old.scaled((1.5, 2), (-3, 0.25)) == (-4.5, 0.5)


def test_a_cuda_kernel_compiles_with_its_values_and_shape_folded(old):
    code = old.saxpy.compile(3.0, X, X.copy(), 64, grid=5, block=96, target="sm_90")
    assert code.constants == {"a": 3.0} and (code.block, code.grid[0]) == ((96, 1, 1), 5)
    assert "0f40400000" in code.ptx and "480" in code.ptx and "%ntid" not in code.ptx
    assert "ld.global.nc" in code.ptx and ".local" not in code.ptx


def test_its_launch_bounds_struct_and_shared_array_carry_over(old):
    code = old.affine.compile((2, 0.5, X), X.astype("i4"), block=64, target="sm_90")
    assert ".maxntid 256" in code.ptx and ".local" not in code.ptx
    code = old.reverse_weighted.compile(X[:16].copy(), 16, X, block=16, target="sm_90")
    assert code.shared_bytes == 64 and code.constants["n"] == 16


def test_a_cuda_kernel_does_not_run_on_host_arrays(old):
    with pytest.raises(pj.LaunchError, match=r"`x` is on the host.*pj\.to_device"):
        old.saxpy[1, 64](1.0, X, X.copy(), 64)
    with pytest.raises(pj.CompileError, match="is a CUDA kernel"):
        old.saxpy.compile(1.0, X, X.copy(), 64, target="cpu")


@pytest.mark.own_process
def test_a_launch_passes_what_is_not_folded_and_refuses_gaps(fake_driver, old):
    x, y = (pj.device_array((8, 8), np.float32) for _ in range(2))
    for n in (63, 64):
        old.saxpy[2, 32](3.0, x, y, n)
    launch, (code,) = fake_driver.calls("launch")[1], old.saxpy.specializations
    address = y.__cuda_array_interface__["data"][0]
    assert {struct.pack("Q", address), struct.pack("i", 64)} <= {*received(launch, code.ptx)}
    assert pj.stats().memory_hits == 1
    with pytest.raises(pj.LaunchError, match="`x` is a view with gaps"):
        old.saxpy[2, 32](3.0, DeviceView(x, 0, X.reshape(8, 8)[::2]), y, 32)


@pytest.mark.gpu
@pytest.mark.parametrize("jit", ["always", "off"])
def test_cuda_kernels_run(old, jit):
    pj.configure(jit=jit)
    y = pj.to_device(np.ones_like(X))
    old.saxpy[3, 8](2.0, pj.to_device(X), y, 64)
    np.testing.assert_array_equal(y.to_host(), 1 + 2 * X)
    old.affine.forall(50)((3, 0.5, y), pj.to_device(X.astype(np.int32)))
    np.testing.assert_array_equal(y.to_host(), np.where(X < 50, 3 * X + 0.5, 1 + 2 * X))
    for weights in (X, pj.to_device(X)):
        x = pj.to_device(X + 1)
        old.reverse_weighted[1, 64](weights, 64, x)
        np.testing.assert_array_equal(x.to_host(), (X * (X + 1))[::-1])
    assert bool(old.saxpy.specializations[0].constants) == (jit == "always")

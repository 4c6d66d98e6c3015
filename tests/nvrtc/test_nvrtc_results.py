"""What kernels of CUDA source and LTO IR compute: on a GPU, and without one by running their PTX
on the bytes that each launch passed to the driver."""

import collections
import enum

import numpy as np
import pytest
from ptx_machine import run_ptx

import proteus_py as pj

X = np.arange(40, dtype=np.float32)
Affine = collections.namedtuple("Affine", "out tag scale shift steps")
Mode = enum.IntEnum("Mode", {"plain": 0, "negated": -3})
ALL = {"saxpy": [1], "numbers": [*range(1, 10)], "affine": [1], "filter": [1, 2]}


def check_results(lib, launch, has_source):
    y = pj.to_device(np.ones_like(X))
    launch(lib.saxpy[3, 4], 2.5, pj.to_device(X), y, 37)
    np.testing.assert_array_equal(y.to_host(), np.where(X < 37, 1 + 2.5 * X, 1))

    out, big = pj.device_array(10, np.float64), np.uint64(1 << 63)
    launch(
        lib.numbers[1, 1], True, -5, 65000, np.int8(-7), big, 3, 0.1, Mode.negated, 1.5, None, out
    )
    assert list(out.to_host()) == [1, -5, 65000, -7, 1 << 63, 3, 0.1, -3, 0x3E00, -1]
    given = 0, np.int8(9), np.uint8(200), -(1 << 31), 5, 0.1, np.float16(-2.5), 0, np.float32(-2)
    launch(lib.numbers[1, 1], *given, pj.to_device(np.int32([8])), out)
    assert list(out.to_host()) == [0, 9, 200, -(1 << 31), 5, np.float32(0.1), -2.5, 0, 0xC000, 8]

    y, steps = pj.to_device(np.zeros_like(X)), tuple(np.int32([10, 20, 30]))
    sized = np.int8(-1), np.float32(3), np.float64(0.5), steps, y
    f = Affine(y, -1, 3, 0.5, (10, 20, 30)) if has_source else sized
    launch(lib.affine.forall(21, 8), f, pj.to_device(X.astype(np.int32)))
    np.testing.assert_array_equal(y.to_host(), (3 * X + 9.5 + 10 * (X % 2)) * (X < 21))
    if has_source:
        launch(lib.by_reference[1, 1], f)
        assert y.to_host()[0] == 30.5

    weights = np.float32([2, 0, 0, -5, 1])
    for table in (weights, pj.to_device(weights)):
        y = pj.device_array(16, np.float32)
        launch(lib.filter[2, 8], table, 5, pj.to_device(X), y)
        np.testing.assert_array_equal(y.to_host(), np.correlate(X, weights)[:16])


def check_every_route(path, lto_ir, jit, launch):
    pj.configure(jit=jit)
    for lib in (pj.load(path, specialize=ALL), pj.load(source=lto_ir, specialize=ALL)):
        check_results(lib, lambda *a, lib=lib: launch(lib, *a), "a" in lib.saxpy._names)
        folded = [list(code.constants.values()) for code in lib.saxpy.specializations]
        assert folded == [[2.5] if jit == "always" else []]


@pytest.mark.own_process
@pytest.mark.parametrize("jit", ["always", "off"])
def test_their_ptx_computes_the_right_values(fake_driver, arguments_cu, lto_ir_of, jit):
    def launch(lib, launcher, *arguments):
        before = {code: code.launches for name in lib for code in lib[name].specializations}
        launcher(*arguments)
        (call,), codes = fake_driver.calls("launch"), (lib[name].specializations for name in lib)
        (ran,) = (code for own in codes for code in own if code.launches > before.get(code, 0))
        run_ptx(ran.ptx, call.grid, call.block, bytes.fromhex(call.parameters))

    check_every_route(arguments_cu, lto_ir_of(arguments_cu.read_text()), jit, launch)


@pytest.mark.gpu
@pytest.mark.parametrize("jit", ["always", "off"])
def test_they_compute_the_right_values_on_a_gpu(arguments_cu, lto_ir_of, jit):
    lto_ir = lto_ir_of(arguments_cu.read_text(), "sm_75")
    check_every_route(arguments_cu, lto_ir, jit, lambda _, launcher, *given: launcher(*given))


@pytest.mark.gpu
@pytest.mark.parametrize("jit", ["always", "off", "auto"])
def test_threads_cooperate_on_a_gpu(lto_ir_of, jit):
    source = """#include <cooperative_groups.h>
    __global__ void reverse(int n, float *x) {
        extern __shared__ float given[];
        __shared__ float own[64];
        given[threadIdx.x] = own[threadIdx.x] = x[threadIdx.x];
        cooperative_groups::this_thread_block().sync();
        x[threadIdx.x] = given[n - 1 - threadIdx.x] + own[blockDim.x - 1 - threadIdx.x];
    }"""
    pj.configure(jit=jit)
    for code in (source, lto_ir_of(source, "sm_75")):
        x = pj.to_device(X)
        pj.load(source=code, specialize=[1]).reverse[1, 40, None, 160](40, x)
        np.testing.assert_array_equal(x.to_host(), 2 * X[::-1])
    pj.wait()

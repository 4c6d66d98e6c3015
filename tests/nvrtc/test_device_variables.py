"""`__device__` and `__constant__` variables of loaded CUDA, and grids that synchronize."""

import ctypes

import numpy as np
import pytest

import proteus_py as pj

SOURCE = """
struct Settings { short bias; double gain; };
__constant__ float weights[2][2] = {{1, 2}, {3, 4}};
namespace tuning { __constant__ Settings settings; }
__device__ int calls = 10;
static __device__ unsigned char unused[3];
__device__ const float table[] = {100, 200};
__global__ void apply(int row, float *x) {
    int i = threadIdx.x;
    x[i] = weights[row][i] * tuning::settings.gain + tuning::settings.bias + table[i];
    atomicAdd(&calls, 1);
}
"""
REVERSE = """#include <cooperative_groups.h>
__global__ void reverse(int n, int *x) {
    auto grid = cooperative_groups::this_grid();
    int i = grid.thread_rank(), own = x[i];
    grid.sync();
    x[n - 1 - i] = own;
}
__global__ void rank(int *x) { *x = cooperative_groups::this_grid().thread_rank(); }
"""


@pytest.mark.own_process
def test_every_specialization_has_the_same_variables(fake_driver):
    def launch(row):
        lib.apply[1, 2](row, pj.device_array(2, np.float32))
        return {call.name: call.address for call in fake_driver.calls("variable")}

    def floats_at(address):
        return list((ctypes.c_float * 4).from_address(address))

    lib = pj.load(source=SOURCE, specialize="row")
    assert [*lib] == ["apply"] and "unused" in lib and "table" not in lib
    assert lib.weights.get().tolist() == [[1, 2], [3, 4]] and lib.calls.get() == 10
    first = launch(0)
    lib.weights.set([[5, 6]])
    lib.calls.set(77)
    second = launch(1)
    (symbol,) = (name for name in first if floats_at(first[name]) == [5, 6, 3, 4])
    assert first[symbol] != second[symbol] and floats_at(second[symbol]) == [5, 6, 3, 4]
    for module in (first, second):
        table = (ctypes.c_size_t * 4).from_address(module["pj_imports"])
        assert 77 in [ctypes.c_int.from_address(address).value for address in table if address]
    for code in lib.apply.specializations:
        assert code.ptx.count("ld.const.b32") + code.ptx.count("ld.const.f32") == 1
    lib.tuning.settings.set((-1, 0.5))
    assert pj.load(source=SOURCE).settings.get()["gain"] == 0.5
    assert lib.calls.get(device=1) == 10


@pytest.mark.own_process
def test_a_value_that_does_not_fit_is_refused(fake_driver, lto_ir_of):
    lib, untyped = pj.load(source=SOURCE), pj.load(source=lto_ir_of(SOURCE))
    for variable, value in [
        (lib.calls, 1.5),
        (lib.calls, 1 << 40),
        (lib.calls, [1, 2]),
        (lib.weights, np.zeros((3, 2))),
        (lib.weights, "text"),
        (untyped.calls, 3),
    ]:
        with pytest.raises(pj.LaunchError, match=f"cannot set `{variable.name}`"):
            variable.set(value)
    untyped.calls.set(np.int32(258))
    assert untyped.calls.get().tolist() == [2, 1, 0, 0] and lib.calls.get() == 10


def test_a_table_of_addresses_may_only_be_read():
    source = """
    __device__ int one() { return 1; }
    __device__ int two() { return 2; }
    __device__ int (*steps[])() = {one, two};
    __global__ void call(int i, int *x) { *x = steps[i]() + 4319; }
    __global__ void change(int i) { steps[i] = two; }
    """
    lib = pj.load(source=source, specialize="i")
    assert lib.call.compile(1, np.zeros(1, np.int32), target="sm_90").constants == {"i": 1}
    with pytest.raises(pj.CompileError, match="may change the variable `steps`"):
        lib.change.compile(0, target="sm_90")


@pytest.mark.gpu
@pytest.mark.parametrize("jit", ["always", "off"])
def test_variables_on_a_gpu(jit):
    pj.configure(jit=jit)
    lib = pj.load(source=f"{SOURCE}// {jit}", specialize="row")
    x, seen = pj.device_array(2, np.float32), []
    lib.settings.set((1, 2.0))
    for row in (0, 1, 0):
        lib.apply[1, 2](row, x)
        seen.append(x.to_host().tolist())
        lib.weights.set(lib.weights.get() + 1)
    expected = [[103, 205], [109, 211], [107, 209]]
    assert (seen, lib.calls.get()) == (expected, 16), lib.apply.specializations[0].ptx


@pytest.mark.own_process
def test_only_a_kernel_that_synchronizes_its_grid_is_launched_cooperatively(fake_driver):
    lib, x = pj.load(source=REVERSE, specialize={"reverse": "n"}), pj.device_array(8, np.int32)
    lib.rank[2, 4](x)
    lib.reverse[2, 4](8, x)
    calls = fake_driver.calls("launch", "cooperate")
    assert [call.call for call in calls] == ["launch", "cooperate", "launch"]
    with pytest.raises(pj.LaunchError, match=r"must run at once, and this GPU holds \d+"):
        lib.reverse[5000, 4](8, x)


@pytest.mark.gpu
def test_a_grid_synchronizes_on_a_gpu():
    """CUDA refuses a cooperative grid that is not resident, and an ordinary launch of this traps.
    So it cannot wait for ever."""
    reverse, x = pj.load(source=REVERSE, specialize="n").reverse, np.arange(2048, dtype=np.int32)
    reverse[32, 64](2048, on_gpu := pj.to_device(x))
    np.testing.assert_array_equal(on_gpu.to_host(), x[::-1])
    with pytest.raises(pj.LaunchError, match="must run at once"):
        reverse[100_000, 64](2048, on_gpu)

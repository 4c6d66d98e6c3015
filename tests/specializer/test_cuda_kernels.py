"""What folding does to the PTX of CUDA kernels. None of this needs a GPU."""

import functools
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from native_jobs import bitcode, job_for, value


@pytest.fixture(scope="session")
def job(clangxx, cuda_home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("device")
    (folder / "curand_mtgp32_kernel.h").touch()
    source = Path(shutil.copy(Path(__file__).with_name("device.cu"), folder))
    flags = f"--cuda-path={cuda_home}", "--cuda-device-only", "--offload-arch=sm_80", f"-I{folder}"
    return functools.partial(job_for, bitcode(clangxx, source, *flags), target="sm_90")


def test_the_launch_shape_is_folded_and_bounds_the_kernel(worker, job):
    ptx = worker.compile(job("strided", block=(96, 1, 1), grid=(7, None, None))).ptx
    assert "%ntid" not in ptx and "%nctaid" not in ptx
    assert str(96 * 7) in ptx
    assert ".maxntid 96, 1, 1" in ptx
    assert re.findall(r"\.entry (\w+)", ptx) == ["pj_entry"]


def test_the_users_own_launch_bounds_are_kept(worker, job):
    ptx = worker.compile(job("bounded", block=(64, 1, 1))).ptx
    assert ".maxntid 512" in ptx and ".minnctapersm 2" in ptx


def test_a_large_struct_stays_out_of_local_memory(worker, job):
    count, weights = value(0, np.int32(4), 3200), value(0, np.float32([2, 3, 5, 7]), 3204)
    ptx = worker.compile(job("large", count, weights)).ptx
    assert ".local" not in ptx and "bra" not in ptx
    assert "pj_entry_param_0[3232]" in ptx
    assert "0f40E00000" in ptx  # 7


def test_a_shared_array_has_its_folded_size_or_else_its_largest(worker, job):
    assert worker.compile(job("tiles")).shared_bytes == 4 * (1000 + 500)
    assert worker.compile(job("tiles", value(1, np.int32(64)))).shared_bytes == 4 * (64 + 500)


def test_device_variables_are_reached_through_the_table(worker, job):
    compiled = worker.compile(job("variables", imports=("visits", "unused", "coefficients")))
    assert "visits" not in compiled.ptx and "coefficients" not in compiled.ptx
    assert set(re.findall(r"\[pj_imports(\+\d+)?\]", compiled.ptx)) == {"", "+16"}
    assert compiled.ptx.count("ld.global.nc") == 2
    assert b"pj_imports" in compiled.binary


def test_printf_and_assert_are_left_to_the_driver(worker, job):
    binary = worker.compile(job("reports", value(0, np.int32(5)))).binary
    assert b"vprintf" in binary and b"__assertfail" in binary


@pytest.mark.parametrize("fastmath", [False, True])
def test_the_math_mode_is_clangs(worker, job, fastmath):
    ptx = worker.compile(job("arithmetic", value(1, np.float32(0.3)), fastmath=fastmath)).ptx
    assert "sqrt.approx" in ptx and "div.rn" in ptx
    assert ("proteus_zero" in ptx) != fastmath


def test_a_product_of_constants_is_still_fused(worker, job):
    folds = value(1, np.float32(0.1)), value(2, np.float32(0.7))
    ptx = worker.compile(job("products", *folds)).ptx
    assert "fma.rn.f32" in ptx and "0f3DCCCCCD" in ptx and "0f3F333333" in ptx


def test_a_missing_device_function_is_named(worker, job):
    assert "incomplete calls `absent`" in worker.ask(job("incomplete")).error


def test_builtin_constant_p_sees_what_is_folded(worker, job):
    assert "777" in worker.compile(job("asks", value(1, np.int32(3)), block=(8, 1, 1))).ptx
    assert "777" not in worker.compile(job("asks", block=(8, 1, 1))).ptx


def test_a_folded_pointer_is_null_or_else_global(worker, job):
    null, real = (worker.compile(job("optional", value(1, np.int64(p)))).ptx for p in (0, 1 << 40))
    assert "-777" in null and "ld.global" not in null
    assert "-777" not in real and "ld.global" in real


@pytest.mark.parametrize(("threads", "limit"), [(128, 200), (384, 168), (1024, 64)])
def test_a_limit_on_registers_never_allows_more_than_the_block_can_have(
    worker, job, threads, limit
):
    ptx = worker.compile(job("strided", block=(threads, 1, 1), max_registers=200)).ptx
    assert f".maxnreg {limit}" in ptx


def cosines(ptx):
    """Each starts by rounding its angle to quadrants."""
    return ptx.count("cvt.rni.s32.f64")


def loops_of(ptx):
    """From the first label that is branched back to, to the last such branch."""
    kernel = ptx[ptx.index(".entry") :]
    spans = [
        (kernel.index(f"{branch[1]}:"), branch.end())
        for branch in re.finditer(r"bra(?:\.uni)?\s+(\S+);", kernel)
    ]
    starts, ends = zip(*(span for span in spans if span[0] < span[1]), strict=True)
    return kernel[min(starts) : max(ends)]


def test_math_that_a_loop_does_not_change_is_done_before_it(worker, job):
    ptx = worker.compile(job("steady_angle")).ptx
    assert cosines(ptx) == 1
    assert "call" not in loops_of(ptx) and "fma" not in loops_of(ptx)


def test_math_that_a_loop_may_skip_stays_in_it(worker, job):
    assert "fma" in loops_of(worker.compile(job("rare_angle")).ptx)


def test_a_long_loop_of_math_is_not_unrolled_as_if_it_were_short(worker, job):
    assert 1 <= cosines(loops_of(worker.compile(job("many_angles")).ptx)) <= 8


@pytest.mark.parametrize(("second", "count"), [(3.0, 1), (5.0, 2)])
def test_math_that_folding_makes_equal_is_done_once(worker, job, second, count):
    compiled = worker.compile(
        job("two_angles", value(1, np.float64(3)), value(2, np.float64(second)))
    )
    assert cosines(compiled.ptx) == count
    assert "__nv_cos(" not in compiled.ir

"""Source that NVRTC builds means what it does under nvcc."""

import numpy as np
import pytest

import proteus_py as pj
from proteus_py.dispatch.size_estimate import is_huge

X, N = np.zeros(64, np.float32), np.zeros(4, np.int32)


@pytest.mark.parametrize("target", ["sm_80", "sm_120"])
def test_an_argument_is_neither_constructed_nor_destroyed_on_the_gpu(target):
    source = """
    struct Owner { int *p; __device__ ~Owner() { p[1] = 777; } };
    struct Counted { int n; __device__ Counted(const Counted &other) : n(other.n + 1) {} };
    struct Outer { Counted inner; };
    __global__ void k(Owner owner, Counted a, Outer b) { *owner.p = a.n + b.inner.n; }
    """
    kernel = pj.load(source=source, specialize=["a", "b"]).k
    ptx = kernel.compile((N,), (4000,), ((320,),), target=target).ptx
    assert " 4320;" in ptx and ptx.count("st.") == 1 and "call" not in ptx


def test_the_standard_headers_work_together_and_leave_no_variables():
    source = """
    #include <algorithm>
    #include <array>
    #include <cmath>
    #include <complex>
    #include <cstdint>
    #include <cstdlib>
    #include <limits>
    __global__ void k(std::complex<float> z, int *x) {
        *x = std::min(std::abs(-9000), 8000) + std::max<std::int64_t>(25, 1)
            + std::numeric_limits<std::uint8_t>::max();
        x[1] = std::abs(z) + std::sqrt(float(x[2]));
    }
    using namespace std;
    __global__ void plain(complex<float> z, float *x) { *x = abs(z) + sqrt(x[1]) + abs(-2); }
    """
    ptx = pj.load(source=source, specialize="z").k.compile(3 + 4j, N, target="sm_90").ptx
    assert f" {8000 + 25 + 255};" in ptx and ".global .align" not in ptx


def test_a_source_that_can_also_be_hip_is_cuda():
    source = """
    #ifdef __HIPCC__
    #include <hip/hip_runtime.h>
    #endif
    __global__ void k(int *x) { *x = 4321; }
    """
    assert "4321" in pj.load(source=source).k.compile(N, target="sm_90").ptx


def test_a_kernel_is_huge_by_what_inlining_would_make_of_it(monkeypatch):
    def refuse(job, *_):
        raise pj.CompileError(f"huge: {is_huge(job.code)}")

    source = f"""
    __device__ void step(double *x) {{ x[0] = sin(x[1]) / x[2]; }}
    __global__ void few(double *x) {{ {"step(x++);" * 10} }}
    __global__ void many(double *x) {{ {"step(x++);" * 400} }}
    """
    lib = pj.load(source=source)
    monkeypatch.setattr("proteus_py.dispatch.specializations.compile_in_worker", refuse)
    for kernel, expected in (lib.few, False), (lib.many, True):
        with pytest.raises(pj.CompileError, match=f"huge: {expected}"):
            kernel.compile(np.zeros(512), target="sm_90")

"""CUDA text and flags as users of CuPy and nvcc write them."""

import sys

import numpy as np
import pytest

import proteus_py as pj
from proteus_py.compiler.cuda.flags import read_flags

X = np.zeros(4, np.float32)


def ptx_of(source, *arguments, **options):
    return pj.load(source=source, **options).k.compile(*arguments, target="sm_90").ptx


@pytest.mark.parametrize("start", ["", "#include <cmath>\n#include <cfloat>\n"])
def test_the_names_that_nvcc_has_in_every_file(start):
    source = """
    constexpr float lowest = -INFINITY;
    __global__ void k(float *x) { x[0] = lowest, x[1] = NAN, x[2] = FLT_MAX, x[3] = HUGE_VAL; }
    """
    ptx = ptx_of(start + source, X)
    for value in (-np.inf, np.nan, np.finfo("f").max, np.inf):
        bits = np.float32(value).view(np.int32)
        assert f"{bits};" in ptx or f"{bits.view(np.uint32):08X}" in ptx


def test_a_source_may_declare_those_names_itself():
    source = """typedef long long int64_t;
    const int NAN = 4321;
    __global__ void k(float *x) { *(int *)x = NAN; }"""
    assert "4321" in ptx_of(source, X)


def test_more_standard_headers_and_cupys_complex_numbers():
    source = """
    #include <algorithm>
    #include <functional>
    #include <memory.h>
    #include <numeric>
    #include <cupy/complex.cuh>
    __global__ void k(complex<float> a, complex<float> *z, int *n) {
        *z = conj(a) * exp(*z) + real(a);
        *n = std::plus<int>()(std::clamp(9000, 0, 4000), std::gcd(642, 963));
    }
    """
    z, n = np.zeros(1, np.complex64), np.zeros(1, np.int32)
    assert "4321" in ptx_of(source, 2j, z, n, flags=["--std=c++11"])


def test_cupys_other_headers_come_from_its_package(tmp_path, monkeypatch):
    (folder := tmp_path / "cupy/_core/include/cupy").mkdir(parents=True)
    (tmp_path / "cupy/__init__.py").write_text("raise SystemExit('it was imported')")
    (folder / "own.cuh").write_text("#include <cupy/math_constants.h>\n#define NUMBER 4321")
    (folder / "math_constants.h").write_text("#error this one is the same without CuPy")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    source = """#include <cupy/own.cuh>
    __global__ void k(float *x) { *(int *)x = NUMBER, x[1] = CUDART_INF_F; }"""
    assert "4321" in ptx_of(source, X)


def test_flags_may_be_spelled_in_any_compilers_way():
    given = """-I a|-I|b|--include-path=c|-isystem d|--define-macro N=2|-D|M|-std|c++20
    |-use_fast_math|-gencode|arch=compute_90a,code=sm_90a|--gpu-architecture sm_80
    |-Xcompiler|-fopenmp,-O3|-fmad=0|-Xptxas|-v,-dlcm=cg|--maxrregcount 40
    |-rdc=true|-lcudadevrt|-lineinfo|-Werror|-DTEXT=a b"""
    flags = read_flags([word.strip() for word in given.split("|")])
    assert flags.folders == (*"abcd",) and flags.architectures == ("sm_90a", "sm_80")
    assert flags.options == (
        *("-DN=2", "-DM", "-std=c++20", "--use_fast_math", "--fmad=false", "-Xptxas=-dlcm=cg"),
        *("-maxrregcount=40", "-lineinfo", "-DTEXT=a b"),
    )


@pytest.mark.parametrize(
    "helper", ["int twice(int v) { return 2 * v; }", "struct twice { int v; twice(int) {} };"]
)
def test_a_helper_that_lacks_its_mark_is_named(helper):
    with pytest.raises(pj.CompileError, match=r"\(1\): `twice` is host code.*__device__"):
        pj.load(source=helper + "\n__global__ void k() { twice(3); }")


@pytest.mark.own_process
def test_a_gpu_array_may_be_in_fortrans_order(fake_driver):
    class Transposed:
        def __init__(self, strides):
            self.base = pj.device_array((3, 4), np.float32)
            own = {"shape": (4, 3), "strides": strides}
            self.__cuda_array_interface__ = self.base.__cuda_array_interface__ | own

    kernel = pj.load(source="__global__ void k(const float *w, float *x) {}", specialize="w").k
    kernel[1, 1](X, array := Transposed((4, 16)))
    assert len(fake_driver.calls("launch")) == 1
    with pytest.raises(pj.LaunchError, match="`x` is a view with gaps"):
        kernel[1, 1](X, Transposed((4, 20)))
    with pytest.raises(pj.LaunchError, match=r"`w` is on the host.*w\.T"):
        kernel[1, 1](X.reshape(2, 2).T, array)

"""Which of clang and NVRTC gets CUDA source, where both are there; and `specialize=`."""

import numpy as np

import proteus_py as pj

X = np.zeros(4, np.float32)
PLAIN = "__global__ void plain(float a, float *x) { *x *= a; }"
MARKED = (
    '__attribute__((annotate("jit", 1))) __global__ void marked(float a, float *x) { *x += a; }'
)


def test_clang_changes_nothing_that_nvrtc_takes_unless_it_is_chosen(clangxx, nvcc):
    lib = pj.load(source=PLAIN + MARKED)
    assert {*lib} == {"plain", "marked"} and not lib.marked._item[0].bitcode
    source = f"#include <cuda/std/array>\n{PLAIN}{MARKED}"
    flags = ["--use_fast_math", "-gencode", "arch=compute_90,code=sm_90"]
    lib = pj.load(source=source, compiler="clang", flags=flags)
    assert [*lib] == ["marked"] and "ftz" in lib.marked.compile(2, X, target="sm_90").ptx


def test_clang_gets_every_kernel_of_what_nvrtc_refuses(clangxx, nvcc):
    lib = pj.load(
        source=f"#include <vector>\nstruct Host {{ std::vector<int> v; }};{PLAIN}{MARKED}"
    )
    assert {*lib} == {"plain", "marked"}
    assert lib.marked.compile(2, X, target="sm_90").constants == {"a": 2}


def test_clang_takes_thrusts_algorithms_from_its_own_toolkit(clangxx, nvcc):
    source = """
    #include <thrust/count.h>
    #include <thrust/execution_policy.h>
    __global__ void k(float *x) { *x = thrust::count(thrust::seq, x, x + 3, 0.f); }
    """
    assert "ld.global" in pj.load(source=source).k.compile(X, target="sm_90").ptx


def test_clang_adds_the_instances_that_host_code_launches(clangxx, nvcc):
    template = "template <class T> " + MARKED.replace("float", "T")
    lib = pj.load(source=PLAIN + template + "void run(float *x) { marked<<<1, 1>>>(2.f, x); }")
    assert {*lib} == {"plain", "marked<float>"}


def test_specialize_adds_to_what_a_bundle_marks(version_1):
    old = pj.load(version_1, specialize={"saxpy": "n", "smooth": ["gain"]})
    code = old.saxpy.compile(3.0, X, X.copy(), 12345, target="sm_90")
    assert code.constants == {"a": 3.0, "n": 12345} and "1234" in code.ptx
    assert old.smooth.compile(0, X[:1].copy(), X, X.copy(), gain=2.0).constants["gain"] == 2

"""Under nvcc, clang's bitcode must mean what nvcc's code means, or the kernel stays generic."""

import re

import pytest
from cuda_builds import embedded_kernels

SELECTING = r"""
#include <proteus/JitInterface.h>
#include <vendored.h>
#define JIT __attribute__((annotate("jit", 1)))

#if defined(__NVCC__) && __CUDACC_VER_MAJOR__ >= 13 && !defined(__clang__)
constexpr int compiler = 7001;
#else
constexpr int compiler = 7002;
#endif

__global__ JIT void selected(int n, int *out) {
    out[0] = compiler;
    out[1] = ARCHITECTURE;
    out[2] = FROM_FLAG + FROM_HOST_FLAG + FROM_FILE;
    out[3] = LIBRARY_VALUE;
    out[4] = __cplusplus;
    out[5] = (char)(250 + n / 100);
}

__global__ JIT void approximate(int n, float *x) {
    x[0] = expf(x[0]), x[1] = sqrtf(x[1]), x[2] /= x[3], x[4] = x[4] * x[5] + x[6];
    x[7] = tanhf(x[7]);
}

__global__ JIT void power(int n, float x, double *out) { *out = pow(x, n); }

__managed__ __device__ int managed;
__global__ JIT void uses_managed(int n) { managed = n; }

__global__ JIT void counts_calls(int n, int *out) {
    static int calls;
    *out = calls += n;
}

template <class F> __global__ JIT void each(int n, F f, int *out) { *out = f(n); }

// As in RAJA, the bound is an unsigned long; as in Thrust, the closure ends with padding.
template <class F> __global__ void __launch_bounds__(256ul) plain(F f, int *out) { *out = f(); }

struct Solver {
    long size;
    void run(int k) {
        plain<<<1, 1>>>([*this, k = proteus::jit_variable(k)] __device__ { return size * k; }, 0);
    }
};

int main(int first, char **) {
    Solver{first}.run(2);
    const int second = first + 1;
    each<<<1, 1>>>(1, [=] __host__ __device__(int i) { return i + first; }, nullptr);
    each<<<1, 1>>>(1, [=] __device__(long i) { return second * i - first; }, nullptr);
}
"""

VENDORED = """
#ifdef __clang__
#define LIBRARY_VALUE 8002
#else
#define LIBRARY_VALUE 8001
#endif
#ifdef __CUDA_ARCH__
#define ARCHITECTURE __CUDA_ARCH__
#else
#define ARCHITECTURE 0
#endif
"""

SMALL = """
__global__ __attribute__((annotate("jit", 1))) void small(int n, int *out) { *out = n; }
int main() {}
"""


def line_of(text):
    return SELECTING[: SELECTING.index(text)].count("\n") + 1


@pytest.fixture(scope="module")
def selecting(builder):
    (builder.folder / "third party").mkdir()
    (builder.folder / "third party" / "vendored.h").write_text(VENDORED)
    (builder.folder / "options").write_text("-DFROM_FILE=3 --use_fast_math --fmad=false")
    flags = ["-DFROM_FLAG=9000", "-Xcompiler", "-DFROM_HOST_FLAG=20,-funsigned-char", "-std=c++20"]
    flags += ["-isystem", "third party", "--options-file", "options"]
    flags += ["-gencode", "arch=compute_80,code=sm_80", "--threads", "2", "-maxrregcount=40"]
    built = builder.from_text("selecting", SELECTING, builder.nvcc, *flags)
    return built.messages, {
        (kernel.code.name, kernel.code.architecture): kernel
        for kernel in embedded_kernels(built.path)
    }


@pytest.mark.parametrize("architecture", [80, 90])
def test_macros_select_what_they_did_under_nvcc(selecting, specialize, architecture):
    ptx = specialize(selecting[1]["selected", f"sm_{architecture}"].code).ptx
    stored = re.findall(r"st\.global\.\w+\s+\[.*\], (-?\d+);", ptx)
    assert list(map(int, stored)) == [7001, 10 * architecture, 9023, 8001, 202002, 250]


def test_math_modes_are_those_of_nvcc(builder, selecting, specialize):
    ours = specialize(selecting[1]["approximate", "sm_90"].code).ptx
    source = SELECTING[SELECTING.index("__global__ JIT void approximate") :].partition("\n}")[0]
    (builder.folder / "approximate.cu").write_text(source.replace("JIT", "") + "}")
    builder.run(*builder.nvcc, "--use_fast_math", "--fmad=false", "-ptx", "approximate.cu")
    nvccs = (builder.folder / "approximate.ptx").read_text()

    def operations(ptx):
        return sorted(re.findall(r"\b(?:ex2|sqrt|div|tanh|fma|add\.rn)\.[\w.]*f32", ptx))

    assert len(operations(nvccs)) == 5
    assert operations(ours) == operations(nvccs)


def test_maxrregcount_holds_unless_a_kernel_has_bounds_of_its_own(selecting, specialize):
    assert ".maxnreg 40" in specialize(selecting[1]["power", "sm_90"].code).ptx
    assert ".maxnreg" not in specialize(selecting[1]["plain<lambda>", "sm_90"].code).ptx


def test_an_integer_power_is_taken_in_double_precision(selecting, specialize):
    ptx = specialize(selecting[1]["power", "sm_90"].code).ptx
    assert "fma.rn.f64" in ptx
    assert not re.search(r"mul\.[\w.]*f32", ptx)


def test_a_lambda_may_copy_its_object(selecting):
    (fold,) = selecting[1]["plain<lambda>", "sm_90"].code.folds
    assert (fold.name, fold.offset) == ("f.k", 8)


@pytest.mark.parametrize(
    ("name", "place", "reason"),
    [
        ("uses_managed", "void uses_managed", "variable managed"),
        ("counts_calls", "void counts_calls", "variable calls"),
        ("each", "__host__ __device__", "nvcc lays out the lambda"),
    ],
)
def test_a_kernel_in_doubt_stays_generic_with_one_warning(selecting, name, place, reason):
    messages, kernels = selecting
    (warning,) = [line for line in messages.splitlines() if f" {name} stays generic" in line]
    assert warning.startswith(f"selecting.cu:{line_of(place)}: warning: ")
    assert reason in warning
    stubs = {kernel.stub.name for kernel in kernels.values() if name in kernel.stub.name}
    # The other lambda, which takes a long, is laid out alike.
    assert ["UllE" in stub for stub in stubs] == ([True] if name == "each" else [])


def test_a_file_that_clang_cannot_compile_stays_generic(builder):
    only_for_nvcc = "static_assert(!__nv_is_extended_device_lambda_closure_type(int));"
    built = builder.from_text("foreign", SMALL + only_for_nvcc, builder.nvcc)
    assert embedded_kernels(built.path) == []
    (warning,) = built.messages.splitlines()
    assert warning.startswith("foreign.cu:2: warning: the kernels of this file stay generic")
    assert "foreign.cu:4:" in warning

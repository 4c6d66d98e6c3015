"""What is learnt of kernels from nvcc's own files, with no other compiler."""

import shlex
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from native_jobs import Worker
from ptx_builds import build
from toolchains import INCLUDE, run

from aot_plugin.cuda.described import describe, guessed_folds
from proteus_py import ptx
from proteus_py.core.errors import CompileError
from proteus_py.core.job import Fact, Job, Shape
from proteus_py.core.native import CType, NativeCode
from proteus_py.core.packing import pack, unpack
from proteus_py.ptx.shared_sizes import with_shared_sizes

HEAD = """#include <proteus/JitInterface.h>
#define JIT(...) __attribute__((annotate("jit", ##__VA_ARGS__)))
using namespace proteus;
#line 1
"""

SPELLINGS = r"""
struct Pair { int a; char b; };
enum { SECOND = 2 };
__global__ JIT() void bare(int a) {}
__global__ JIT(1) JIT("{\"arg\":3}") void several(int a, int b, Pair c) {}
template <int N> __global__ JIT(N, SECOND) void dependent(int a, int b, int c) {}
template __global__ void dependent<3>(int, int, int);
[[clang::annotate("jit", 1u)]] __global__ void standard(float a) {}
__global__ JIT(1) void declared(int, int);
__global__ JIT(2) void declared(int a, int b) {}
template <int N> __global__ JIT(N + 1) void __launch_bounds__(64) early(int, int);
template <int N> __global__ void early(int a, int b) {}
template __global__ void early<1>(int, int);
namespace one { __global__ JIT(1) void twin(int a) {} } __global__ void twin(int a) {}
extern "C" __global__ JIT(1) void plain_c(const double *a) {}
__device__ JIT(1) int helper(int a) { return a; }
JIT(1) int on_host(int a) { return a; }
template <class F> __global__ void each(F f, int n) { if (n) f(helper(threadIdx.x)); }
template <class F> struct Wrapped { long before; F body; };
template <class F> __global__ void wrapped(Wrapped<F> w) { w.body(0); }
template <class F> void launch(F f) { wrapped<<<1, 1>>>(Wrapped<F>{0, f}); }
struct Functor { int *x, m; __device__ void operator()(int i) const { x[i] %= m; } };
struct Unregistered : Functor {};
void run(int *x, int m, int q) {
    launch([=, m = jit_variable(m)] __device__(int i) { x[i] %= m + q; });
    each<<<1, 1>>>(register_lambda([=] __host__ __device__(int i) { x[i] %= m; }), 1);
    each<<<1, 1>>>(register_lambda(Functor{x, m}), 1);
    each<<<1, 1>>>([=] __device__(int i) JIT() { x[i] = q; }, 1);
    each<<<1, 1>>>([=] __device__(int i) { x[i] = 0; }, 1);
}
"""

# Each kernel's name, its parameters and body, and what is folded or else what the warning says.
CALLS = {
    "member": ("Grid g) { jit_arg(g.scale); jit_arg(g.extent[1]);", ["g.scale", "g.extent"]),
    "copy": (
        "int n, Grid g) { const int m = n; jit_arg(m); auto &h = g; jit_arg(h.n);",
        ["n", "g.n"],
    ),
    "changed": ("int n) { n += 1; jit_arg(n + 1);", "not a parameter"),
    "moved": ("const int *p, int n) { p += n; jit_array(p, 2);", "not a parameter"),
    "lent": ("const int *p, int n) { grow(n); jit_array(p, n);", "its length is neither"),
    "assembly": ('const int *p, int n) { asm("" : "+r"(n)); jit_array(p, n);', "its length is"),
    "quotient": ("const int *p, int n) { jit_array(p, n / 2);", "its length is neither"),
    "narrowed": ("const int *p, long n) { jit_array(p, (int)n);", "its length is neither"),
    "branch": ("const int *p) { if (p) jit_array(p, 2);", "only some reach"),
    "late": ("const int *p) { if (!p) return; jit_array(p, 2);", "only some reach"),
    "macro": ("const int *p) { do { jit_array(p, 2); } while (0);", ["p"]),
    "switched": ("const int *p, int n) { switch (n) { case 1: break; } jit_array(p, 2);", ["p"]),
    "inner": ("Grid g) { jit_array(g.out, 2);", "inside a struct"),
    "behind": ("Grid *g) { jit_arg(g->n); g->scale = g->n;", ["g.n"]),
    "overwritten": ("Grid *g) { jit_object(g); g->scale = g->n;", "the function writes to it"),
    "indexed": ("int *p) { jit_array(p, 2); p[threadIdx.x] = 0;", "the function writes to it"),
    "atomic": ("int *p) { jit_array(p, 2); atomicAdd(p + 1, 1);", "the function writes to it"),
    "by_callee": ("int *p) { jit_array(p, 2); clear(p);", "the function writes to it"),
    "stored": ("int *p, int **to) { jit_array(p, 2); *to = p;", "its address is stored"),
    "loaded": ("const int *p, int **to) { jit_array(p, 2); **to = *p;", "may be the same"),
    "variable": ("const int *p) { jit_array(p, 2); sum = *p;", "may be the same"),
    "integer": ("const int *p, long to) { jit_array(p, 2); *(int *)to = *p;", "may be the same"),
    "promised": ("const int *__restrict__ p, int **to) { jit_array(p, 2); **to = *p;", ["p"]),
    "through": ("const int *p, const __grid_constant__ Grid g) { jit_array(p, 2); put(g);", ["p"]),
    "product": ("const int *p, int r, unsigned c) { jit_array(p + 1, (2 * r + 1) * c);", ["p"]),
    "writers": (
        "const int *p, Grid g, int *a, char *b, int *__restrict__ c, const int *d, long n) {"
        "jit_array(p, 2); __shared__ int s[32]; s[n] = *p; __syncthreads();"
        "for (long i = 0; i < n; i++) g.out[i * n] = s[i] + d[i];"
        "clear(a + n); while (*b) *b++ = 0; *c = 2;",
        ["p"],
    ),
}
BEFORE_CALLS = """struct Grid { int n; float scale; long extent[2]; int *out; }; __device__ int sum;
__device__ __noinline__ void clear(int *p) { *p = 0; } __device__ void grow(int &n) { n++; }
__device__ __noinline__ void put(const Grid &g) { g.out[g.n] = 0; }
"""

LAYOUTS = """
struct Empty {};
struct Base { int b; char t; Base() {} };
struct __attribute__((packed)) Packed { char c; int i; };
#pragma pack(push, 2)
struct Tight { char c; long i; };
#pragma pack(pop)
enum class Small : unsigned char { A };
struct All : Base, Empty {
    char u; Small e; bool f; unsigned low : 3, high : 9; alignas(16) float a[2][3];
    union { int ui; double ud; }; int (*call)(int); float4 v; Packed p; Tight tight; Empty none;
    char3 three; cudaTextureObject_t texture; int last;
};
struct Wide { __int128 wide; alignas(32) int after; };
__global__ JIT(1) void wide(Wide w) {}
template <class... A> __global__ void pack(int, A... rest) {}
template __global__ void pack(int, float, All);
#define AT(m) __global__ void at_##m(All all, long *out) { *out = (char *)&all.m - (char *)&all; }
AT(t) AT(u) AT(e) AT(f) AT(a) AT(ud) AT(call) AT(v) AT(p) AT(tight) AT(three) AT(texture) AT(last)
"""

TILE = """
extern "C" __global__ JIT(3) void tile(float *out, const float *in, int n) {
    float *held = shared_array<float, 1000>(n);
    for (int i = threadIdx.x; i < n; i += blockDim.x) held[i] = in[i];
    __syncthreads();
    out[threadIdx.x] = held[n - 1 - threadIdx.x];
}
"""

SHARED = """
struct Sizes { short pad; int n; };
__device__ float *tile(int n) { return shared_array<float, 64>(n + blockDim.x); }
__global__ JIT(1) void sized(Sizes s, int unfolded, float *out) {
    float *a = tile(2 * s.n), *b = shared_array<float, 64, 1>(s.n / 3);
    float *c = shared_array<float, 64, 2>(unfolded), *d = shared_array<float, 64, 3>(s.n);
    if (*out) d = shared_array<float, 64, 3>(threadIdx.x);
    a[threadIdx.x] = b[threadIdx.x] = c[threadIdx.x] = d[threadIdx.x] = *out;
    __syncthreads();
    *out = a[1] + b[1] + c[1] + d[1];
}
"""


@pytest.fixture(scope="module")
def described(nvcc, cuda_home, tmp_path_factory):
    """Runs nvcc's steps up to the PTX of a text, and gives that and what is said of its kernels."""

    def describe_(text):
        folder = tmp_path_factory.mktemp("described")
        (folder / "k.cu").write_text(HEAD + text)
        words = [nvcc, "--extended-lambda", f"-I{INCLUDE}", "-c", folder / "k.cu", "--dryrun"]
        listing = run(*words, "-keep", "-keep-dir", folder).stderr
        listing = listing.replace("$CICC_PATH", f"{cuda_home}/nvvm/bin")
        steps = [shlex.split(line[3:]) for line in listing.splitlines() if "k.cpp1.ii" in line]
        preprocess, cicc = steps[0], [*steps[1], "--gen_module_id_file"]
        run(*preprocess), run(*cicc)
        module = ptx.parse_module((folder / "k.ptx").read_text())
        return module, describe(cicc, module, folder)

    return describe_


def by_name(kernels):
    return {each.name: each for each in kernels.values()}


def names(folds):
    return [fold.name for fold in folds]


@pytest.fixture(scope="module")
def spellings(described):
    return described(SPELLINGS)[1]


def test_each_spelling_of_the_attribute_reaches_its_own_kernel(spellings):
    found = {
        n: names(k.folds) for n, k in by_name(spellings).items() if k.is_asked and "<l" not in n
    }
    assert found == {
        "bare": [],
        "several": ["a", "c"],
        "dependent<3>": ["b", "c"],
        "standard": ["a"],
        "declared": ["a", "b"],
        "early<1>": ["b"],
        "one::twin": ["a"],
        "plain_c": ["a"],
        "each<Functor>": [],
    }
    assert by_name(spellings)["several"].folds[1].padding == ((5, 3),)
    (warning,) = (warning for each in spellings.values() for warning in each.warnings)
    assert "k.cu:16: helper stays generic, because on a GPU only a __global__" in warning


def test_a_kernel_that_receives_a_lambda_or_a_functor_is_asked_for(spellings):
    (marked,) = by_name(spellings)["wrapped<lambda>"].folds
    assert (marked.name, marked.offset, marked.type.name) == ("w.body.m", 8, "int")
    lambdas = [each for each in spellings.values() if each.name == "each<lambda>"]
    assert sorted((each.is_asked, each.is_guessed) for each in lambdas) == [
        (False, False),
        (True, False),
        (True, True),
    ]
    loads = [(0, 0, CType("int", 8)), (0, 8, CType("int", 4)), (1, 0, CType("int", 4))]
    for each in (by_name(spellings)["each<Functor>"], *(k for k in lambdas if k.is_guessed)):
        assert each.is_guessed
        assert names(guessed_folds(each, loads)) == ["f.m", "n"]


@pytest.fixture(scope="module")
def calls(described):
    kernels = (f"__global__ void {name}({text} }}\n" for name, (text, _) in CALLS.items())
    return by_name(described(BEFORE_CALLS + "".join(kernels))[1])


@pytest.mark.parametrize("name", CALLS)
def test_a_call_folds_or_says_why_not(calls, name):
    kernel, expected = calls[name], CALLS[name][1]
    if isinstance(expected, list):
        assert (names(kernel.folds), kernel.warnings) == (expected, ())
    else:
        (warning,) = kernel.warnings
        assert f"k.cu:{4 + [*CALLS].index(name)}: " in warning and expected in warning
        assert not kernel.folds


def test_folded_memory_has_its_length_and_the_pointers_that_may_write_to_it(calls):
    (product,) = calls["product"].folds
    assert (product.offset, product.count_factors) == (4, ((1, 4, 2, 1), (2, 4, 1, 0)))
    assert calls["writers"].folds[0].writers == ((1, 24), (2, 0), (3, 0))
    assert calls["through"].folds[0].writers == ((1, 24),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("JIT(1 + 2) void k(int a, int b) {}", "argument 3, which is out of range: 1 is 'a', 2 is"),
        ('JIT("a") void k(int a) {}', "but this one has 'a'"),
        ("JIT(1) void k(int &a) {}", "'a' of k cannot be folded, because it is a reference"),
    ],
)
def test_a_wrong_annotation_is_an_error_with_its_line(described, text, message):
    with pytest.raises(CompileError, match=rf"k\.cu:2: .*{message}"):
        described(f"\n__global__ {text}")


def test_members_lie_where_nvcc_puts_them(described):
    module, kernels = described(LAYOUTS)
    readers = [(each, kernels[each.name]) for each in module.kernels if "at_" in each.name]
    assert len(readers) == 13
    for function, kernel in readers:
        operands = (operand for each in function.instructions() for operand in each.operands)
        (offset,) = (each.value for each in operands if isinstance(each, ptx.Number))
        offsets = {name: at for name, at, _ in kernel.parameters[0].type.fields}
        assert offsets[kernel.name.removeprefix("at_")] == offset
    kernels = by_name(kernels)
    assert names(kernels["pack<float, All>"].parameters) == ["argument 1", "rest[0]", "rest[1]"]
    # Padding reads as zero, so no byte of the wide integer may be taken for it.
    assert all(start >= 16 for start, _ in kernels["wide"].folds[0].padding)


def test_a_file_with_no_attribute_is_not_compiled_again(described, monkeypatch):
    programs, real = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda w, **k: programs.append(w[0]) or real(w, **k))
    (kernel,) = described("__global__ void k(int n) { jit_arg(n); }")[1].values()
    assert names(kernel.folds) == ["n"]
    assert sum(str(program).endswith("cicc") for program in programs) == 1


def test_a_shared_array_gets_its_size_where_all_requests_are_known(described):
    module, kernels = described(SHARED)
    (kernel,) = kernels.values()
    void = CType("void", 0)
    code = NativeCode("k", "k", True, b"", (), void, (), kernel.folds)
    code = unpack(pack(replace(code, shared_sizes=kernel.shared_sizes)), NativeCode)

    def sizes(n, block):
        job = Job(code, (Fact(bytes(4) + n.to_bytes(4, "little", signed=True)),), Shape(block), "")
        body = with_shared_sizes(module, job).kernels[0].body
        arrays = [
            each for each in body if isinstance(each, ptx.Variable) and each.space == "shared"
        ]
        return [each.size // 4 for each in sorted(arrays, key=lambda each: each.name)]

    assert sizes(100, (8, 1, 1)) == [208, 33, 64, 64]
    assert sizes(7, None) == [64, 2, 64, 64]
    assert sizes(-30, (8, 1, 1)) == [64, 64, 64, 64]


def test_a_specialization_has_the_shared_memory_that_it_asks_for(described, nvcc, tmp_path):
    (kernel,) = described(TILE)[1].values()
    built = build(nvcc, tmp_path, HEAD + TILE, f"-I{INCLUDE}")

    def shared_bytes(*numbers):
        job = built.job("tile", numbers, 32)
        code = replace(job.code, shared_sizes=kernel.shared_sizes)
        return worker.compile(replace(job, code=code)).shared_bytes

    with Worker("sm_90") as worker:
        assert shared_bytes() == 4 * 1000
        assert shared_bytes(np.int32(64)) == 4 * 64
        assert shared_bytes(np.int32(2000)) == 4 * 2000

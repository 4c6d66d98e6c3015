"""Under nvcc, the code that is specialized is nvcc's own."""

import os
import re
import sys
import zlib

import pytest
from cuda_builds import embedded_kernels
from toolchains import PATH, PROTEUS_CC, run, run_program, script

from proteus_py import ptx
from proteus_py.core.native import Declined, NativeCode
from proteus_py.inspection.contents import read_file

JIT = '#define JIT __attribute__((annotate("jit", 1)))\n'


def module_of(code):
    return ptx.parse_module(zlib.decompress(code.ptx).decode())


def items_of(builder, name, text, *words, auto=True):
    """What the object holds, by name, and what the build said."""
    (builder.folder / f"{name}.cu").write_text(JIT + text)
    output = builder.folder / f"{os.path.basename(name)}.o"
    line = [*(words or builder.nvcc), "-c", f"{name}.cu", "-o", output]
    said = builder.run(*PROTEUS_CC, *["--auto"] * auto, *line)
    return {each.name: each for each in read_file(str(output)).items}, said


SELECTING = r"""
#if defined(__NVCC__) && !defined(__clang__)
constexpr int compiler = 7001;
#endif
__global__ JIT void selected(int n, int *out) {
#ifdef __CUDA_ARCH__
    out[0] = compiler, out[1] = __CUDA_ARCH__, out[2] = FROM_HOST_FLAG + FROM_FILE;
#endif
}
__global__ JIT void approximate(int n, float *x) {
    x[0] = expf(x[0]), x[1] = sqrtf(x[1]), x[2] /= x[3], x[4] = x[4] * x[5] + x[6];
}
__global__ JIT void __launch_bounds__(256) bounded(int n, int *out) { *out = n; }
__global__ void bystander() {}
int main() {}
"""


@pytest.fixture(scope="module")
def selecting(builder):
    (builder.folder / "options").write_text("-DFROM_FILE=3 --use_fast_math --fmad=false")
    flags = ["-Xcompiler", "-DFROM_HOST_FLAG=20", "--options-file", "options"]
    flags += ["-gencode", "arch=compute_80,code=sm_80", "--threads", "2", "-maxrregcount=40"]
    built = builder.from_text("selecting", JIT + SELECTING, builder.nvcc, *flags)
    assert not built.messages
    return {(k.code.name, k.code.architecture): k.code for k in embedded_kernels(built.path)}


@pytest.mark.parametrize("architecture", [80, 90])
def test_each_architecture_has_its_own_code(selecting, specialize, architecture):
    text = specialize(selecting["selected", f"sm_{architecture}"]).ptx
    stored = re.findall(r"st\.global\.\w+\s+\[.*\], (-?\d+);", text)
    assert list(map(int, stored)) == [7001, 10 * architecture, 23]


def test_the_assemblers_code_and_flags_go_with_a_kernel(selecting):
    for architecture in (80, 90):
        reference = selecting["approximate", f"sm_{architecture}"].reference
        assert [each.architecture for each in reference.machine_code] == [architecture]
        assert not reference.may_fuse


def test_maxrregcount_holds_unless_a_kernel_has_bounds_of_its_own(selecting, specialize):
    assert ".maxnreg 40" in specialize(selecting["selected", "sm_90"]).ptx
    assert ".maxnreg" not in specialize(selecting["bounded", "sm_90"]).ptx


def test_inspect_lists_a_kernel_that_nobody_asked_for(selecting, builder):
    listed = run("proteus-py", "inspect", builder.folder / "selecting").stdout
    assert listed.count("bystander, because it has no annotation") == 2


# Each of these is more than clang would take, or means something else to it.
DIALECT = r"""
static_assert(!__nv_is_extended_device_lambda_closure_type(int));
int blocks(int n) { return min(n, 64); }
struct Cell { Cell() {} int v; };
struct Op { __device__ int next(int); };
int Op::next(int v) { return v + 1; }
__global__ void dialect(int n, float *out) {
    __shared__ Cell cell;
    int lane;
    asm("mov.u32 %0, %laneid;" : "=r"(lane));
    cell.v = Op().next(lane);
    __syncthreads();
    __stcs(out, cell.v % n);
}
static __device__ float add(float a, float b) { return a + b; }
template <float (*op)(float, float)> static __global__ void one(float *x, int m) {
    x[threadIdx.x % m] = op(x[0], 1);
}
template <class... More> static __global__ void pack(float *x, int m, More... more) {
    x[threadIdx.x % m] = (*more + ... + 1);
}
template <int threads, class> struct Policy { enum { THREADS = threads }; };
template <class F> __global__ __launch_bounds__(Policy<64, F>::THREADS) void each(F f) {
    f(threadIdx.x);
}
void run(float *x, int m) {
    one<add><<<1, 32>>>(x, m), pack<<<1, 32>>>(x, m, x, x), pack<<<1, 32>>>(x, m);
    each<<<1, 32>>>([=] __host__ __device__(int i) { x[i % m] = 1; });
}
"""


def test_whatever_nvcc_takes_is_embedded_and_no_clang_runs(builder, tmp_path):
    for name in ("clang", "clang++", "clang-22"):
        script(tmp_path / name, f"touch {tmp_path}/ran; exit 1")
    (tmp_path / "dialect.cu").write_text(DIALECT)
    words = [*PROTEUS_CC, "--auto", *builder.nvcc, "-w", "-c", "dialect.cu"]
    assert not run(*words, cwd=tmp_path, PATH=f"{tmp_path}:{PATH}").stderr
    assert not (tmp_path / "ran").exists()
    items = read_file(str(tmp_path / "dialect.o")).items
    found = sorted((each.name.partition("<")[0], *(f.name for f in each.folds)) for each in items)
    assert found == [("dialect", "n"), ("each", "f.m"), ("one", "m"), ("pack", "m"), ("pack", "m")]


GUESSED = r"""
struct View { float *data; long extent[3]; float scale; int stride; };
__global__ void indexed(View v, int axis) { v.data[v.stride * v.extent[axis]] = v.scale; }
__global__ void in_place(const __grid_constant__ View v, int axis) { *v.data = 9 / v.extent[axis]; }
__device__ __noinline__ float far(const View &v) { return v.data[threadIdx.x % v.stride]; }
__global__ void copied(View v, float *out) { *out = far(v) * v.scale; }
__global__ void range(float *begin, float *end, const float *maybe, float step) {
    for (float *p = begin + threadIdx.x; p < end; p += 32) *p = maybe ? *maybe : step;
}
__global__ void bytes(char *p, size_t n) { for (size_t i = threadIdx.x; i < n; i += 32) p[i] = 0; }
"""


def test_guesses_follow_copies_and_indexes_and_leave_addresses(builder):
    items, _ = items_of(builder, "guessed", GUESSED)
    extents = ["v.extent[0]", "v.extent[1]", "v.extent[2]"]
    found = {name: [fold.name for fold in code.folds] for name, code in items.items()}
    assert found.pop("indexed") == [*extents, "v.stride"]
    assert found.pop("in_place")[:3] == extents
    assert found == {"copied": ["v.stride"], "range": [], "bytes": ["n"]}


REFUSED = r"""
__managed__ __device__ int managed;
__global__ JIT void uses_managed(int n) { managed = n; }
inline __device__ int &counter() { static int calls = 1; return calls; }
__global__ void counts(int n) { counter() += n; }
__global__ void only_reads(int *out) { *out = counter(); }
struct Shape { virtual __device__ int sides() { return 0; } };
__global__ void constructs(Shape *at) { new (at) Shape; }
__global__ void calls(Shape *shape, int *out) { *out = shape->sides(); }
__device__ __noinline__ int read(const int *table, int n) { return table[n]; }
__device__ int total;
__constant__ int scale;
__global__ void tables(int n, double x) {
    static const int primes[] = {2, 3, 5, 7};
    printf("%g\n", sin(x) + read(primes, n) + read(&total, 0) * scale);
}
"""


@pytest.fixture(scope="module")
def refused(builder):
    return items_of(builder, "refused", "#include <cstdio>\n#include <new>" + REFUSED)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("uses_managed", "the managed variable managed"),
        ("counts", "the variable calls, which may change"),
        ("only_reads", "the variable calls, which may change"),
        ("constructs", "a function pointer"),
        ("calls", "a function pointer"),
    ],
)
def test_a_kernel_that_cannot_run_from_another_module_says_why(refused, name, reason):
    assert reason in refused[0][name].reason


def test_only_a_kernel_with_an_annotation_gets_a_warning(refused):
    (warning,) = refused[1].splitlines()
    assert warning.startswith("refused.cu:5: warning: uses_managed stays generic")


def test_tables_and_strings_are_copied_and_variables_are_the_programs(refused):
    code = refused[0]["tables"]
    assert sorted(code.imports) == ["scale", "total"]
    copied = [each for each in module_of(code).variables.values() if each.name not in code.imports]
    assert len(copied) >= 3 and all(each.initializer for each in copied)


def test_a_kernel_that_launches_another_says_so(builder):
    text = "__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }"
    items, _ = items_of(builder, "launching", text, *builder.nvcc, "-rdc=true")
    assert isinstance(items["child"], NativeCode)
    assert "launches a kernel" in items["parent"].reason


SMALL = """
namespace { __device__ __noinline__ int twice(int n) { return 2 * n; } }
namespace { __global__ void whole(int n, int *out) { if (*out < n) *out = twice(n); } }
__global__ void real(float *x) { *x = x[0] * x[1] - x[2]; }
void run() { whole<<<1, 1>>>(1, nullptr); }
"""


@pytest.mark.parametrize("code", ["sm_90", "compute_90", "lto_90"])
def test_the_ptx_is_kept_whatever_the_flags_ask_for(builder, code):
    flags = ["-gencode", f"arch=compute_90,code={code}", f"-rdc={str('lto' in code).lower()}"]
    items, said = items_of(builder, code, SMALL, builder.nvcc[0], *flags)
    assert not said and module_of(items["whole"]).kernels
    if code == "lto_90":
        assert "link-time optimization" in items["real"].reason
    else:
        assert len(items["real"].reference.machine_code) == (code == "sm_90")


@pytest.mark.parametrize(
    ("flags", "reason"), [(["-G"], "a debugger"), (["-Xptxas=-maxntid=64"], "is given -maxntid")]
)
def test_flags_that_keep_all_kernels_generic(builder, flags, reason):
    items, _ = items_of(builder, "flagged", SMALL, *builder.nvcc, "-w", *flags)
    assert len(items) == 2
    assert all(isinstance(each, Declined) and reason in each.reason for each in items.values())


def test_a_kernels_code_depends_neither_on_the_path_nor_on_other_kernels(builder):
    other = '__global__ void first(int *x) { if (*x) printf("a"); }'
    (builder.folder / "elsewhere").mkdir()
    here, _ = items_of(builder, "stable", SMALL)
    there, _ = items_of(builder, "elsewhere/moved", f"#include <cstdio>\n{other}{SMALL}")
    assert here["whole"] == there["whole"]


def test_closures_are_read_as_nvcc_laid_them_out(builder):
    built = builder.program("closures-nvcc")
    assert not built.messages and len(embedded_kernels(built.path)) == 12


@pytest.mark.gpu
def test_closures_give_what_the_plain_build_gives(for_this_gpu):
    program, plain = for_this_gpu("closures-nvcc")
    outcome = run_program(program, PROTEUS_PYTHON=sys.executable)
    assert outcome.stdout == run(plain).stdout == "448 " * 5 + "44 " * 3, outcome.stderr
    assert (outcome.stats["launches"], outcome.stats["fallbacks"]) == (11, 0), outcome.stderr
    assert outcome.stats["compiles"] >= 9

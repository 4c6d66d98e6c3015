"""The header under compilers that know nothing of it, and the scan for its spellings."""

import sys

import pytest
import toolchains
from clang_ir import HEADER
from toolchains import INCLUDE, run

from aot_plugin.extraction import may_be_annotated

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror", f"-I{INCLUDE}"]

CPP = """#include <proteus/runtime.h>
struct Config { int n; };
struct Counted { int *copies; Counted(int *c) : copies(c) {} Counted(Counted &&) = default; };
static int sum(int k, const int *w, const Config &c, Config *p) {
    proteus::jit_arg(k), proteus::jit_array(w, k), proteus::jit_object(c), proteus::jit_object(p);
    int *first = proteus::shared_array<int, 4>(2), *second = proteus::shared_array<int, 4, 1>(2);
    *first = 1, *second = 2;
    return w[k - 1] + c.n + p->n + *first;
}
int main() {
    proteus::init(), proteus::disable(), proteus::enable();
    int w[] = {1, 20};
    Config c = {300};
    auto &&f = proteus::register_lambda(
        [&, k = proteus::jit_variable(2), only_moves = Counted(w)] { return sum(k, w, c, &c); });
    proteus::finalize();
    return proteus::register_lambda(f)() != 621;
}
"""

C = """struct Config { int n; };
static int sum(int k, const int *w, const struct Config *c) {
    proteus_jit_arg(k), proteus_jit_array(w, k), proteus_jit_object(c);
    return w[k - 1] + c->n;
}
int main(void) {
    static const int w[] = {1, 20};
    static const struct Config c = {300};
    return sum(2, w, &c) != 320;
}
"""

CUDA = """struct Config { int n; };
template <typename F> __global__ void kernel(int n, const int *w, Config c, F f) {
    proteus::jit_arg(n), proteus::jit_array(w, n), proteus::jit_object(c);
    double *tile = proteus::shared_array<double, 64>(n);
    tile[threadIdx.x] = w[0];
    __syncthreads();
    f(tile[c.n]);
}
void launch(double *out, int a) {
    proteus::enable();
    auto f = [=, a = proteus::jit_variable(a)] __device__(double v) { *out = v * a; };
    kernel<<<1, 1>>>(1, nullptr, Config{}, proteus::register_lambda(f));
}
"""


@pytest.mark.parametrize(
    ("compiler", "language", "standard", "source"),
    [
        ("g++", "c++", "c++14", CPP),
        ("clang++-22", "c++", "c++20", CPP),
        ("gcc", "c", "c89", C),
        ("clang-22", "c", "c23", C),
    ],
    ids=["g++", "clang++", "gcc", "clang"],
)
def test_a_plain_compiler_builds_a_program_that_needs_no_runtime(
    compiler, language, standard, source, tmp_path
):
    command = [toolchains.require(compiler), f"-std={standard}", *STRICT, "-x", language, "-"]
    run(*command, "-o", tmp_path / "app", input=HEADER + source)
    assert run(tmp_path / "app", check=False).returncode == 0


def test_plain_nvcc_builds_it_without_a_warning(nvcc, tmp_path):
    (tmp_path / "app.cu").write_text(HEADER + CUDA)
    flags = ["--extended-lambda", "-Werror=all-warnings", f"-I{INCLUDE}", "-ptx", "-o", "app.ptx"]
    run(nvcc, *flags, "app.cu", cwd=tmp_path)
    assert ".shared .align 8 .b8" in (tmp_path / "app.ptx").read_text()


@pytest.mark.parametrize(
    ("language", "source", "expected"),
    [
        ("c++", HEADER + "void f() { proteus::init(); }", False),
        ("c", HEADER, False),
        ("c++", '__attribute__((annotate("jitter"))) void jit_arg();', False),
        ("c++", '#define K [[clang::annotate(\\\n"jit", 1)]]\nK void f(int);', True),
        ("c", '__attribute__((__annotate__ (\n\n\n\n\n\n\n\n\n\n"jit"))) void f();', True),
        ("c++", HEADER + "void f(int n) { proteus::jit_arg(n); }", True),
        ("c++", HEADER + "auto f = proteus::register_lambda([] {});", True),
        ("c", HEADER + "void f(int n) { proteus_jit_arg(n); }", True),
    ],
)
def test_only_the_users_own_text_counts_as_an_annotation(clang, language, source, expected):
    text = run(clang, "-E", f"-I{INCLUDE}", "-x", language, "-", input=source).stdout
    assert may_be_annotated(text.encode()) is expected


def test_the_scan_loads_no_llvm():
    code = "import sys, aot_plugin.extraction; print({'llvmlite', 'numpy'} & set(sys.modules))"
    assert run(sys.executable, "-c", code).stdout == "set()\n"

"""What C leaves undefined gives the processor's result when it is folded, as at run time."""

import itertools
import re
import signal

import numpy as np
import pytest
from plain_builds import compare
from ptx_machine import run_ptx
from toolchains import proteus_cc, run, run_program

import proteus_py as pj

SHIFTS = """
__attribute__((annotate("jit", 1, 2, 3)))
void shifts(unsigned long one, int n, double big, int unknown, unsigned long *out) {
    out[0] = one << n, out[1] = (unsigned)one << n, out[2] = -(long)one >> n;
    out[3] = (unsigned)unknown << (n | unknown), out[4] = one << (unknown ? n : 3);
    out[5] = one << (unknown ? n : unknown), out[6] = (int)big;
    out[7] = (unsigned)__builtin_abs(n << 25);
    if (one << n) out[8] = 8;
}
"""
SHIFTS_MAIN = """
#include <stdio.h>
void shifts(unsigned long, int, double, int, unsigned long *);
int main(void) {
    int counts[] = {5, 32, 64, 65, -1};
    for (int i = 0; i < 5; i++) {
        unsigned long out[9] = {0};
        shifts(5, counts[i], counts[i] * 1e8, 1, out);
        for (int k = 0; k < 9; k++) printf("%d, %d: %lx\\n", counts[i], k, out[k]);
    }
}
"""


@pytest.mark.parametrize("level", ["-O2", "-O0"])
def test_a_folded_shift_or_conversion_gives_the_plain_result(tmp_path, clang, level):
    (stats,) = compare(tmp_path, clang, {"f.c": SHIFTS, "main.c": SHIFTS_MAIN}, level).values()
    assert (stats["compiles"], stats["fallbacks"]) == (5, 0)


def test_a_folded_division_ends_as_in_the_plain_build(tmp_path, clang):
    (tmp_path / "f.c").write_text("""#include <stdio.h>
    #include <stdlib.h>
    __attribute__((annotate("jit", 1, 2), noinline)) void divide(int a, int b) {
        if (a / b) puts("some"); else puts("none");
    }
    int main(int count, char **words) { divide(atoi(words[1]), atoi(words[2])); }""")
    run(clang, "-O2", "f.c", "-o", "plain", cwd=tmp_path)
    proteus_cc(clang, "-O2", "f.c", "-o", "jit", cwd=tmp_path)
    assert run_program(tmp_path / "jit", 7, 2).stats["compiles"] == 1
    for operands in (7, 0), (-(2**31), -1), (7, -1):
        plain, special = (
            run(tmp_path / name, *operands, check=False, PROTEUS_JIT="always")
            for name in ("plain", "jit")
        )
        assert plain.returncode in (0, -signal.SIGFPE)
        assert (special.returncode, special.stdout) == (plain.returncode, plain.stdout)


def test_guards_leave_nothing_behind(clang):
    lib = pj.load(
        source="""__attribute__((annotate("jit", 1, 2)))
        void f(int n, unsigned by, const float *__restrict x, unsigned *__restrict y) {
            for (int i = 0; i < n; i++) y[i] = (y[i] / by >> by << y[i + n]) + (int)x[i];
            y[0] %= y[1];
        }"""
    )
    text = lib.f.compile(4096, 4, np.zeros(1, np.float32), np.zeros(1, np.uint32)).ir
    assert re.search(r"fptosi <\d+ x float>", text)
    assert not re.search("udiv|pj_zero|xor", text)


ON_A_GPU = """
__global__ __attribute__((annotate("jit", 1, 2, 3)))
void relied_on(unsigned long one, int n, float big, unsigned long *out) {
    out[0] = (one << n) - 1, out[1] = (unsigned)one << (n / 2 + threadIdx.x);
    out[2] = -(long)one >> n, out[3] = (int)big, out[4] = (unsigned)-big;
    out[5] = __builtin_clz(n - 64);
}
"""
GUARDED = """
extern "C" __device__ unsigned long guarded(unsigned long x, unsigned long n) {
    return (n < 64 ? x << n : 0) + (n < 32 ? (unsigned)x >> n : 0) + (n > 63 ? 0 : x >> (int)n);
}
"""


def check_clamped_results(launch):
    kernel, out = pj.load(source=ON_A_GPU, compiler="clang").relied_on, np.full(6, 7, np.uint64)
    launch(kernel, 1, 64, 1e20, out := pj.to_device(out))
    assert out.to_host().tolist() == [2**64 - 1, 0, 2**64 - 1, 2**31 - 1, 0, 32]
    assert kernel.specializations[0].constants["n"] == 64


def check_signs_of_zeros(launch):
    @pj.kernel(specialize="b")
    def choose(b, x):
        a, whole = x[0], float(int(x[0]))
        x[0], x[1], x[2] = a if a < b else b, a if a > b else b, b if a >= b else a
        x[3], x[4] = a if a < whole else whole, a if a <= b else b

    for b, a in itertools.product([0.0, -0.0], repeat=2):
        launch(choose, b, x := pj.to_device(np.full(5, a)))
        assert x.to_host().tobytes() == np.array([b, b, b, 0.0, a]).tobytes()


def check_linked_guards(launch, clang, folder):
    (folder / "guarded.cu").write_text("#define __device__ __attribute__((device))" + GUARDED)
    device = ["--cuda-device-only", "-nocudainc", "-nocudalib", "--offload-arch=sm_75", "-fgpu-rdc"]
    run(clang, *device, "-O2", "-c", "-emit-llvm", "guarded.cu", "-o", "guarded.bc", cwd=folder)
    link = [folder / "guarded.bc"]

    @pj.extern(link=link)
    def guarded(x: pj.u64, n: pj.u64) -> pj.u64: ...

    @pj.kernel
    def from_python(words):
        words[0] = guarded(words[0], words[1])

    caller = """extern "C" __device__ unsigned long guarded(unsigned long, unsigned long);
    __global__ __attribute__((annotate("jit"))) void call(unsigned long *words) {
        words[0] = guarded(words[0], words[1]);
    }"""
    loaded = [pj.load(source=caller, compiler=by, link=link).call for by in ("clang", "nvrtc")]
    for kernel in from_python, *loaded:
        for count, expected in (1, 10 + 2 + 2), (1 << 32, 0), ((1 << 32) + 1, 0):
            launch(kernel, words := pj.to_device(np.uint64([5, count])))
            assert words.to_host()[0] == expected


@pytest.mark.own_process
def test_the_ptx_of_shifts_conversions_and_choices_is_right(fake_driver, clangxx, tmp_path):
    def launch(kernel, *arguments):
        kernel[1, 1](*arguments)
        (call,), code = fake_driver.calls("launch"), kernel.specializations[-1]
        run_ptx(code.ptx, call.grid, call.block, bytes.fromhex(call.parameters))

    check_clamped_results(launch)
    check_signs_of_zeros(launch)
    check_linked_guards(launch, clangxx, tmp_path)


@pytest.mark.gpu
def test_shifts_conversions_and_choices_are_right_on_a_gpu(clangxx, tmp_path):
    def launch(kernel, *arguments):
        kernel[1, 1](*arguments)

    check_clamped_results(launch)
    check_signs_of_zeros(launch)
    check_linked_guards(launch, clangxx, tmp_path)

"""A kernel stays generic if it can reach a type that nvcc and clang lay out differently."""

import sys

import pytest
from cuda_builds import embedded_kernels
from toolchains import PROTEUS_CC, run, run_program

ROUTES = ["constant", "pointer", "untyped", "array", "size"]


@pytest.fixture(scope="module")
def closures(builder):
    built = builder.program("closures-nvcc")
    return built.messages, sorted(kernel.code.name for kernel in embedded_kernels(built.path))


def test_only_those_whose_closures_are_alike_are_specialized(closures):
    assert [name.partition("<")[0] for name in closures[1]] == sorted([*ROUTES, "own_lambdas"])
    assert all("Route<true" in name for name in closures[1] if name != "own_lambdas")


@pytest.mark.parametrize("name", [*ROUTES, "wide"])
def test_the_others_get_a_warning(closures, name):
    (warning,) = [line for line in closures[0].splitlines() if f"warning: {name}" in line]
    assert ("long double" if name == "wide" else "nvcc lays out the lambda at") in warning


UNANNOTATED = """
__device__ int apart(int);
template <class F> __global__ void near(const F *f) { f[1](1); }
template <class F> __global__ void far(const F *f) { f[1](apart(1)); }
template <class F> void both(F f) { near<<<1, 1>>>(&f), far<<<1, 1>>>(&f); }
int main(int n, char **) {
    int *p = &n;
    both([p] __host__ __device__(int i) { *p = i; }); both([p] __device__(int i) { *p = -i; });
    both([p, n] __device__(int i) { *p = n; });
}
"""


def test_inspect_says_why_of_a_kernel_with_no_annotation(builder):
    (builder.folder / "unasked.cu").write_text(UNANNOTATED)
    (builder.folder / "callee.cu").write_text("__device__ int apart(int n) { return n; }")
    words = [*builder.nvcc, "-rdc=true", "unasked.cu", "callee.cu", "-o", "unasked"]
    assert not builder.run(*PROTEUS_CC, "--auto", *words)
    lines = run("proteus-py", "inspect", builder.folder / "unasked").stdout.splitlines()
    for name in ("near", "far"):
        declined, kept = sorted((each for each in lines if f" {name}<" in each), reverse=True)
        # Lambdas on one line cannot be told apart, so both count as the one that differs.
        assert "because nvcc lays out the lambda at unasked.cu:8" in declined
        assert " bitcode " in kept


@pytest.mark.gpu
def test_the_program_prints_what_its_plain_build_prints(for_this_gpu):
    program, plain = for_this_gpu("closures-nvcc")
    outcome = run_program(program, PROTEUS_PYTHON=sys.executable)
    assert outcome.stdout == run(plain).stdout == "448 " * 5 + "44 " * 3
    assert (outcome.stats["compiles"], outcome.stats["fallbacks"]) == (6, 0)

"""What proteus-cc does with the lines of nvcc and of clang for CUDA. These need no GPU."""

import sys

import pytest
from toolchains import proteus_cc, run, run_program

BUNDLE = b"proteus-py bundle"
SOURCE = """\
extern "C" int printf(const char *, ...);
__global__ __attribute__((annotate("jit", 1))) void fill(int n, int *out) { *out = n; }
__attribute__((annotate("jit", 1))) int scale(int n, int x) { return n * x; }
void report() { printf("%d", scale(6, 7)); }
"""


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my kernels.cu").write_text(SOURCE)
    (tmp_path / "main.cpp").write_text("void report();\nint main() { report(); }\n")


def test_host_functions_of_a_cuda_file_specialize_under_clang(clangxx, cuda_home, tmp_path):
    flags = [f"--cuda-path={cuda_home}", "-Wno-unknown-cuda-version", "--offload-arch=sm_90"]
    libraries = [f"-L{cuda_home}/lib64", "-lcudart_static"]
    assert proteus_cc(clangxx, "-O2", *flags, "my kernels.cu", "main.cpp", *libraries).stderr == ""
    assert (tmp_path / "a.out").read_bytes().count(BUNDLE) >= 2  # the kernel's and the function's
    outcome = run_program("./a.out")
    assert (outcome.stdout, outcome.stats["kernels"]["scale"]["compiles"]) == ("42", 1)


def test_nvcc_compiles_and_links_in_one_line_and_says_what_stays_generic(nvcc, tmp_path):
    (tmp_path / "flags").write_text('-arch=sm_90 -Xcompiler -Werror main.cpp "my kernels.cu"')
    result = proteus_cc(nvcc, "--options-file", "flags", "-MMD", "-o", "app")
    assert result.stderr.startswith("my kernels.cu:3: warning: this host function stays generic")
    assert result.stderr.count("\n") == 1
    assert BUNDLE in (tmp_path / "app").read_bytes()
    assert run("./app").stdout == "42"
    assert (tmp_path / "app.d").read_text().startswith("app : my\\ kernels.cu")


def test_nvcc_builds_the_standard_input_as_generic_code(nvcc):
    result = proteus_cc(nvcc, "-x", "cu", "-c", "-", "-o", "piped.o", input=SOURCE)
    assert "stays generic: nvcc is given the standard input" in result.stderr
    assert "_Z4filliPi" in run("nm", "piped.o").stdout


@pytest.fixture
def caller_and_callee(nvcc, tmp_path):
    (tmp_path / "callee.cu").write_text("__device__ float far(float x) { return 3 * x; }")
    (tmp_path / "caller.cu").write_text("""
        __device__ float far(float);
        __global__ __attribute__((annotate("jit", 1))) void k(float x, float *y) { *y = far(x); }
        int main() {}
    """)
    return [nvcc, "-arch=sm_90", "-rdc=true"]


def test_a_callee_that_ptxas_treats_otherwise_keeps_its_caller_generic(caller_and_callee):
    proteus_cc(*caller_and_callee, "-Xptxas=-dlcm=cg", "-c", "callee.cu")
    (warning,) = proteus_cc(*caller_and_callee, "caller.cu", "callee.o").stderr.splitlines()
    assert warning.startswith("caller.cu:3: warning: k stays generic: it calls a file that has")
    assert "k, because it calls a file" in run("proteus-py", "inspect", "a.out").stdout


def test_a_fault_in_reading_kernels_costs_a_warning_and_not_the_build(caller_and_callee):
    broken = "import proteus_py.ptx as p; p.parse_module = lambda _: [][0]"
    line = [sys.executable, "-c", f"{broken}; import aot_plugin.__main__", *caller_and_callee]
    proteus_cc(*caller_and_callee, "-c", "caller.cu", "callee.cu")
    for inputs in (["caller.o", "callee.o"], ["-c", "caller.cu"]):
        (warning,) = run(*line, *inputs).stderr.splitlines()
        assert "generic: proteus-cc cannot read its code (IndexError" in warning

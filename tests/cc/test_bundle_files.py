"""proteus-cc --bundle."""

import pytest
from toolchains import proteus_cc, run

from proteus_py.core.bundle import read_bundle
from proteus_py.core.native import NativeCode

JIT = '__attribute__((annotate("jit", 1)))'


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def items(path):
    codes = read_bundle(path.read_bytes(), str(path))
    assert all(isinstance(code, NativeCode) for code in codes)
    return codes


def test_sources_bitcode_and_stdin_go_into_one_bundle(clang, tmp_path):
    (tmp_path / "type.h").write_text("typedef short number;")
    (tmp_path / "a.c").write_text(f'#include "type.h"\n{JIT} int a(number n) {{ return n + K; }}')
    (tmp_path / "b.c").write_text(f"{JIT} int b(int m) {{ return m; }}")
    run(clang, "-g", "-c", "-emit-llvm", "b.c")
    template = f"template <class T> {JIT} T c(T x) {{ return x; }} template float c(float);"
    line = ["--bundle", "all.pjb", "a.c", "-DK=1", "b.bc", "-MMD", "-x", "c++", "-"]
    assert proteus_cc(*line, input=template).stderr == ""
    folds = {
        code.name: [(f.name, f.type.size) for f in code.folds]
        for code in items(tmp_path / "all.pjb")
    }
    assert folds == {"a": [("n", 2)], "b": [("m", 4)], "c<float>": [("x", 4)]}
    assert (tmp_path / "all.d").read_text().split() == ["all.pjb:", "a.c", "type.h"]


def test_a_kernel_is_bundled_for_each_architecture(clang, cuda_home, tmp_path):
    (tmp_path / "k.cu").write_text(f"__global__ {JIT} void k(int n, int *out) {{ *out = n; }}")
    flags = [f"--cuda-path={cuda_home}", "--offload-arch=sm_80,sm_90"]
    assert proteus_cc("--bundle", "k.pjb", "k.cu", *flags).stderr == ""
    found = [(code.name, code.architecture) for code in items(tmp_path / "k.pjb")]
    assert found == [("k", "sm_80"), ("k", "sm_90")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.c", None, "a.c: error: there is no such file"),
        ("a.txt", b"", "a.txt: error: not a C, C++, CUDA, HIP, Fortran, .ll or .bc file"),
        ("a.c", b"int f(void);", "a.c: error: nothing here can be specialized"),
        ("a.c", b"\nint f(", "a.c:2:7: error: "),
        ("a.ll", b"\xff", "a.ll: error: not the IR of LLVM 22"),
        ("a.bc", b"BC\xc0\xde\0\0\0\0", "a.bc: error: not the IR of LLVM 22"),
    ],
)
def test_a_bad_input_is_named_and_no_bundle_is_written(clang, tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    result = proteus_cc("--bundle", "out.pjb", name, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith(message)
    assert not (tmp_path / "out.pjb").exists()


@pytest.mark.parametrize("first", ["a.c", "a.f90", "a.ll", "-O2"])
def test_a_forgotten_output_writes_over_no_source(clang, tmp_path, first):
    (tmp_path / first).write_text("kept")
    (tmp_path / "b.c").write_text(f"{JIT} int b(int m) {{ return m; }}")
    result = proteus_cc("--bundle", first, "b.c", check=False)
    assert (result.returncode, (tmp_path / first).read_text()) == (1, "kept")
    assert "--bundle takes its output first" in result.stderr

"""Which of clang and NVRTC gets CUDA source, where both are there; and `specialize=`."""

import numpy as np
from toolchains import script

import proteus_py as pj

X = np.zeros(4, np.float32)
PLAIN = "__global__ void plain(float a, float *x) { *x *= a; }"
MARKED = (
    '__attribute__((annotate("jit", 1))) __global__ void marked(float a, float *x) { *x += a; }'
)


def test_clang_gets_what_is_annotated_unless_nvrtc_is_chosen(clangxx, nvcc):
    assert [*pj.load(source=PLAIN + MARKED)] == ["marked"]
    assert {*pj.load(source=PLAIN + MARKED, compiler="nvrtc")} == {"plain", "marked"}
    assert [*pj.load(source=PLAIN)] == ["plain"]
    assert len(pj.load(source=PLAIN + MARKED, flags=["--cuda-path=/nonexistent"])) == 2


def test_a_clang_that_will_not_do_leaves_it_to_nvrtc(monkeypatch, tmp_path):
    script(tmp_path / "clang", "echo clang version 14.0.6")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert {*pj.load(source=PLAIN + MARKED)} == {"plain", "marked"}


def test_specialize_adds_to_what_a_bundle_marks(version_1):
    old = pj.load(version_1, specialize={"saxpy": "n", "smooth": ["gain"]})
    code = old.saxpy.compile(3.0, X, X.copy(), 12345, target="sm_90")
    assert code.constants == {"a": 3.0, "n": 12345} and "1234" in code.ptx
    assert old.smooth.compile(0, X[:1].copy(), X, X.copy(), gain=2.0).constants["gain"] == 2

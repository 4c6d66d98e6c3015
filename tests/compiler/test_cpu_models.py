"""Code for processors other than this one. The workers are told that they run on such a one."""

import math
import platform

import numpy as np
import pytest

import proteus_py as pj
from proteus_py.compiler import elementary
from proteus_py.compiler.elementary.evaluation import evaluate
from proteus_py.worker import client

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86's code")

_PRETENCE = """
import llvmlite.binding as llvm
from proteus_py.compiler import elementary
llvm.get_host_cpu_name, llvm.get_host_cpu_features = lambda: {name!r}, llvm.FeatureMap
elementary._processor_has_fma = lambda: {has_fma}
"""
NAMES = ("exp", "log", "sin", "tanh", "erfc", "cbrt")
FUNCTIONS = tuple(getattr(math, name) for name in NAMES)


@pytest.fixture
def pretend(workers, monkeypatch):
    def be(name, has_fma):
        start = "from proteus_py.worker.server"
        pretence = _PRETENCE.format(name=name, has_fma=has_fma)
        monkeypatch.setattr(client, "_START", client._START.replace(start, pretence + start))
        monkeypatch.setattr(elementary, "_processor_has_fma", lambda: has_fma)

    return be


@pytest.mark.own_process
@pytest.mark.parametrize(("name", "has_fma"), [("x86-64-v3", True), ("x86-64", False)])
def test_math_has_the_interpreters_bits_on_an_older_x86(pretend, name, has_fma):
    if has_fma and not elementary.has_formula("exp"):
        pytest.skip("needs a fused multiply-add")
    pretend(name, has_fma)

    @pj.kernel
    def apply(x, out):
        i = pj.grid(1)
        for row, function in enumerate(FUNCTIONS):
            out[row, i] = function(x[i])

    for dtype in (np.float32, np.float64):
        x = np.array([0, np.inf, np.nan, 1e-40, 1e30, *np.linspace(-9, 30, 70)], dtype)
        apply.forall(len(x))(x, out := np.zeros((len(NAMES), len(x)), dtype))
        expected = [[evaluate(each, 8 * x.itemsize, n) for n in x.tolist()] for each in NAMES]
        np.testing.assert_array_equal(out, expected)
        ir = apply.compile(x, out, count=len(x), target="cpu").ir
        assert (f"@llvm.fma.v{32 // x.itemsize}f" in ir) == has_fma
        assert ("@llvm.fma" in ir, f"@llvm.fma.v{64 // x.itemsize}f" in ir) == (has_fma, False)

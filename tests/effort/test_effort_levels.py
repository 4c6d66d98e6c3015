"""The levels of effort: how they are chosen, what they change, and what they must not."""

import math
import pickle
import re
import runpy

import numpy as np
import pytest
from edge_values import assert_same_bits, define
from generated_kernels import THREADS, cases
from hypothesis import HealthCheck, Phase, assume, given, settings

import proteus_py as pj
from kernels import lattice

LEVELS = ("high", "medium", "low")


def smooth(weights, x, out):
    i, total = pj.grid(1), 0.0
    for k in range(len(weights)):
        total += weights[k] * math.sin(x[i + k])
    out[i] = total


def built(target="sm_90", **options):
    kernel = pj.kernel(smooth, specialize="weights", **options)
    return kernel.compile(np.arange(1.0, 9), np.zeros(16), np.zeros(8), count=8, target=target)


def test_each_level_has_its_own_key_and_the_default_is_the_highest():
    codes = [built(effort=effort) for effort in (*LEVELS, "auto", None)]
    assert [code.effort for code in codes] == [*LEVELS, "high", "high"]
    assert len({code.key for code in codes}) == len({code.binary for code in codes}) == 3


def test_lower_levels_unroll_and_inline_less():
    high, medium, low = (built(effort=effort) for effort in LEVELS)
    assert ['"nounroll";\n{' in code.ptx for code in (high, medium)] == [False, True]
    assert medium.ptx.count("\n") < high.ptx.count("\n") / 1.5
    assert [bool(re.search(r"call.*__nv_sin", c.ptx)) for c in (medium, low)] == [False, True]
    assert b"-Ofc min" in medium.binary and b"-Ofc max" in low.binary


def test_the_option_outranks_the_setting_which_holds_at_once():
    plain, firm = (pj.function(lambda n: n + 1, effort=effort) for effort in (None, "medium"))
    assert plain(1) == 2
    pj.configure(effort="low")
    assert (plain(1), firm(1)) == (2, 2)
    ran = [[(s.effort, s.launches) for s in f.specializations] for f in (plain, firm)]
    assert ran == [[("high", 1), ("low", 1)], [("medium", 1)]]


def test_the_option_survives_pickling_and_a_pinned_candidate():
    pj.configure(candidate="unswitch")
    copy = pickle.loads(pickle.dumps(pj.function(lambda n: n + 2, specialize="n", effort="low")))
    assert (copy.compile(1).effort, copy.compile(1).candidate) == ("low", "unswitch")


@pytest.mark.parametrize("wrong", ["fast", 2, True, ["low"], np.zeros(2)])
def test_a_wrong_effort_is_refused_with_the_right_ones(wrong):
    with pytest.raises(pj.ConfigError, match="smooth: effort must be 'auto', 'high', 'medium'"):
        pj.kernel(smooth, effort=wrong)


@pytest.mark.parametrize(("option", "effort"), [(None, "medium"), ("low", "low")])
def test_of_a_pinned_effort_and_the_option_the_lower_holds(option, effort):
    pj.configure(candidate="effort=medium")
    assert built(effort=option).effort == effort


@pytest.mark.parametrize("specialize", [None, "in_use"])
def test_no_level_changes_a_bit_of_a_tracked_particle(target, specialize, tmp_path):
    function, inputs, results = lattice.tracker(2, tmp_path), lattice.inputs(2, 2, 6, 40), []
    for effort in LEVELS:
        kernel = pj.kernel(function, specialize=specialize, effort=effort)
        results.append(np.zeros((6, 40)))
        target.forall(kernel, 40, 2, *inputs, results[-1])
        assert [s.effort for s in kernel.specializations if s.launches] == [effort]
        assert_same_bits(results[-1], results[0], effort)
    np.testing.assert_allclose(results[0], lattice.reference(2, *inputs[1:]), 1e-9, 1e-15)


def test_no_level_changes_a_bit_of_a_math_function(target):
    def functions(a, x, out):
        i = pj.grid(1)
        v = x[i]
        out[i, :4] = math.exp(v * a), math.exp(x.dtype.type(a)), v**a, math.log(v)
        out[i, 4:] = math.tan(1e9 * v), math.atan2(v, a), math.sqrt(v) / a, math.erf(v) + a * v

    x, results = np.geomspace(1e-40, 30, 64).astype(np.float32), []
    for effort in LEVELS:
        results.append(np.zeros((64, 8), np.float32))
        target.forall(pj.kernel(functions, specialize="a", effort=effort), 64, 1.7, x, results[-1])
        assert_same_bits(results[-1], results[0], effort)
    np.testing.assert_allclose(results[0][:, 3], np.log(x), 1e-5)


@settings(
    max_examples=3,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(case=cases())
def test_no_level_changes_a_bit_of_a_generated_kernel(target, case):
    function, results = define(case.source), []
    for effort in LEVELS:
        outputs = {name: np.zeros(shape, class_) for name, (class_, shape) in case.outputs.items()}
        kernel = pj.kernel(function, specialize=case.folded, effort=effort)
        try:
            target.forall(kernel, THREADS, **case.inputs, **outputs)
        except pj.CompileError as error:
            assume("is out of range for" not in str(error))  # literals can add up to too much
            raise
        results.append(outputs)
        for name in outputs:
            assert_same_bits(outputs[name], results[0][name], f"{name} at {effort}")


@pytest.mark.parametrize("effort", LEVELS[1:])
def test_the_assembler_is_left_no_product_that_it_may_fuse(effort):
    ptx = built(effort=effort).ptx
    assert "mul.rn.f64" in ptx and not re.search(r"\b(mul|add|sub)\.f(32|64)", ptx)


@pytest.mark.parametrize(("count", "is_vectorized"), [(12, True), (40, False)])
def test_a_wide_switch_is_spared_the_slp_vectorizer(tmp_path, count, is_vectorized):
    """Its time grows with the square of the cases."""
    lines = ["def switch(k, a, x, out):", "    if k < 0: a = 1 / a"]
    lines += [f"    elif k == {n}: a = out[{n + 4}] = a / {n + 3}" for n in range(count)]
    lines += [f"    out[{n}] = x[{n}] * a + 1" for n in range(4)]
    (path := tmp_path / "switch.py").write_text("\n".join(lines))
    plain = runpy.run_path(str(path))["switch"]
    switch, x, out, expected = pj.function(plain), np.arange(4.0), np.zeros(44), np.zeros(44)
    switch(5, 2.0, x, out), plain(5, 2.0, x, expected)
    assert out.tolist() == expected.tolist()
    assert ("x double>" in switch.specializations[0].ir) == is_vectorized

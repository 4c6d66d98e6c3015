"""The CPU's own math functions: their errors, and the same bits by every route."""

import ctypes
import math
import platform
import re

import numpy as np
import pytest
from elementwise import assert_close, float_pairs

import proteus_py as pj
from proteus_py.compiler.elementary import FORMULAS, has_formula
from proteus_py.compiler.elementary.evaluation import evaluate

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.skipif(not has_formula("exp"), reason="needs a fused multiply-add"),
]

# In ulps, as docs/reference/library.md states them.
BOUNDS = {
    name: ulps
    for names, ulps in (
        ("fmod", 0.5),
        ("exp exp2 log log2 log10 log1p sin cos tan asin acos hypot pow", 1),
        ("expm1 atan atan2 erf", 1.5),
        ("sinh cosh tanh asinh acosh atanh cbrt", 3),
        ("erfc", 4),
    )
    for name in names.split()
}


def binary(name):
    function = getattr(math, name)
    return function if FORMULAS[name].__code__.co_argcount == 2 else lambda x, _: function(x)


def arguments(dtype, count):
    """The edges first. Then the places where a formula changes its way, or cancels."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)

    def drawn():
        signs = rng.choice([-1, 1], count)
        parts = [rng.uniform(-size, size, count) for size in (1, 3, 30, 1.3 * info.maxexp)]
        parts.append(signs * np.exp2(rng.uniform(-60, 45, count)))
        parts.append(1 + signs * np.exp2(rng.uniform(-info.nmant, 0, count)))
        parts.append(np.rint(np.exp2(rng.uniform(0, info.nmant - 6, count))) * (np.pi / 2))
        return rng.permutation(np.concatenate([*parts, rng.integers(-9, 9, count)])).astype(dtype)

    return [np.concatenate([edges, drawn()]) for edges in float_pairs(dtype)]


def exact(name, x, y):
    if name.startswith("erf"):  # NumPy has none, and Python's is the C library's
        return np.array([*map(getattr(math, name), x.tolist())])
    ufunc = getattr(np, name)
    return ufunc(*(each.astype(np.longdouble) for each in (x, y)[: ufunc.nin]))


def assert_same_bits(a, b):
    np.testing.assert_array_equal(a, b)
    np.testing.assert_array_equal(*(np.signbit(each) & ~np.isnan(each) for each in (a, b)))


@pj.kernel
def apply(function, x, y, out):
    i = pj.grid(1)
    out[i] = function(x[i], y[i])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_function_is_accurate_and_alike_in_vectors_alone_and_interpreted(name, dtype):
    function, (x, y) = binary(name), arguments(dtype, 1500)
    found = np.zeros_like(x)
    apply.forall(len(x))(function, x, y, found)
    ir = apply.compile(function, x, y, found, count=len(x), target="cpu").ir
    assert re.search(r"@llvm\.fma\.v\d+", ir)
    is_rough = name.startswith("erf") and dtype is np.float64
    ulps = BOUNDS[name] * (2 if is_rough else 1) - 0.5
    assert_close(name, [x, y], found, exact(name, x, y), ulps, dtype)

    # Short rows end in narrower vectors and in single threads, and have other neighbours.
    pieces = np.zeros_like(x)
    for start in range(0, len(x), 28):
        for part in (slice(start, start + 1), slice(start + 1, start + 28)):
            if len(x[part]):
                apply.forall(len(x[part]))(function, x[part], y[part], pieces[part])
    assert_same_bits(pieces, found)

    few = [np.ascontiguousarray(each[::131]) for each in (x, y, 0 * x)]
    pj.configure(interpret=True)
    apply.forall(len(few[0]))(function, *few)
    assert_same_bits(few[2], found[::131])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="has x86's numbers of the modes")
@pytest.mark.parametrize("name", ["exp", "tanh", "sin", "cbrt"])
def test_another_rounding_mode_changes_only_the_last_places(name):
    pj.configure(cpu_threads=1)
    libm, function, x = ctypes.CDLL("libm.so.6"), binary(name), np.linspace(-9, 9, 500)
    launch, (nearest, found) = apply.forall(len(x)), np.zeros((2, len(x)))
    launch(function, x, x, nearest)
    for mode in (0x400, 0x800, 0xC00):
        libm.fesetround(mode)
        try:
            launch(function, x, x, found)
        finally:
            libm.fesetround(0)
        assert 0 < np.abs(found / nearest - 1).max() < 2e-15


@pytest.mark.parametrize("interpret", [False, True])
def test_calls_on_literals_have_pythons_bits(target, interpret):
    numbers = (0.0, -0.0, *np.random.default_rng(0).uniform(0, 9, 60).tolist())

    def results(x):
        return math.exp(x), math.sin(x), math.tanh(x), math.log(x + 1, 3), x**1.4, math.pow(1.1, x)

    @pj.kernel
    def constants(out):
        for at, number in enumerate(numbers):
            out[at] = results(number)

    pj.configure(interpret=interpret)
    target.launch(constants, 1, 1, out := np.zeros((len(numbers), 6)))
    assert_same_bits(out, np.array([*map(results, numbers)]))
    assert any(evaluate("tanh", 64, x) != math.tanh(x) for x in numbers)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_that_a_float_can_hold_are_exact(dtype):
    n = np.arange(1, 11, dtype=dtype)
    for name, x, y, expected in (
        ("pow", 10 + 0 * n, n, 10 ** n.astype(int)),
        ("pow", -n, 3 + 0 * n, -n * n * n),
        ("pow", n * n, 0.5 + 0 * n, n),
        ("exp2", -n, n, np.ldexp(1.0, -n.astype(int))),
        ("log2", np.ldexp(dtype(1), n.astype(int)), n, n),
        ("log10", (10 ** n.astype(int)).astype(dtype), n, n),
        ("cbrt", -n * n * n, n, -n),
        ("hypot", 3 * n, 4 * n, 5 * n),
    ):
        apply.forall(len(n))(binary(name), x, y, found := 0 * n)
        assert found.tolist() == expected.tolist(), name

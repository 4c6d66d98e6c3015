"""`cmath` and NumPy's functions, on complex numbers."""

import cmath
import itertools

import numpy as np
import pytest
from elementwise import apply_all, assert_close, edge_floats, float_pairs

import proteus_py as pj

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAMES = "sqrt exp log log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh".split()


def from_parts(x, y):
    z = np.zeros(len(x), np.result_type(x, 1j))
    z.real, z.imag = x, y
    return z


def assert_complex_close(name, z, found, expected, ulps):
    part = z.real.dtype
    # C leaves some signs open where an angle is infinite or a part is NaN.
    is_open = ~np.isfinite(z) & ~(
        np.isfinite(expected) & (expected.real != 0) & (expected.imag != 0)
    )
    is_open &= np.isnan(z) | np.isnan(expected) | (name in "exp sin cos tan sinh cosh tanh".split())
    size = 0
    if name.startswith("log"):  # the real part cancels near the unit circle
        size = np.minimum(np.abs(expected), 1).astype(float)
    for ours, theirs in ((found.real, expected.real), (found.imag, expected.imag)):
        ours, theirs = (np.where(is_open, abs(v), v) for v in (ours, theirs))
        # A part that is subnormal on the way has lost its last bits.
        scale = np.fmax(size, float(np.finfo(part).smallest_normal))
        assert_close(name, [z], ours, theirs, ulps, part, scale)


@pytest.mark.parametrize("part", [np.float32, np.float64])
def test_cmath_agrees_with_c_at_edges_and_on_branch_cuts(target, part):
    near_overflow = np.log(np.finfo(part).max) + part(0.2)
    x, y = float_pairs(part)
    z = from_parts(np.append(x, [near_overflow, part(0.8)]), np.append(y, [0.8, -near_overflow]))
    rows = apply_all(target, [getattr(cmath, name) for name in NAMES], z.dtype, z)
    for name, found in zip(NAMES, rows, strict=True):
        assert_complex_close(name, z, found, getattr(np, name)(z.astype(np.clongdouble)), 16)


def ordinary(dtype):
    return np.random.default_rng(0).normal(0, 2, (200, 2)).view(complex)[:, 0].astype(dtype)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_numpy_functions_of_a_complex_number(target, dtype):
    z = ordinary(dtype)
    names = "sqrt exp2 expm1 log2 log1p arcsin rint sign square reciprocal negative conjugate"
    functions = [getattr(np, name) for name in f"{names} absolute angle real imag round".split()]
    functions += [lambda v: v.conjugate(), lambda v: v ** (0.5 - 0.25j), lambda v: np.power(v, -3)]
    for function, found in zip(functions, apply_all(target, functions, dtype, z), strict=True):
        expected = function(z.astype(np.clongdouble)).astype(np.clongdouble)
        np.testing.assert_allclose(found, expected, rtol=24 * np.finfo(dtype).eps)


def test_polar_form_and_logarithms_to_a_base(target):
    z = ordinary(complex)
    functions = [
        cmath.phase,
        lambda v: complex(*cmath.polar(v)),
        lambda v: cmath.rect(v.real, v.imag),
        lambda v: cmath.log(v, 2 + 1j),
        lambda v: cmath.sqrt(v.real),
        lambda v: cmath.isclose(v, 1 + 1j, abs_tol=2),
    ]
    for function, found in zip(functions, apply_all(target, functions, complex, z), strict=True):
        np.testing.assert_allclose(found, [function(complex(v)) for v in z], rtol=1e-14)


def test_complex_numbers_are_classified_by_both_parts(target):
    z = from_parts(*np.array(list(itertools.product(edge_floats(float), repeat=2))).T)
    functions = [getattr(m, n) for m in (cmath, np) for n in ("isnan", "isinf", "isfinite")]
    for function, found in zip(functions, apply_all(target, functions, bool, z), strict=True):
        assert found.tolist() == list(map(function, z))


def test_rect_keeps_zeros_and_infinities_on_the_axis():
    rect = pj.function(lambda r, phi: cmath.rect(r, phi))
    for r, phi in itertools.product([0.0, -0.0, 2.0, -2.0, cmath.inf, -cmath.inf], [0.0, -0.0]):
        assert repr(rect(r, phi)) == repr(cmath.rect(r, phi))
    assert rect(0.0, cmath.inf) == cmath.rect(0.0, cmath.inf)


def test_folding_a_complex_argument_changes_no_bit(target):
    functions = tuple(getattr(cmath, name) for name in NAMES)

    def every(z, out):
        for row, function in enumerate(functions):
            out[row] = function(z)

    results = np.zeros((2, len(NAMES)), np.complex64)
    for jit, out in zip(("always", "off"), results, strict=True):
        kernel = pj.kernel(every, specialize=["z"], jit=jit)
        target.launch(kernel, 1, 1, np.complex64(0.7368 - 1.3791j), out)
        (ran,) = (s for s in kernel.specializations if s.launches)
        assert ("z" in ran.constants) == (jit == "always")
    assert results[0].tobytes() == results[1].tobytes()

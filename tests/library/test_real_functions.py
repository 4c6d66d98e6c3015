"""`math` and NumPy's functions, on floats."""

import cmath
import math
import re

import numpy as np
import pytest
from elementwise import BFLOAT16, FLOATS, apply_all, assert_close, finfo, float_pairs, some_floats

import proteus_py as pj

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# The most that libdevice or glibc is documented to be off, in ulps, and one for the oracle.
ULPS = dict.fromkeys(
    "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 expm1 log log2 "
    "log10 log1p cbrt hypot pow power erf".split(),
    5,
) | {"erfc": 7, "gamma": 20, "lgamma": 10, "degrees": 1, "radians": 1, "rad2deg": 1, "deg2rad": 1}


def ulps_of(function):
    return ULPS.get(function.__name__.replace("arc", "a"), 0)


def named(module, names):
    return [getattr(module, name) for name in names.split()]


def exact(ufunc, *inputs):
    """Long doubles make an oracle for the functions that round."""
    return ufunc(*(x.astype(np.float64).astype(np.longdouble) for x in inputs))


ROUNDED = (
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp exp2 expm1 log log2 log10 "
    "log1p cbrt sqrt fabs degrees radians"
)


@pytest.mark.parametrize("dtype", FLOATS)
def test_numpy_functions_of_one_float(target, dtype):
    x = some_floats(dtype)
    ufuncs = named(np, ROUNDED + " floor ceil trunc rint sign negative positive absolute conjugate")
    ufuncs += named(
        np, "square reciprocal rad2deg deg2rad isnan isinf isfinite signbit logical_not"
    )
    for ufunc, found in zip(ufuncs, apply_all(target, ufuncs, np.float64, x), strict=True):
        ulps = ulps_of(ufunc)
        if ulps:
            expected, ulps = exact(ufunc, x), ulps if x.itemsize > 2 else 0.1
        else:
            expected = ufunc(x.astype(np.float64))
        assert_close(ufunc.__name__, [x], found, expected, ulps, dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_numpy_functions_of_two_floats(target, dtype):
    x, y = float_pairs(dtype)
    ufuncs = named(np, "add subtract multiply divide floor_divide remainder fmod power arctan2")
    ufuncs += named(np, "hypot copysign heaviside less less_equal greater greater_equal equal")
    ufuncs += named(np, "not_equal logical_and logical_or logical_xor")
    wide = np.float32 if x.itemsize == 2 else dtype
    for ufunc, found in zip(ufuncs, apply_all(target, ufuncs, np.float64, x, y), strict=True):
        ulps = ulps_of(ufunc)
        expected = exact(ufunc, x, y) if ulps else ufunc(x.astype(wide), y.astype(wide))
        assert_close(ufunc.__name__, [x, y], found, expected, ulps, dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_extremes_and_neighbours(target, dtype):
    x, y = float_pairs(dtype)
    extremes = named(np, "minimum maximum fmin fmax")
    sums = [np.logaddexp, np.logaddexp2]
    rows = apply_all(target, [*extremes, *sums, np.nextafter], np.float64, x, y)
    wide = x.astype(np.float64), y.astype(np.float64)
    for ufunc, found in zip(extremes, rows, strict=False):
        np.testing.assert_array_equal(found, ufunc(*wide))  # NumPy picks either of two zeros
    for ufunc, found in zip(sums, rows[4:], strict=False):
        assert_close(ufunc.__name__, [x, y], found, exact(ufunc, x, y), 4, dtype, scale=1)
    np.testing.assert_array_equal(rows[6], np.nextafter(x, y).astype(np.float64))


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_are_taken_apart_and_scaled_exactly(target, dtype):
    @pj.kernel
    def dissect(xs, exponents, out):
        i = pj.grid(1)
        x = xs[i]
        out[i] = (*np.frexp(x), *np.modf(x), np.ldexp(x, exponents[i]), np.spacing(x))
        out[i + len(xs)] = (*math.frexp(x), *math.modf(x), math.ldexp(x, exponents[i]), math.ulp(x))

    x, info = np.tile(some_floats(dtype), 6), finfo(dtype)
    exponents = np.random.default_rng(0).integers(-2 * info.maxexp, 2 * info.maxexp, len(x))
    exponents[:169] = info.minexp - info.nmant + np.arange(169) % 8  # rounds to a subnormal
    exponents[169:209] = [-(2**63), 2**63 - 1, 2**32, -(2**32)] * 10
    out = np.zeros((2 * len(x), 6))
    target.forall(dissect, len(x), x, exponents, out)

    wide = x.astype(np.float64 if dtype is np.float64 else np.float32)
    scaled = np.ldexp(wide, exponents.clip(-9999, 9999))
    parts = [np.frexp(wide)[0], np.where(np.isfinite(wide), np.frexp(wide)[1], 0), *np.modf(wide)]
    largest = np.finfo(wide.dtype).max
    ulp = np.where(np.isinf(wide), np.inf, np.spacing(np.minimum(abs(wide), largest * 0.75)))
    spacing = np.spacing(x)
    if dtype is BFLOAT16:
        away = np.where(wide < 0, -np.inf, np.inf).astype(dtype)
        spacing = np.nextafter(x, away) - x
    expected = [[*parts, scaled.astype(dtype), spacing], [*parts, scaled, ulp]]
    for rows, columns in zip(np.split(out, 2), expected, strict=True):
        for number, column in enumerate(columns):
            assert_close(f"column {number}", [x, exponents], rows[:, number], column, 0, np.float64)


def python_or_limit(function, x):
    """Where `math` raises an error, a kernel gives what C does."""
    try:
        return function(x)
    except OverflowError:
        return math.copysign(math.inf, x) if function is math.gamma else math.inf
    except ValueError:
        if function is math.lgamma:
            return math.inf
        return math.copysign(math.inf, x) if x == 0 else math.nan


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_math_functions_of_one_float(target, dtype):
    x, result = some_floats(dtype), np.promote_types(dtype, np.float32)
    functions = named(math, ROUNDED + " isnan isinf isfinite erf erfc gamma lgamma")
    for function, found in zip(functions, apply_all(target, functions, float, x), strict=True):
        name, kept = function.__name__, np.ones(len(x), bool)
        if hasattr(np, name):
            expected = (
                exact(getattr(np, name), x)
                if ulps_of(function)
                else getattr(np, name)(x * np.float64(1))
            )
        else:
            expected = np.array([python_or_limit(function, float(v)) for v in x])
        if name.endswith("gamma"):  # no error is documented near their zeros and underflows
            kept = ~(x < 0) | (x > -1) | (x == np.floor(x))
        scale = 1 if name == "lgamma" else None
        assert_close(name, [x[kept]], found[kept], expected[kept], ulps_of(function), result, scale)


def ieee_remainder(x, y):
    return math.nan if math.isinf(x) or y == 0 else math.remainder(x, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math_functions_of_two_floats(target, dtype):
    x, y = float_pairs(dtype)
    cases = [
        (math.atan2, exact(np.arctan2, x, y), 5),
        (math.hypot, exact(np.hypot, x, y), 5),
        (math.pow, exact(np.power, x, y), 5),
        (math.log, np.log(x.astype(np.longdouble)) / np.log(y.astype(np.longdouble)), 6),
        (math.copysign, np.copysign(x, y), 0),
        (math.fmod, np.fmod(x, y), 0),
        (math.nextafter, np.nextafter(x, y), 0),
        (math.remainder, list(map(ieee_remainder, x, y)), 0),
        (math.isclose, list(map(math.isclose, x, y)), 0),
        (np.isclose, np.isclose(x, y), 0),
        (
            lambda a, b: math.hypot(a, b, a),
            exact(lambda a, b: np.hypot(np.hypot(a, b), a), x, y),
            2,
        ),
        (lambda a, b: math.dist((a, 0), (0, b)), exact(np.hypot, x, y), 5),
    ]
    rows = apply_all(target, [function for function, *_ in cases], float, x, y)
    for (function, expected, ulps), found in zip(cases, rows, strict=True):
        assert_close(function.__name__, [x, y], found, expected, ulps, dtype)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_numpy_functions_that_are_not_ufuncs(target, dtype):
    x = some_floats(dtype)
    functions = [
        *named(np, "real imag isposinf isneginf nan_to_num round"),
        lambda v: np.clip(v, -1, 2.5),
        lambda v: np.clip(v, None, 0.5),
        lambda v: np.clip(v, 0.5, None),
        lambda v: np.clip(v, 3, 1),
        lambda v: np.clip(1, v, 2),
        lambda v: np.where(v > 1, v, 0.1),
        lambda v: np.nan_to_num(v, nan=7, neginf=-9),
        lambda v: np.isclose(v, 1, rtol=0.25, atol=0),
        lambda v: np.isclose(v, v, equal_nan=True),
    ]
    rows = apply_all(target, [*functions, np.sinc, np.angle], float, x)
    for function, found in zip(functions, rows, strict=False):
        np.testing.assert_array_equal(found, function(x))
    small = abs(x) < 8
    assert_close("sinc", [x[small]], rows[-2][small], np.sinc(x[small].astype(float)), 4, dtype, 1)
    assert_close("angle", [x], rows[-1], np.angle(x.astype(float)), 3, dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_fma_rounds_once(target, dtype):
    @pj.kernel
    def fused(a, b, c, out):
        i = pj.grid(1)
        out[i] = pj.fma(a[i], b[i], c[i])

    # 1.5 * (1 + eps) lies halfway between two floats, so the least addend decides.
    info = finfo(dtype)
    eps, tiny = float(info.eps), float(info.smallest_subnormal)
    scale = 1024
    a, b = np.array([1.5 * scale] * 2 + [1 + eps], dtype), np.full(3, 1 + eps, dtype)
    out = np.zeros(3, dtype)
    target.forall(fused, 3, a, b, np.array([tiny, -tiny, -1 - 2 * eps], dtype), out)
    expected = [(1.5 + 2 * eps) * scale, (1.5 + eps) * scale, eps * eps]
    assert out.astype(float).tolist() == expected


def test_rounding_to_an_int(target):
    x = np.array([-2.5, -0.5, 0.5, 3.0, 1e18, -(2.0**63)])
    functions = [math.floor, math.ceil, math.trunc]
    for function, found in zip(functions, apply_all(target, functions, np.int64, x), strict=True):
        assert found.tolist() == [*map(function, x)]


EVERY_ROUNDED = (
    *named(math, ROUNDED + " erf erfc gamma lgamma"),
    lambda v: math.pow(v, v),
    lambda v: math.atan2(v, 0.3),
    lambda v: math.hypot(v, 0.3),
    lambda v: math.remainder(v, 0.3),
    lambda v: math.fmod(v, 0.3),
    lambda v: pj.rsqrt(v),
    lambda v: pj.fma(v, v, v),
)


@pytest.mark.parametrize("given", [(0.7368, 1.3791, -3.217), (1e10, -0.0, math.inf)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_folding_an_argument_changes_no_bit_of_any_function(target, dtype, given):
    def every(values, out):
        for column, value in enumerate(values):
            for row, function in enumerate(EVERY_ROUNDED):
                out[row, column] = function(value)

    values = tuple(map(dtype, given))
    results = []
    for jit in ("always", "off"):
        kernel = pj.kernel(every, specialize=["values"], jit=jit)
        results.append(np.zeros((len(EVERY_ROUNDED), len(values)), dtype))
        target.launch(kernel, 1, 1, values, results[-1])
        (ran,) = (s for s in kernel.specializations if s.launches)
        assert ("values" in ran.constants) == (jit == "always")
    np.testing.assert_array_equal(*results)
    np.testing.assert_array_equal(*(np.signbit(bits) & ~np.isnan(bits) for bits in results))


def test_float32_code_has_no_float64_instruction():
    unary = (
        *(f for f in EVERY_ROUNDED if f.__name__ not in ("sin", "cos", "tan")),
        *named(np, "sign spacing rint round nan_to_num angle reciprocal"),
        *named(math, "ulp floor"),
        lambda v: math.log(v, 2) * math.log(10) * math.sqrt(2) * math.pi,
        lambda v: math.ldexp(*math.frexp(v)) + math.modf(v)[0] + math.hypot(v, 1, 2),
        lambda v: np.logaddexp(v, 1) + np.heaviside(v, 0.5) + np.clip(v, 0, 0.1),
        lambda v: math.isclose(v, 1) + np.isclose(v, 1),
        lambda v: abs(cmath.sqrt(v) + cmath.log(v) + cmath.atanh(v) + cmath.acos(v)),
        lambda v: (
            pj.random.normal((1, 2, int(v)), pj.f32) + pj.random.uniform((1, 2, int(v)), pj.f32)
        ),
    )

    @pj.kernel
    def single(x):
        for at, function in enumerate(unary):
            x[at] = function(x[at])

    @pj.kernel
    def waves(x):
        z = pj.c64(x[0], x[1])
        x[0] = math.sin(x[2]) + np.tan(x[3]) + abs(cmath.exp(z) + cmath.sinh(z) + cmath.tanh(z))

    x = np.ones(len(unary), np.float32)
    assert re.findall(r"\S*\.f64\S*", single.compile(x, target="sm_90").ptx) == []
    # libdevice reduces a huge angle with one product of doubles.
    used = set(re.findall(r"\S*\.f64\S*", waves.compile(x, target="sm_90").ptx))
    assert used <= {"cvt.rn.f64.s64", "mul.rn.f64", "cvt.rn.f32.f64"}

"""A float that no integer holds fails the launch, unless a cast or a clamp takes it."""

import contextlib
import math

import numpy as np
import pytest
from edge_values import define, interpreting
from plain_python import failure

import proteus_py as pj

WAYS = [contextlib.nullcontext, interpreting]
NOT_FINITE = [math.nan, math.inf, -math.inf]


def function_of(code):
    """`code` has statements between semicolons, and ends in the result."""
    *statements, result = code.split("; ")
    plain = define("\n    ".join(["def kernel(a, x):", *statements, f"return {result}"]))
    return plain, pj.function(plain)


def check(code, dtype, good, bad):
    plain, compiled = function_of(code)
    for way in WAYS:
        with way():
            for x in good:
                assert repr(compiled(np.ones(4, dtype), x)) == repr(plain(np.ones(4, dtype), x))
            for x in bad:
                array = np.ones(4, dtype)
                with pytest.raises(pj.LaunchError, match=r"a float is NaN or out of|the float"):
                    compiled(array, x)
                assert list(array) == [1] * 4


@pytest.mark.parametrize("class_", [float, np.float32])
@pytest.mark.parametrize("name", ["int", "round", "math.floor", "math.ceil", "math.trunc"])
def test_a_conversion_fails_beyond_64_bits_unless_it_is_clamped(name, class_):
    if name == "math.trunc" and class_ is np.float32:  # plain Python does not take that
        class_ = np.float64
    edge = class_(2.0**63)
    good = [*map(class_, [-2.5, -0.5, 0.5, 3.5]), -edge, class_(np.nextafter(edge, class_(0)))]
    huge = [edge, class_(np.nextafter(-edge, class_(-math.inf))), class_(1e30), class_(-1e30)]
    not_finite = list(map(class_, NOT_FINITE))
    check(f"{name}(x)", int, good, huge + not_finite)
    check(f"min(max({name}(x), -2), len(a))", int, good + huge, not_finite)


@pytest.mark.parametrize(
    ("code", "good", "bad"),
    [
        ("min(int(x), 5)", [1e300, 2.5], [-1e300]),
        ("max(a[0], 0, int(x))", [-1e300, 2.5], [1e300]),
        ("max(min(int(x), 2**63 - 1), -(2**63))", [1e300, -1e300], NOT_FINITE),
        ("min(int(x), int(x * 1e-299))", [1e300], [-1e300]),
        ("min(int(x), int(x * 2))", [3.0], [1e300]),
        ("min(int(x), 1e200) + 0.0", [3.0], [1e300]),
        ("min(int(x), np.uint64(2**64 - 1))", [3.0], [1e300]),
        ("min(int(x) // 2**62, 9)", [3.0], [1e300]),
        ("min = lambda m, n: m; min(int(x), 9)", [3.0], [1e300]),
        ("max(min(int(x), 9, key=abs), 0)", [3.0], [1e300]),
        ("int(min(max(x, 0.0), 255.0))", [1e300, math.inf, -math.inf], [math.nan]),
        ("min(round(x, 1), int(a[0]), int(True)) + 0.0", [0.25, 1e300], []),
    ],
)
def test_a_clamp_hides_only_what_it_cuts_off(code, good, bad):
    check(code, "i1", good, bad)


@pytest.mark.parametrize("class_", [float, np.float32, np.float16])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u4", "i8", "u8"])
def test_a_store_takes_just_the_floats_whose_whole_part_fits(dtype, class_):
    least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    with np.errstate(over="ignore"):
        ends = [class_(float(end)) for end in (least - 1, least, greatest, greatest + 1)]
        near = [class_(np.nextafter(x, class_(to))) for x in ends for to in NOT_FINITE[1:]]
    given = [*ends, *near, class_(math.nan)]
    good = [x for x in given if math.isfinite(x) and least <= int(x) <= greatest]
    check("a[1] = x; a[1]", dtype, good, [x for x in given if x not in good])


@pytest.mark.parametrize(
    "code", ["a[1:] = x", "a[:2] = x, 1", "a.fill(x)", "a[0] += x", "a[0] = math.nan if x else 1"]
)
def test_every_kind_of_store_is_checked(code):
    check(f"{code}; a[0], a[1]", "i2", [0.0], [math.nan, 1e5])


@pytest.mark.parametrize("name", ["add", "min", "max", "exchange", "store"])
def test_atomic_operations_are_checked(target, name):
    operation = getattr(pj.atomic, name)

    def update(a, x):
        operation(a, 0, x)

    assert "the float nan is out of range" in failure(target, update, np.ones(1, "i4"), math.nan)
    for way in WAYS:
        with way(), pytest.raises(pj.LaunchError, match="out of range for int32"):
            pj.kernel(update)[1, 1](np.ones(1, "i4"), 1e10)


def test_casts_and_copies_of_arrays_saturate():
    code = "a[:1] = x; a[0], pj.i8(x[0]), x[0].astype(pj.u8), int(pj.i64(x[0]))"
    compiled = function_of(code)[1]
    for way in WAYS:
        with way():
            assert compiled(np.ones(1, "i1"), np.array([1e300])) == (127, 127, 255, 2**63 - 1)
            assert compiled(np.ones(1, "i1"), np.array([math.nan])) == (0, 0, 0, 0)


def test_a_launch_converts_and_clamps(target):
    @pj.kernel
    def bins(x, whole, clamped):
        i = pj.grid(1)
        whole[i] = int(x[i] % 1000)
        clamped[i] = min(max(math.floor(x[i]), 0), 255)

    x = np.float32([-1e30, -0.5, 0.5, 7.9, 254.5, 3e9, 1e30] * 9)
    whole, clamped = np.zeros(len(x), np.int32), np.zeros(len(x), np.uint8)
    target.forall(bins, len(x), x, whole, clamped)
    assert list(whole) == [int(each % 1000) for each in x]
    assert list(clamped) == [min(max(math.floor(each), 0), 255) for each in x]

"""Casts, the types of variables where paths meet, truth, and operations on bits."""

import dataclasses
import enum
import math

import ml_dtypes
import numpy as np
import pytest
from edge_values import COMPLEXES, FLOATS, INTEGERS, STRONG, assert_same_bits, edges, pairs_of

import proteus_py as pj

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def saturated(x, class_):
    info = np.iinfo(class_)
    return 0 if math.isnan(x) else int(min(max(float(x), info.min), info.max))


def cast_by_numpy(array, class_):
    if array.dtype.type in FLOATS and class_ in INTEGERS:
        return np.array([saturated(x, class_) for x in array], class_)
    return array.astype(class_)


@pj.kernel
def cast_all(sources, outputs):
    i = pj.grid(1)
    for row, source in enumerate(sources):
        for out in outputs:
            out[row, i] = out.dtype.type(source[i])


@pytest.mark.parametrize("classes", [[np.bool_, *INTEGERS], FLOATS, COMPLEXES])
def test_casts_are_numpys_except_that_floats_saturate(target, classes):
    sources = tuple(np.resize(np.array(edges(class_)), 24) for class_ in classes)
    wanted = [np.bool_, *COMPLEXES] if classes is COMPLEXES else STRONG
    outputs = tuple(np.zeros((len(sources), 24), class_) for class_ in wanted)
    target.forall(cast_all, 24, sources, outputs)
    for row, source in enumerate(sources):
        for out in outputs:
            what = f"{source.dtype} to {out.dtype}"
            assert_same_bits(out[row], cast_by_numpy(source, out.dtype.type), what, source)


@pytest.mark.parametrize("class_", [np.float16, ml_dtypes.bfloat16])
def test_sixteen_bit_floats_widen_exactly_and_round_once(target, class_):
    every = np.arange(1 << 16, dtype=np.uint16).view(class_)
    wide = np.zeros((1, len(every)), np.float32)
    target.forall(cast_all, len(every), (every,), (wide,))
    assert_same_bits(wide[0], every.astype(np.float32))

    finite = every[:32768][np.isfinite(every[:32768])]
    low, high = finite[:-1], finite[1:]
    halfway = (low.astype(float) + high.astype(float)) / 2
    even = np.where(low.view(np.uint16) % 2 == 0, low, high)
    sources = (
        np.nextafter(halfway, 0),
        halfway,
        np.nextafter(halfway, np.inf),
        np.float32(halfway),
    )
    out = np.zeros((4, len(low)), class_)
    target.forall(cast_all, len(low), sources, (out,))
    assert_same_bits(out, np.stack([low, even, high, even]))


def test_literals_are_cast_as_run_time_values_are():
    tie, near = 2**53 + 2**29 + 1, 1 + 2.0**-8 + 2.0**-40

    def casts(n, x, big):
        return pj.f32(n), pj.bf16(x), pj.f16(x), pj.i32(big), pj.u8(-big), pj.i64(big), n / 3

    expected = pj.function(casts)(tie, near, 1e30)
    assert repr(pj.function(lambda: casts(tie, near, 1e30))()) == repr(expected)
    assert expected[:2] == (2**53 + 2**30, 1 + 2.0**-7)
    assert expected[3:6] == (2**31 - 1, 0, 2**63 - 1)


def test_python_classes_and_methods_convert_too():
    def convert(x, n):
        classes = int(x), float(n), bool(x), complex(x, n), np.complex64(n, x), float("-inf")
        return classes, x.item(), n.astype(np.int8), x.view(np.uint32), n.view(np.float16)

    arguments = np.float32(-2.75), np.uint16(0x3CF0)
    assert repr(pj.function(convert)(*arguments)) == repr(convert(*arguments))


def test_integers_keep_their_own_types_where_paths_meet():
    def mixed(c, byte, big):
        n = -1 if c == 0 else byte if c == 1 else big if c == 2 else c == 3
        total = 0
        for _ in range(c):
            total += byte
        return n, n + n, n * 3 >> 1, -n, n < 0, n == big, float(n), abs(n), total

    compiled = pj.function(mixed)
    for c in range(5):
        arguments = c, np.uint8(200), np.uint64(2**64 - 3)
        assert repr(compiled(*arguments)) == repr(mixed(*arguments))
    assert pj.function(lambda c, a, b: (a if c else b).item())(1, np.uint64(5), np.int8(1)) == 5


def test_floats_are_promoted_where_paths_meet():
    @pj.function
    def first_or_second(c, pairs):
        results = ()
        for a, b in pairs:
            results += (a if c else b,)
        return results

    f16, f32, f64 = np.float16(0.3), np.float32(0.3), np.float64(0.3)
    pairs = (0.1, f32), (1, f16), (f16, f32), (f32, f64), (1, 0.5), (np.int32(7), f32), (f32, 1j)
    for c in (True, False):
        expected = tuple(type(a * b)(a if c else b) for a, b in pairs)
        assert repr(first_or_second(c, pairs)) == repr(expected)


def test_a_number_and_something_else_cannot_meet():
    with pytest.raises(pj.CompileError, match="is int on one path and None on another"):
        pj.function(lambda c: 1 if c else None)(True)


class Access(enum.Flag):
    READ = 1


class Level(float, enum.Enum):
    LOW = 0.5
    NONE = 0.0


class Plain(enum.Enum):
    ZERO = 0


@dataclasses.dataclass(frozen=True)
class Sized:
    count: int

    def __len__(self):
        return self.count


def test_truth_is_pythons():
    @pj.function
    def truths(values, c):
        results = (not (Level.LOW if c else Level.NONE),)
        for value in values:
            results += (not value,)
        return results

    empty = (-0.0, np.float16(-0.0), 0j, Access(0), range(3, 3), Sized(0), ())
    filled = (math.nan, np.float16(6e-8), 1j, Access.READ, range(3, 4), Sized(2), ())
    for c, values in enumerate((empty, filled)):
        assert truths((*values, Plain.ZERO), c) == truths.py_func((*values, Plain.ZERO), c)


def test_flags_contain_flags_and_dataclasses_compare_only_as_declared():
    contains = pj.function(lambda item, container: item in container)
    assert [contains(Access.READ, Access(n)) for n in (0, 1)] == [False, True]
    with pytest.raises(pj.CompileError, match="`in` fails here"):
        pj.function(lambda: 1 in int)()
    assert pj.function(lambda a, b: a == b)(Sized(1), Sized(1))
    with pytest.raises(pj.CompileError, match="Sized does not define `<`"):
        pj.function(lambda a, b: a < b)(Sized(1), Sized(2))


def test_bit_counts_and_high_products(target):
    @pj.kernel
    def count(cases):
        i = pj.grid(1)
        for a, b, counts, words in cases:
            x = a[i]
            counts[i, :3] = pj.popcount(x), pj.leading_zeros(x), pj.trailing_zeros(x)
            counts[i, 3:] = x.bit_count(), int(x).bit_length(), np.bitwise_count(x)
            words[i] = pj.bit_reverse(x), pj.mul_hi(x, b[i])

    cases = tuple(
        (
            *(np.resize(a, 324) for a in pairs_of(c, c)),
            np.zeros((324, 6), int),
            np.zeros((324, 2), c),
        )
        for c in INTEGERS
    )
    target.forall(count, 324, cases)
    for a, b, counts, words in cases:
        width = 8 * a.itemsize
        for x, y, own, (reverse, high) in zip(a, b, counts.tolist(), words, strict=True):
            text = np.binary_repr(int(x), width)
            zeros = [width - len(text.lstrip("0")), width - len(text.rstrip("0"))]
            sizes = [int(x).bit_count(), int(x).bit_length(), np.bitwise_count(x)]
            assert own == [text.count("1"), *zeros, *sizes]
            assert np.binary_repr(int(reverse), width) == text[::-1]
            assert int(high) == int(x) * int(y) >> width


def test_an_integer_with_few_bits_still_overflows_float16(target):
    @pj.kernel
    def overflow(n, out):
        large = (n[0] & 1) << 20
        out[0], out[1], out[2] = pj.f16(large), pj.f16(pj.f32(large)), pj.f16(pj.f64(-large))
        small = pj.f16((n[0] & 1) << 15)
        out[3], out[4] = small * 4, small + small

    out = np.zeros(5)
    target.forall(overflow, 1, np.int64([1]), out)
    assert list(out) == [np.inf, np.inf, -np.inf, np.inf, np.inf]


def test_the_bits_of_a_known_integer_can_size_an_array():
    @pj.function(specialize="n")
    def padded(n):
        return len(pj.local_array(((1 << (n - 1).bit_length()) + n.bit_count()), pj.f32))

    assert [padded(5), padded(64)] == [10, 65]

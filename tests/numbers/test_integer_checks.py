"""Where NumPy raises an error for an integer, a kernel fails. Under debug, also where it warns."""

import contextlib
import enum
import re
import warnings

import numpy as np
import pytest
from edge_values import define, interpreting
from plain_python import failure

import proteus_py as pj
from proteus_py import raja

WAYS = [contextlib.nullcontext, interpreting]


def function_of(code, **options):
    """`code` has statements between semicolons, and ends in the result."""
    *statements, result = code.split("; ")
    lines = ["def kernel(a, n):", "s = a[0]", *statements, f"return {result}"]
    plain = define("\n    ".join(lines))
    return plain, pj.function(plain, **options)


@pytest.mark.parametrize(
    ("code", "dtype", "good", "bad"),
    [
        ("n - s", "i1", -127, 128),
        ("s * n", "u8", 2**63 - 1, -1),
        ("s // n", "i4", -(2**31), 2**31),
        ("s >> n", "u1", 255, 256),
        ("s & n", "u4", 2**32 - 1, -1),
        ("s ** n", "i2", 3, -1),
        ("(n if n else s) + s", "i1", 5, 300),
        ("divmod(n, s)", "u2", 65535, 65536),
        ("sum((s, n))", "i1", 7, -129),
        ("np.minimum(s, n)", "u1", 0, -1),
        ("np.add(n, s)", "i2", 9, 2**15),
        ("np.clip(s, n, 400)", "u1", -5, 300),
        ("np.clip(s, None, n)", "u1", 300, -1),
        ("a.dtype.type(n)", "u4", 2**32 - 1, 2**32),
        ("a.dtype.type(int(np.uint64(n) + 2**62))", "i8", 2**62 - 1, 2**62),
        ("a[1] = n; a[1]", "u1", 255, 256),
        ("a[1] = np.int64(n); a[1]", "i4", -(2**31), 2**31),
        ("a[1] += np.int64(n); a[1]", "i1", 126, 127),
        ("a[1:] = n; a[2]", "i1", -128, -129),
        ("a[:2] = 1, n; a[1]", "u2", 3, -3),
        ("a.fill(n); a[2]", "u8", 0, -1),
        ("a.reshape(n, n - 1).shape", "f4", 3, -2),
        ("a[:1].reshape(n, -1).shape", "f4", 1, -1),
        ("a[:0].reshape(n, -1).shape", "f4", 2, 0),
        ("a[:0].reshape(n, n).shape", "f4", 0, 2**32),
        ("len(range(0, 5, n))", "f4", 2, 0),
        ("len(a[::n])", "f4", -2, 0),
        ("len(range(-2, n))", "f4", 2**63 - 3, 2**63 - 2),
    ],
)
def test_a_call_fails_just_where_numpy_raises(code, dtype, good, bad):
    plain, compiled = function_of(code)
    with pytest.raises((OverflowError, ValueError)):
        plain(np.ones(6, dtype), bad)
    for way in WAYS:
        with way():
            assert repr(compiled(np.ones(6, dtype), good)) == repr(plain(np.ones(6, dtype), good))
            with pytest.raises(pj.LaunchError):
                compiled(np.ones(6, dtype), bad)


@pytest.mark.parametrize(
    "code",
    [
        "s < n, n == s, s / n, min(s, n), max(s, n)",
        "np.int8(np.int64(n)), np.int64(n).astype(np.uint8)",
        "b = a.view(np.uint8); b[0] = np.int64(n); b[0]",
        "a.view(np.int64)[0] = n; a[8:] = a.view(np.int64)[:1]; a[9]",
        "a.view(np.int64)[0] = n; a[9] = a.view(np.int64)[0, ...]; a[9]",
    ],
)
def test_what_numpy_lets_pass_is_not_checked(code):
    plain, compiled = function_of(code, debug=True)
    for way in WAYS:
        with way():
            assert repr(compiled(np.ones(16, "i1"), 300)) == repr(plain(np.ones(16, "i1"), 300))


def test_a_thread_index_is_not_cut_to_the_type_that_it_meets(target):
    @pj.kernel(debug=target.is_gpu)
    def upstream(c, out):
        i = pj.grid(1)
        out[i] = i - c[0]

    out = np.zeros(129, int)
    target.forall(upstream, 128, np.int8([1]), out)
    assert list(out) == [*range(-1, 127), 0]
    with pytest.raises(pj.LaunchError, match=r"out of range for int8\n.*\n.*i - c\[0\]"):
        target.forall(upstream, 129, np.int8([1]), out)
    assert out[128] == 0


def narrow(n: pj.i8):
    return n


@pytest.mark.parametrize(
    "function",
    [
        lambda a, n: pj.atomic.add(a, 0, n),
        lambda a, n: pj.atomic.max(a, 0, np.int64(n)),
        lambda a, n: pj.atomic.compare_and_swap(a, 0, n, 1),
        lambda a, n: pj.atomic.store(a, 0, n),
        lambda a, n: pj.mul_hi(a[0], n),
        lambda a, n: narrow(n),
    ],
)
def test_our_own_functions_take_no_integer_that_does_not_fit(target, function):
    assert "the integer 256 is out of range" in failure(target, function, np.zeros(4, "u1"), 256)
    with interpreting(), pytest.raises(pj.LaunchError, match="the integer 256 is out of range"):
        pj.kernel(lambda a, n: (function(a, n), None)[1])[1, 1](np.zeros(4, "u1"), 256)


def test_a_float_does_not_go_into_an_integer_array_in_place():
    with pytest.raises(pj.CompileError, match="does not put float64 into an array of int64"):
        function_of("cell = a[0, ...]; cell += 0.5; 0")[1](np.ones(1, int), 0)


def test_checks_of_integers_with_known_ranges_leave_no_code():
    @pj.kernel(specialize="scale")
    def sums(scale, rows, shades, out):
        i, total = pj.grid(1), 0
        for item in rows[i]:
            total += item
        out[i] = total * scale + pj.thread_idx.x % 32
        shades[i] = min(max(i - 5, 0), 255)

    @pj.kernel
    def number(n, out):
        out[pj.grid(1)] += pj.grid(1) + n

    out = np.zeros(64, np.int32)
    arguments = 3, np.ones((64, 64), np.int32), np.zeros(64, np.uint8), out
    assert "proteus_fail(ptr %" not in sums.compile(*arguments, count=64).ir
    assert "assertfail" not in sums.compile(*arguments, count=64, target="sm_90").ptx
    assert "assertfail" not in number.compile(5, out, count=64, target="sm_90").ptx
    assert "assertfail" in number.compile(5, out.view(np.int8), count=256, target="sm_90").ptx


def test_a_check_of_the_thread_index_leaves_a_loop_vectorized():
    @pj.kernel
    def number(out):
        out[pj.grid(1)] = pj.grid(1)

    assert re.search(r"store <\d+ x i32>", number.compile(np.zeros(64, np.int32), count=64).ir)


@pytest.mark.parametrize(
    ("code", "dtype", "good", "bad", "message"),
    [
        ("s * n", "i4", 2**30 - 1, 2**30, r"2 \* 1073741824 overflows int32"),
        ("s + n", "u1", 253, 254, r"2 \+ 254 overflows uint8"),
        ("s - n", "u8", 2, 3, "2 - 3 overflows uint64"),
        ("-(s * n)", "i1", -63, -64, "0 - -128 overflows int8"),
        ("abs(s * n)", "i1", -63, -64, "overflows int8"),
        ("s * n // -1", "i1", -63, -64, "-128 // -1 overflows int8"),
        ("s % n", "i2", 1, 0, "division by zero"),
        ("s ** n", "i2", 14, 15, "overflows int16"),
        ("n ** 3", "i2", -(2**21), 2**21, "overflows int"),
        ("3 << n", "i2", 61, 62, "3 << 62 overflows int"),
        ("n + 2**63 + n", "i2", 2**62 - 1, 2**62, "overflows int"),
        ("a[1] = n; sum(a)", "i1", 123, 124, "overflows int8"),
    ],
)
def test_debug_reports_overflow(code, dtype, good, bad, message):
    plain, debugged = function_of(code, debug=True)
    for way in WAYS:
        with way():
            assert debugged(np.full(3, 2, dtype), good) == plain(np.full(3, 2, dtype), good)
            with pytest.raises(pj.LaunchError, match=message):
                debugged(np.full(3, 2, dtype), bad)
    with interpreting():
        wrapped = pj.function(plain)(np.full(3, 2, dtype), bad)
    assert pj.function(plain)(np.full(3, 2, dtype), bad) == wrapped


def test_debug_reports_an_index_that_overflows(target):
    def gather(x, rows, width):
        x[0] = x[rows[0] * width]

    message = failure(target, gather, np.zeros(8), np.int32([2**22]), 1024)
    assert "4194304 * 1024 overflows int32" in message


def test_debug_lets_numpys_functions_and_random_numbers_wrap():
    code = "np.multiply(s, n), np.add(s, n), s << 63, pj.random.bits((n, s, 2**64 - 1))"
    plain, debugged = function_of(code, debug=True)
    with warnings.catch_warnings(action="error"):
        expected = plain(np.uint64([2**64 - 2]), 77)
    for way in WAYS:
        with way():
            assert debugged(np.uint64([2**64 - 2]), 77) == expected


def test_a_reducer_takes_no_integer_that_would_change_its_result():
    def reduced(reducer, take, *values):
        raja.forall(raja.seq_exec, range(len(values)), lambda i: take(reducer, values[i]))
        return reducer.get()

    least, add = (lambda r, n: r.min(n)), (lambda r, n: r.add(n))
    assert reduced(raja.ReduceMin(np.int8(100)), least, 300, 5) == 5
    with pytest.raises(pj.LaunchError, match="out of range"):
        reduced(raja.ReduceMin(np.int8(100)), least, -300, 5)
    with pytest.raises(pj.LaunchError, match="out of range"):
        reduced(raja.ReduceSum(np.int8(0)), add, 300, 5)


class Mode(enum.IntFlag):
    READ, WRITE, RUN = 1, 2, 8


class Side(enum.Flag):
    LEFT, RIGHT = 1, 4


def test_flags_invert_and_combine_as_in_python():
    def combined(mode, side, n):
        made = Mode(n)
        return ~mode, ~side, ~made, made, ~(mode & n), n | mode, mode ^ n, ~Mode.READ, mode & ~made

    compiled = pj.function(combined)
    for way in WAYS:
        for n in (0, 3, 5, 15, 16, 100, -1, -2, -16, -17):
            arguments = Mode(abs(n) % 20), Side(n & 5), n
            with way():
                found = compiled(*arguments)
            assert [(type(f), f.value) for f in found] == [
                (type(f), f.value) for f in combined(*arguments)
            ]
    assert pj.function(lambda mode: (~mode).value + 0)(Mode.READ) == (~Mode.READ).value


def test_annotations_of_inner_functions_convert_and_are_checked():
    @pj.function
    def outer(x, n):
        single = pj.f32

        def third(v: single, unknown: "Missing" = None):  # noqa: F821
            return v / 3

        def byte(v: int) -> "pj.u8":
            return v

        return third(x), byte(n)

    for way in WAYS:
        with way():
            assert repr(outer(1.0, 7)) == repr((np.float32(1) / 3, np.uint8(7)))
            with pytest.raises(pj.LaunchError, match="out of range for uint8"):
                outer(1.0, 256)
    with pytest.raises(pj.CompileError, match="`v` of `third` is annotated as float32"):
        outer(np.float64(1), 7)


@pytest.mark.parametrize(
    "name",
    "shuffle shuffle_up shuffle_down shuffle_xor ballot any all match_any match_all sum".split(),
)
@pytest.mark.parametrize("dtype", ["i8", "u4", "f4"])
def test_a_mask_in_first_place_is_refused(name, dtype):
    rest = ", 16" if "shuffle" in name else ""
    kernel = define(f"def kernel(x): x[0] = pj.warp.{name}(0xFFFFFFFF, x[0]{rest})")
    with pytest.raises(pj.CompileError, match=r"mask=mask|, mask: Any ?= ?ALL"):
        pj.kernel(kernel)[1, 32](np.zeros(32, dtype))

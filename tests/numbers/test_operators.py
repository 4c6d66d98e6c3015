"""Every operator gives NumPy's type and bits, for edge values of every type."""

import re

import ml_dtypes
import numpy as np
import pytest
from edge_values import (
    COMPLEXES,
    FLOATS,
    INTEGERS,
    STRONG,
    WEAK,
    assert_same_bits,
    define,
    pairs_of,
    spelled,
)

import proteus_py as pj

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ARITHMETIC = [f"a {symbol} b" for symbol in ("+", "-", "*", "/", "//", "%", "<<", ">>", *"&|^")]
COMPARISONS = [f"a {symbol} b" for symbol in ("==", "!=", "<", "<=", ">", ">=")]
UNARY = ["-a", "+a", "~a", "a ** 2"]
EVERY = [*ARITHMETIC, *COMPARISONS, *UNARY]


def by_numpy(expression, a, b, first, second):
    """The results on NumPy's scalars and their class, or None where the language has none."""
    if re.search("[<>]", expression) and {first, second} & {complex, *COMPLEXES}:
        return None
    if expression == "a ** 2" and first not in (bool, np.bool_):
        expression = "a * a"
    used = [first, second] if "b" in expression else [first]
    is_weak, code = all(class_ in WEAK for class_ in used), compile(expression, "", "eval")

    def one(x, y):
        if is_weak and expression not in COMPARISONS:  # Python's own, but of 64 bits
            keeps_bools = expression[2:3] in tuple("&|^") and expression in ARITHMETIC
            x, y = (n if keeps_bools or type(n) is not np.bool_ else np.int64(n) for n in (x, y))
            return eval(code, {"a": x, "b": y})
        x, y = x.item() if first in WEAK else x, y.item() if second in WEAK else y
        if ml_dtypes.bfloat16 in used and {int, float} & {*used}:  # not weak in older ml_dtypes
            x, y = ml_dtypes.bfloat16(float(x)), ml_dtypes.bfloat16(float(y))
        return eval(code, {"a": x, "b": y})

    try:
        results = np.array(list(map(one, a, b)))
    except TypeError:
        return None
    return results, type(results[0].item()) if is_weak else results.dtype.type


def operand(name, class_):
    return f"{name}[i].item()" if class_ in WEAK else f"{name}[i]"


def fitting(first, second, expressions):
    """The pairs of edge values, but for those at which NumPy raises an error."""
    a, b = pairs_of(first, second)
    for weak, class_, other in ((a, first, second), (b, second, first)):
        if class_ is int and other in INTEGERS and {*expressions} - {"a / b", *COMPARISONS}:
            fits = (np.iinfo(other).min <= weak) & (weak <= np.iinfo(other).max)
            return a[fits], b[fits]
    return a, b


def check(launch, pairs, expressions):
    """All in one kernel, which also checks the type of each result."""
    body, arrays, outputs, checks = [], {}, {}, []
    for n, (first, second) in enumerate(pairs):
        a, b = arrays[f"a{n}"], arrays[f"b{n}"] = fitting(first, second, expressions)
        body += [f"if i < len(a{n}):"]
        body += [f"    a, b = {operand(f'a{n}', first)}, {operand(f'b{n}', second)}"]
        for expression in expressions:
            if found := by_numpy(expression, a, b, first, second):
                expected, class_ = found
                rows = outputs.setdefault(f"out_{expected.dtype.name}", [])
                what = f"{expression} of {first.__name__} and {second.__name__}"
                body += [f"    out_{expected.dtype.name}[{len(rows)}, i] = r = {expression}"]
                body += [f"    typed[{len(checks)}] = type(r) is {spelled(class_)}"]
                checks.append((what, expected, len(rows), a, b))
                rows.append(expected)
    count = max(map(len, arrays.values()))
    arrays |= {name: np.zeros((len(rows), count), rows[0].dtype) for name, rows in outputs.items()}
    lines = [f"def kernel(typed, {', '.join(arrays)}):", "i = pj.grid(1)", *body]
    typed = np.zeros(len(checks), bool)
    launch(pj.kernel(define("\n    ".join(lines))), count, typed, *arrays.values())
    for (what, expected, row, a, b), has_type in zip(checks, typed, strict=True):
        assert has_type, f"{what} is not {expected.dtype}"
        actual = arrays[f"out_{expected.dtype.name}"][row, : len(a)]
        assert_same_bits(actual, expected, what, a, b)
    return len(checks)


@pytest.mark.parametrize("classes", [[np.bool_, *INTEGERS], FLOATS, COMPLEXES, WEAK])
def test_operators_on_one_type(target, classes):
    assert check(target.forall, [(c, c) for c in classes], EVERY) >= 9 * len(classes)


def test_integers_of_different_types_promote_and_compare_exactly(target):
    pairs = [(np.int8, np.uint8), (np.uint32, np.int32), (np.int64, np.uint64)]
    pairs += [(np.uint64, np.int8), (np.bool_, np.int16), (np.uint16, np.uint64)]
    check(target.forall, pairs, [*ARITHMETIC, *COMPARISONS])


def test_python_numbers_take_the_type_of_the_other_operand(target):
    pairs = [(int, np.uint8), (np.int32, int), (np.uint64, int), (np.bool_, int), (bool, np.int8)]
    pairs += [(np.float16, float), (float, np.float32), (ml_dtypes.bfloat16, float)]
    pairs += [(np.float32, int), (np.int8, float), (np.float32, complex), (np.complex64, float)]
    check(target.forall, pairs, ["a + b", "a / b", "a // b", "a >> b", "a == b", "a < b"])
    check(target.forall, pairs[:3], ["a / b", "a == b", "a < b"])


def test_python_ints_and_floats_compare_exactly(target):
    check(target.forall, [(int, float), (float, int), (bool, float)], [*COMPARISONS, "a - b"])

    @pj.function
    def around(n, x):
        return n > 2.0**53, n == 2.0**53, x < 2**53 + 1, x == 2**53 + 1, x >= 2**64, n < 2.0**63

    for n in (2**53, 2**53 + 1, 2**63 - 1):
        assert around(n, float(n)) == around.py_func(n, float(n))


def test_every_pair_of_types_promotes_as_in_numpy():
    numbers = tuple(class_(1) for class_ in [*STRONG, *WEAK])

    @pj.function
    def products(a, others):
        results = ()
        for b in others:
            results += (a * b,)
        return results

    for a in numbers:
        # Python's complex would take a numpy.float64 on its right for a float.
        expected = tuple(
            ml_dtypes.bfloat16(1)  # older ml_dtypes does not take Python's numbers for weak
            if {type(a), type(b)} in ({ml_dtypes.bfloat16, int}, {ml_dtypes.bfloat16, float})
            else b * a
            if type(a) is complex
            else a * b
            for b in numbers
        )
        assert repr(products(a, numbers)) == repr(expected)


_FOLDED = """\
def kernel({parameters}):
    results = ()
    for a, b in {pairs}:
        results += ({expressions},)
    return results
"""


@pytest.mark.parametrize("class_", [np.int8, np.uint64, *FLOATS, np.complex64, *WEAK])
def test_literals_and_folded_arguments_give_what_run_time_values_do(class_):
    a, b = pairs_of(class_, class_)
    chosen = np.random.default_rng(0).permutation(len(a))[:10]
    values = [(a[at], b[at]) for at in chosen]
    if np.dtype(class_).kind == "i":
        values += [(a.min(), -a.dtype.type(1)), (a.min(), a[0])]
    elif class_ in [float, *FLOATS]:
        values += [tuple(a.dtype.type(n) for n in pair) for pair in [(-0.0, 0.0), (np.nan, -0.0)]]
    pairs = tuple((x.item(), y.item()) if class_ in WEAK else (x, y) for x, y in values)
    expressions = ", ".join(e for e in EVERY if by_numpy(e, a[:1], b[:1], class_, class_))

    single = pj.function(define(f"def kernel(a, b): return ({expressions},)"))
    expected = repr(sum((single(*pair) for pair in pairs), ()))
    source = _FOLDED.format(parameters="pairs", pairs="pairs", expressions=expressions)
    folded = pj.function(define(source), specialize="pairs")
    assert repr(folded(pairs)) == expected
    assert not re.search(r"= load (?!ptr)", folded.specializations[0].ir)

    literal = define(_FOLDED.format(parameters="", pairs="PAIRS", expressions=expressions))
    literal.__globals__["PAIRS"] = pairs
    assert repr(pj.function(literal)()) == expected


def test_folded_zeros_keep_their_sign_and_a_folded_nan_hits(target):
    @pj.kernel(specialize="c")
    def apply(c, x, out):
        out[0], out[1], out[2], out[3] = x[0] + c, 1 / (c * x[1]), x[2] * c, c == c

    x = np.float32([-0.0, 1, np.inf])
    for c in (0.0, -0.0, np.nan, float("nan")):
        out = np.ones(4, np.float32)
        target.forall(apply, 1, c, x, out)
        assert_same_bits(out, np.float32([x[0] + c, 1 / (c * x[1]), x[2] * c, c == c]), c)
    assert sorted(s.launches for s in apply.specializations if s.launches) == [1, 1, 2]


def test_powers(target):
    @pj.kernel
    def powers(a, b, out):
        i = pj.grid(1)
        out[0, i], out[1, i], out[2, i], out[3, i] = a[i] ** b[i], a[i] ** 0, a[i] ** 3, a[i] ** 13

    def run(a, b):
        out = np.zeros((4, len(a)), a.dtype)
        target.forall(powers, len(a), a, b, out)
        return out, np.array([[x**y, x**0, x**3, x**13] for x, y in zip(a, b, strict=True)]).T

    for class_ in (np.int8, np.uint64):
        a, b = pairs_of(class_, class_)
        assert_same_bits(*run(a[b >= 0], b[b >= 0]))
    for class_ in (np.float16, np.float32, np.float64):
        info = np.finfo(class_)
        actual, expected = run(*pairs_of(class_, class_))
        np.testing.assert_allclose(actual, expected, 8 * info.eps, 4 * info.smallest_subnormal)
    z = np.complex64([0, 1j, -1.5 + 0.5j, 2, 0.3 - 2j])
    np.testing.assert_allclose(*run(np.repeat(z[1:], 5), np.tile(z, 4)), 1e-5, 1e-6)


def test_a_negative_power_of_an_integer_is_a_float_only_where_that_is_known():
    assert pj.function(lambda n: (n**-2, 2**-1, 0**-1))(4) == (1 / 16, 0.5, np.inf)
    with pytest.raises(pj.LaunchError, match="negative power"):
        pj.function(lambda a, b: a**b)(2, -1)


@pytest.mark.parametrize(
    ("expression", "a", "problem"),
    [
        ("a + 300", np.uint8(1), "300 is out of range for uint8"),
        ("a // -1", np.uint32(1), "-1 is out of range for uint32"),
        ("a + 2**63", np.int64(1), "out of range for int64"),
        ("a + 2**64", 1, "does not fit in 64 bits"),
        ("a << 1", 1.0, "`<<` is not defined for float and int"),
        ("a & np.int64(1)", np.uint64(1), "`&` is not defined for uint64 and int64"),
        ("a - a", np.True_, "`-` is not defined for numpy.bool"),
        ("~a", np.float32(1), "unary `~` is not defined for float32"),
        ("a // 2", 1j, "`//` is not defined for complex"),
        ("a < 2", 1j, "complex numbers have no order"),
        ("float(a)", 1j, "complex cannot become float"),
        ("np.int8(128)", 0, "128 is out of range for int8"),
        ("a.view(np.int16)", np.float32(1), "cannot view float32 as int16"),
        ("pj.popcount(a)", 1.0, "expected an integer, not float"),
        ("a + None", 1, "expected a number, not None"),
    ],
)
def test_what_has_no_meaning_is_refused(expression, a, problem):
    with pytest.raises(pj.CompileError, match=problem):
        pj.function(define(f"def kernel(a): return {expression}"))(a)


@pytest.mark.parametrize("jit", ["always", "off"])
def test_float32_code_has_no_float64_instruction(jit):
    source = """\
def kernel(scale, n, x, out):
    i = pj.grid(1)
    total = 0.0
    for k in range(n):
        total += x[i] * 0.1 + scale * x[k] / n - k
    low = 0.5 if total < 1e-3 else total
    out[i] = max(low, 0.25) ** 2 + math.sqrt(total) * math.pi + math.exp(-x[i]) + abs(total) % 2
    out[0] = scale if x[0] > scale else 1
"""
    kernel, x = pj.kernel(define(source), specialize="n", jit=jit), np.ones(8, np.float32)
    narrow, wide = (kernel.compile(0.3, 4, a, a, target="sm_90").ptx for a in (x, x.astype(float)))
    assert ".f64" not in re.sub(r"\.param \.f64.*", "", narrow)
    assert "mul.rn.f64" in wide


def test_a_product_is_fused_only_on_request(target):
    def square(a):
        return a * a, a

    def add(a, b):
        return a + b

    def multiply_add(x, out):
        out[0], out[1], out[2] = x[0] * x[0] + x[1], x[2] - x[0] * x[0], pj.fma(x[0], x[0], x[1])
        out[3], out[4] = add(x[1], square(x[0])[0]), add(x[1], square(x[0])[1])

    for class_, step in ((np.float32, 2.0**-13), (np.float64, 2.0**-28)):
        x, lost = class_([1 + step, -1 - 2 * step, 1 + 2 * step]), step * step
        for fuse, expected in ((False, [0, 0, lost, 0]), (True, [lost, -lost, lost, lost])):
            out = np.ones(5, class_)
            target.forall(pj.kernel(multiply_add, fuse=fuse), 1, x, out)
            assert list(out) == [*expected, -step]

"""The types that the library's functions give, their work on integers, and their refusals."""

import cmath
import itertools
import math

import numpy as np
import pytest
from elementwise import BFLOAT16, apply_all

import proteus_py as pj

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NUMBERS = (True, 3, 2.5, 2 + 1j, np.True_, np.int8(3), np.uint16(3), np.int32(3), np.uint64(3))
NUMBERS += (np.float16(2.5), np.float32(2.5), np.float64(2.5), np.complex64(2 + 1j))


def allowed(function, operands):
    found = []
    for given in operands:
        try:
            found.append((given, function(*given)))
        except TypeError:
            continue
    return found


def test_results_have_the_types_that_numpy_gives():
    reals = [n for n in NUMBERS if not np.iscomplexobj(n)]
    cases = [
        (function, given, type(np.asarray(result)[()]))
        for functions, operands in (
            ((np.exp, np.floor, np.abs, np.sign, np.conj, np.isnan), [(n,) for n in NUMBERS]),
            ((np.maximum, np.hypot, np.fmod), list(itertools.product(reals[::2], reals[1::2]))),
            ((np.ldexp, np.float_power, np.gcd), [(n, 2) for n in reals]),
        )
        for function in functions
        for given, result in allowed(function, operands)
    ]

    @pj.function
    def mistyped():
        for number, (function, given, class_) in enumerate(cases):
            if type(function(*given)) is not class_:
                return number
        return -1

    assert (number := mistyped()) == -1, cases[number]


def test_math_gives_python_numbers_unless_the_code_is_float32():
    @pj.function
    def results(x):
        return math.sqrt(x), cmath.sqrt(x), math.floor(x), math.isnan(x), np.sqrt(x)

    for x, expected in (
        (4.0, [float, complex, int, bool, np.float64]),
        (np.int8(4), [float, complex, int, bool, np.float16]),
        (np.float64(4), [float, complex, int, bool, np.float64]),
        (np.float32(4), [np.float32, np.complex64, int, bool, np.float32]),
        (BFLOAT16(4), [np.float32, np.complex64, int, bool, BFLOAT16]),
    ):
        assert results(x) == (2, 2, 4, False, 2)
        assert list(map(type, results(x))) == expected


def test_functions_take_an_integer_whose_type_depends_on_the_path():
    @pj.function
    def either(byte, is_byte):
        n = byte if is_byte else -300
        return np.negative(n), math.floor(n), math.fabs(n), math.gcd(n, 12), np.minimum(n, 5)

    for is_byte in (True, False):
        assert either(np.uint8(9), is_byte) == either.py_func(np.uint8(9), is_byte)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_numpy_functions_of_integers(target, dtype):
    info = np.iinfo(dtype)
    edges = [n for n in (info.min, -12, -1, 0, 1, 2, 7, 18, 64, info.max) if n >= info.min]
    x, y = np.array(list(itertools.product(edges, repeat=2)), dtype).T.copy()
    names = (
        "add subtract multiply floor_divide remainder fmod minimum maximum fmin fmax gcd lcm less "
        "left_shift right_shift bitwise_and bitwise_or bitwise_xor logical_xor"
    )
    functions = [getattr(np, name) for name in names.split()]
    functions += [
        lambda a, b: np.sign(a) + np.absolute(b),
        lambda a, b: np.invert(a) + np.square(b) + np.negative(b),
        lambda a, b: np.reciprocal(a | 1),
        lambda a, b: np.power(a, b & 7),
        lambda a, b: np.divmod(a, b)[0] - np.divmod(a, b)[1],
        lambda a, b: np.clip(a, b, 20),
        lambda a, b: np.where(a < b, a, 3),
        lambda a, b: np.isfinite(a) & ~np.isnan(b),
    ]
    for function, found in zip(functions, apply_all(target, functions, dtype, x, y), strict=True):
        np.testing.assert_array_equal(found, function(x, y), function.__name__)


def test_clip_takes_bounds_beyond_an_integer_type():
    clip = pj.function(lambda x, low, high: (np.clip(x, low, high), np.clip(x, -1, 300)))
    assert clip(np.uint8(200), -5, 1000) == (200, 200)
    assert clip(np.uint8(200), -5, 100) == (100, 200)


def test_math_functions_of_integers_are_exact(target):
    n, k = np.array(list(itertools.product([0, 1, 5, 20, 21, 62, 66, 67], repeat=2))).T
    functions = [
        math.comb,
        lambda a, b: math.perm(a, b % 7),
        lambda a, b: math.factorial(a % 21),
        lambda a, b: math.comb(a, a // 2),
        lambda a, b: math.gcd(-a, b) + math.gcd(a, b, 6) + math.gcd(),
        lambda a, b: math.lcm(a, -b) + math.lcm(a, b, 6) + math.lcm(),
    ]
    rows = apply_all(target, functions, np.uint64, n.copy(), k.copy())
    for function, found in zip(functions, rows, strict=True):
        assert found.tolist() == [function(int(a), int(b)) for a, b in zip(n, k, strict=True)]


@pytest.mark.parametrize(
    "function",
    [lambda n: math.factorial(n), lambda n: math.comb(4 * n, 34), lambda n: math.lcm(n, 2**62)],
)
def test_math_functions_of_integers_fail_beyond_64_bits(function):
    with pytest.raises(pj.LaunchError, match="does not fit in 64 bits"):
        pj.function(function)(21)


def test_isqrt_is_exact_beside_large_squares(target):
    roots = [1, 2, 94906266, 2**31, 3037000499, 2**32 - 2, 2**32 - 1]
    squares = [root * root + step for root in roots for step in (-1, 0, 1)] + [2**64 - 1]
    (found,) = apply_all(target, [math.isqrt], np.int64, np.array(squares, np.uint64))
    assert found.tolist() == list(map(math.isqrt, squares))


def test_a_negative_factorial_fails_the_call():
    with pytest.raises(pj.LaunchError, match="not negative"):
        pj.function(lambda n: math.factorial(n))(-1)


def test_distances_between_rows():
    p, q = np.array([1.0, 2, 3]), np.array([4.0, 6, 15])
    assert pj.function(lambda p, q: math.dist(p, q))(p, q) == 13


def test_limits_of_types_are_constants():
    @pj.function
    def limits(x, counts):
        return (
            np.finfo(x.dtype).eps,
            np.finfo(x[0]).max,
            np.finfo(float).tiny,
            np.iinfo(counts.dtype).min,
            np.iinfo(np.uint32).max,
            np.result_type(x, counts, 1.0).type(0.1),
            np.dtype(np.int16).itemsize,
            np.issubdtype(x.dtype, np.floating),
        )

    arguments = np.ones(1, np.float32), np.ones(1, np.int16)
    assert repr(limits(*arguments)) == repr(limits.py_func(*arguments))


def test_math_of_literals_can_size_an_array():
    @pj.function
    def length():
        return len(pj.local_array(math.ceil(100 / 32) + int(math.log2(8)), pj.f32))

    assert length() == 7


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: math.sin(x + 1j), "use a function of cmath"),
        (lambda x: math.isclose(x, 1j), "cmath.isclose"),
        (lambda x: math.sin(x, x), "too many"),
        (lambda x: math.ldexp(x, x), "must be an integer"),
        (lambda x: math.gcd(x, 2), "must be an integer"),
        (lambda x: math.dist((x,), (x, x)), "differ in length"),
        (lambda x: math.fsum((x, x)), "cannot call `fsum`"),
        (lambda x: np.floor(x + 1j), "numpy.floor is not defined for complex"),
        (lambda x: np.gcd(x, 2), "numpy.gcd is not defined for float and int"),
        (lambda x: np.add(np.int8(x), 300), "out of range for int8"),
        (lambda x: np.sin(x, out=None), "unexpected keyword"),
        (lambda x: np.sin((x, x)), "expected a number"),
        (lambda x: np.finfo(np.int32), "numpy.iinfo"),
        (lambda x: np.iinfo(x), "numpy.finfo"),
    ],
)
def test_misuse_is_refused_at_the_users_line(function, message):
    with pytest.raises(pj.CompileError, match=message) as caught:
        pj.function(function)(1.5)
    assert f"line {function.__code__.co_firstlineno}" in str(caught.value)


@pytest.mark.skipif(not hasattr(math, "sumprod"), reason="needs Python 3.12")
def test_sumprod_takes_tuples_and_rows():
    dot = pj.function(lambda p, q: math.sumprod(p, q))
    assert dot((1, 2.5), (4, 2)) == 9
    assert dot(np.float32([1, 2, 3]), np.float32([4, 5, 6])) == 32


@pytest.mark.parametrize("number", [True, 3, 1.5, 1 + 2j, np.uint8(3), np.complex64(1 + 2j)])
def test_the_method_conjugate_leaves_a_python_number_weak(number):
    assert repr(pj.function(lambda z: z.conjugate())(number)) == repr(number.conjugate())

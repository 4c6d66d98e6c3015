"""Calls, functions as values, and the built-in functions."""

import functools
import math
import operator

import numpy as np
import pytest
from plain_python import agree, failure, like_python

import proteus_py as pj

X = np.array([3.0, -1.5, 4.0, -1.5, 9.0, 2.5])


def affine(x, /, scale=2, *, shift=0.5):
    return x * scale + shift


def weigh(first, *others):
    for number, other in enumerate(others, 2):
        first += number * other
    return first


@like_python()
def test_arguments_bind_by_position_keyword_and_default(n):
    return affine(n), affine(n, 3), affine(n, shift=n, scale=-1), weigh(n), weigh(*(n, 1), 2.5)


def test_a_launch_takes_keywords_and_defaults(target):
    @pj.kernel
    def fill(out, value=3, *, step=1):
        out[pj.grid(1)] = value + step * pj.grid(1)

    out = np.zeros(4, int)
    target.launch(fill, 1, 4, out)
    assert list(out) == [3, 4, 5, 6]
    target.launch(fill, 1, 4, step=-2, out=out)
    assert list(out) == [3, 1, -1, -3]


@pj.function
def cube(x):
    return x * x * x


def twice(f, x):
    return f(f(x))


def test_functions_of_every_kind_pass_to_a_kernel(target):
    offset = 3
    functions = (cube, affine, lambda x: x + offset, abs, math.floor, np.negative)

    def apply(n, functions):
        total = 0
        for f in functions:
            total = 2 * total + twice(f, n)
        return total

    agree(target, apply, functions)


def test_the_values_that_a_passed_closure_holds_are_not_compiled_in(target):
    @pj.kernel
    def apply(f, x):
        x[pj.grid(1)] = f(x[pj.grid(1)])

    def scaler(factor):
        return lambda v: v * factor

    x = np.ones(4)
    for factor in (2.0, 3.0, 5.0):
        target.launch(apply, 1, 4, scaler(factor), x)
    assert list(x) == [30] * 4
    assert [s.launches for s in apply.specializations if s.launches] == [3]


TRIPLE = functools.partial(affine, scale=3)
BOUND = functools.partial(operator.sub, 10)


@functools.wraps(cube)
def cube_plus_one(x):
    return cube(x) + 1


@like_python()
def test_partials_and_wrappers_keep_their_meaning(n):
    return TRIPLE(n), TRIPLE(n, scale=4), BOUND(n), cube_plus_one(n)


@like_python(X)
def test_inner_functions_read_variables_as_they_are_at_the_call(n, x):
    k = 1

    def at(i, start=k):
        return x[(start + i + k) % 6]

    before = at(n)
    k = n
    total = 0.0
    for k in range(n):
        total += twice(lambda v: v + k + at(0), 1)  # noqa: B023
    return before, at(1), total


def compose(f, g):
    return lambda x: f(g(x))


@like_python()
def test_an_inner_function_that_comes_back_from_a_call_sees_later_assignments(n):
    k = 1
    same = (lambda f: f)(lambda x: x + k)
    both = compose(same, lambda x, own=k: x * k + own)
    k = n
    return same(10), both(3)


def adder(k):
    k *= 2

    def add(x):
        return x + k

    k += 1
    return add


@like_python()
def test_a_returned_closure_keeps_its_own_variables(n):
    f, g = adder(n), adder(5)
    h = adder(1) if n % 2 else g
    return f(1), g(n), h(0), (lambda a: lambda b: lambda c: a * b + c + n)(2)(3)(4)


def total_of(items):
    return items[0] + total_of(items[1:]) if items else 0


@like_python()
def test_a_function_may_call_itself_on_a_shorter_tuple(n):
    return total_of((n, 2.5, n * n))


def test_lambdas_on_one_line_are_told_apart(target):
    f, g, h = lambda n: n - 1, lambda n: 1 - n, lambda n: (lambda k: k * n)(n + 1)
    agree(target, lambda n: (f(n), g(n), h(n)))


@like_python(X)
def test_min_and_max_take_numbers_sequences_and_keys(n, x):
    return (
        min(n, 3),
        max(n, 2.5, -n),
        min((n, 4, 2)),
        max(x[: n % 6 + 1]),
        min(x, key=lambda v: abs(v - n)),
        max(n, -3, key=abs),
        *min((n % 2, n), (1, 4)),
    )


@like_python(math.nan)
def test_a_nan_wins_min_and_max_only_from_the_front(n, nan):
    return min(nan, n), min(n, nan), max(nan, n), max(n, nan)


@like_python(X)
def test_built_ins_reduce_sequences(n, x):
    part = x[: n % 7]
    return sum(part), sum((n, 1), 2), any(part), all(x[:0]), math.prod(part), len(part), n in x


@like_python()
def test_abs_round_divmod_and_pow(n):
    return abs(n), abs(n / 4), round(n / 2), round(n), *divmod(n, -3), pow(n, 2), -(n > 0).real


@like_python(2**52 + 1)
def test_round_to_digits_rounds_the_exact_value_as_python_does(n, large):
    near_tie = (2 * n + 1) / 200 + 2
    return (
        round(near_tie, 2),
        round(n * 0.05, 1),
        round(n * 25.0, -1),
        round(np.float64(near_tie), 2),
        round(np.float32(near_tie), 2),
        round(5 * n, -1),
        round(large * 1000 + 50 * n, -2) % 10000,
        round(n / 7, 400),
    )


def test_min_of_nothing_fails(target):
    def least(x):
        x[0] = min(x[:0])

    assert "at least one item" in failure(target, least, np.ones(2))


def describe(v):
    if isinstance(v, tuple):
        return len(v)
    return v.ndim if isinstance(v, np.ndarray) else -1 if isinstance(v, (int, np.integer)) else -2


@like_python(X)
def test_isinstance_chooses_code_by_type(n, x):
    return describe((n, n, n)), describe(x), describe(n), describe(x[0]), type(x[0])(n) / 2


def test_annotations_convert_python_numbers_and_refuse_other_types():
    @pj.function
    def third(x: pj.f32) -> pj.f32:
        return x / 3

    assert pj.function(lambda v: third(v))(1.0) == np.float32(1) / 3
    with pytest.raises(pj.CompileError, match="annotated as float32, but is float64"):
        pj.function(lambda v: third(v))(np.float64(1))


def test_an_array_annotation_can_be_optional():
    @pj.function
    def first(x: pj.Array[pj.f64, 1] | None, y: None | pj.Array[pj.f64] = None):  # noqa: RUF036
        return -1.0 if x is None else x[0]

    assert (first(None), first(np.ones(1))) == (-1, 1)

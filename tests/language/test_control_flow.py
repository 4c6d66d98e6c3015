"""Branches and loops mean what they mean in Python."""

import numpy as np
import pytest
from plain_python import failure, like_python, refusal, writes_like_python

import proteus_py as pj

X = np.arange(7.0) ** 2
GREATEST = 2**63 - 1


@like_python()
def test_the_first_true_branch_runs(n):
    if n < 0:
        kind = 1
    elif n % 2:
        kind = 2
    elif n > 8:
        return 7
    else:
        kind = 4
    return kind if n else -kind


@like_python()
def test_ranges_count_in_both_directions(n):
    a = b = c = d = 0
    for i in range(n):
        a = a * 3 + i
    for i in range(9, n, -2):
        b = b * 3 + i
    for i in range(n, 10 - n, n or 5):
        c = c * 3 + i
    for i in reversed(range(-2, n, 3)):
        d = d * 3 + i
    return a, b, c, d


@like_python(GREATEST)
def test_a_range_stops_at_the_ends_of_the_integers(n, greatest):
    count = 0
    for i in range(greatest - 20, greatest, abs(n) + 1):
        count += 1
    for i in range(-greatest + 20, -greatest - 1, -abs(n) - 1):
        count += 100
    return count


@like_python()
def test_a_range_is_a_value(n):
    numbers = range(-3, n + 6, 2)
    return len(numbers), numbers[1], numbers[-1], n in numbers, sum(numbers[n:0:-2]), max(numbers)


@like_python()
def test_break_and_continue_concern_the_innermost_loop(n):
    total = 0
    for i in range(n):
        if i == 2:
            continue
        j = 0
        while True:
            j += 1
            if j > i:
                break
            if j % 3 == 0:
                continue
            total += i * j
        if total > 200:
            break
    return total


@like_python()
def test_else_runs_unless_the_loop_breaks(n):
    for d in range(2, n):
        if n % d == 0:
            factor = d
            break
    else:
        factor = -1
    k = n
    while k > 0:
        k -= 3
        if k == 4:
            break
    else:
        k = 100
    for item in (3, 5.5, 7):
        if item == n:
            break
    else:
        item = 0
    return factor, k, item


@like_python()
def test_a_jump_in_else_belongs_to_the_outer_loop(n):
    count = 0
    for i in range(6):
        for j in range(i):
            if j == n:
                break
        else:
            if i == 4:
                break
            continue
        count += i
    return count


@like_python()
def test_a_loop_variable_keeps_its_last_value(n):
    i = -7
    for i in range(n):
        pass
    for j in range(3):
        pass
    return i, j


@like_python()
def test_assigning_to_the_variable_or_the_bound_does_not_steer_a_loop(n):
    total = 0
    for i in range(n):
        total += i
        i += 5
        n -= 1
        total += i
    for i in range(3):
        for i in range(i + 2):  # noqa: B020
            total += i
        total *= i
    return total, n


@like_python(X)
def test_a_name_can_take_another_type(n, x):
    v = n
    v = x
    v = (v[n % 7], n)
    for v in v:  # noqa: B020
        n = n + v
    return n


@like_python()
def test_variables_of_a_loop_change_at_once(n):
    a, b, c = 0, 1, 2
    for _ in range(n):
        a, b, c = b, c, a + b
    return a, b, c


@like_python(X)
def test_a_type_spreads_through_the_rounds_of_nested_loops(n, x):
    a = b = c = 0
    for i in range(n % 4):
        inner = 0
        for j in range(3):
            inner += c
            c = b
        b = a
        a += x[i + 1] / 4 + inner
    return a, b, c


@like_python()
def test_return_leaves_every_loop(n):
    for i in range(5):
        while True:
            for j in range(i):
                if i * j >= n:
                    return i, j
            break
    return -1, -1


@like_python()
def test_and_and_or_give_an_operand(n):
    return n and 5, n or 5, n % 2 and n % 3 and 2.5, n % 2 or n % 3 or -1, not n, (n and 0) or 3


@like_python()
def test_comparisons_chain(n):
    return 0 < n < 5, 3 > n >= -1 != n, 0 <= n == n % 4, (0 < n) < 1, 1 < 2 < n, 2 < 1 < n


def noted(log, value):
    log[0] += 1
    log[log[0]] = value
    return value


@writes_like_python(np.zeros(32, int), 0, 1)
def test_operands_run_once_in_order_and_only_if_needed(log, zero, one):
    noted(log, zero) and noted(log, 2)
    noted(log, one) or noted(log, 3)
    noted(log, one) and noted(log, 4)
    if noted(log, one) < noted(log, 5) < noted(log, 4 * one) < noted(log, 6):
        noted(log, 7)
    noted(log, 8) if noted(log, zero) else noted(log, 9)
    log[noted(log, 30)] = noted(log, 10) - noted(log, 11)
    log[noted(log, 31)] += noted(log, 12)


@like_python()
def test_assignment_expressions_bind(n):
    count = 0
    while (n := n - 2) > 0 and (last := n * n) != 25:
        count += last
    return count, n, (k := n + 1) * k


@like_python(None, 3)
def test_code_that_cannot_run_is_not_compiled(n, absent, present):
    if absent is not None:
        n += absent[0]
    if present is None:
        return [n]
    return n + (present if absent is None else absent.missing)


@like_python()
def test_match_takes_the_first_case_that_fits(n):
    match n % 5, n > 6:
        case 0, _:
            return 1
        case (1 | 2) as k, big if big:
            return 10 * k
        case _, _, _:
            return 2
        case k, _ if k == 3:
            return 3
    match n:
        case None:
            return 4
        case -1 | 4:
            return 5
        case other:
            return other


@like_python(X)
def test_enumerate_zip_and_reversed_combine(n, x):
    total = 0.0
    for i, (a, b, c) in enumerate(zip(x, reversed(x[1:]), range(n), strict=False), start=n):
        total = 2 * total + i * a - b * c
    for i, (weight, a) in enumerate(zip((1, 2.5, 4), x[2:5], strict=True)):
        total += i * weight * a
    for dx, dy in [(0, 1), (n, 2)]:
        total += dx * dy
    return total


def test_a_strict_zip_fails_on_unequal_lengths(target):
    def add(x, y):
        for a, b in zip(x, y, strict=True):
            x[0] += a * b

    assert "differ in length" in failure(target, add, np.ones(3), np.ones(4))


def test_a_step_of_zero_fails(target):
    def count(x, step):
        for i in range(0, 3, step):
            x[i] = 1

    assert "step must not be zero" in failure(target, count, np.ones(3), 0)


def on_one_branch(x):
    if x[0]:
        v = 1
    x[0] = v


def in_a_loop_that_may_not_run(x):
    for v in range(len(x)):
        pass
    x[0] = v


def in_the_round_before(x):
    for i in range(3):
        if i:
            x[i] = v  # noqa: F823
        v = i  # noqa: F841


def after_del(x):
    v = 1
    del v
    x[0] = v  # noqa: F821


v = 5  # which none of these may fall back on


@pytest.mark.parametrize(
    "kernel", [on_one_branch, in_a_loop_that_may_not_run, in_the_round_before, after_del]
)
def test_a_name_that_may_be_unassigned_is_refused(kernel):
    assert "`v` may have no value here" in refusal(kernel, np.ones(3))


def test_a_thread_that_returns_early_writes_nothing(target):
    @pj.kernel
    def evens(out):
        i = pj.grid(1)
        if i >= len(out) or i % 2:
            return
        out[i] = i

    out = np.full(101, -1)
    target.launch(evens, 4, 32, out)
    np.testing.assert_array_equal(out, np.where(np.arange(101) % 2, -1, np.arange(101)))

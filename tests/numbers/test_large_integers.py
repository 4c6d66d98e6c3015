"""Python ints that come of uint64s or of long literals, and ranges at the ends of 64 bits."""

import contextlib
import itertools
import math
import operator

import numpy as np
import pytest
from edge_values import interpreting

import proteus_py as pj

EDGE, TOP = 2**63, 2**64 - 1
TABLE = tuple(n * 0x9E3779B97F4A7C15 & TOP for n in range(12))


def same(function, cases):
    compiled, cases = pj.function(function), list(cases)
    for way in (contextlib.nullcontext, interpreting):
        with way():
            for arguments in cases:
                assert repr(compiled(*arguments)) == repr(function(*arguments)), arguments


def walk(start, stop, step):
    numbers = range(start, stop, step)
    count, first, last, back_count, back_first, back_last = 0, 0, 0, 0, 0, 0
    for number in numbers:
        count, first, last = count + 1, first if count else number, number
    for at, number in enumerate(reversed(numbers)):
        back_count, back_first, back_last = at + 1, back_first if at else number, number
    ends = (numbers[0], numbers[-1]) if numbers else (0, 0)
    holds = last in numbers, int(stop) in numbers, first ^ 1 in numbers, 0.5 in numbers
    return count, first, last, back_count, back_first, back_last, len(numbers), ends, holds


def short(bounds, steps):
    cases = itertools.product(bounds, bounds, steps)
    return [case for case in cases if not range(*map(int, case))[9:]]


def test_ranges_of_uint64_have_pythons_items():
    bounds = [*map(np.uint64, (0, 3, EDGE - 3, EDGE - 1, EDGE, EDGE + 2, TOP - 2, TOP))]
    same(walk, short(bounds, [1, -1, 2, -3, 2**62, EDGE - 1, -EDGE]))
    same(walk, short(bounds, [*map(np.uint64, (1, EDGE, TOP))]))
    same(walk, [(np.uint64(TOP), -1, -(2**62)), (np.uint64(2), -3, -1)])
    same(lambda stop: walk(EDGE - 2, stop, 1), [(np.uint64(EDGE + 2),), (np.uint64(4),)])
    same(lambda stop: walk(1, stop, 1), [(np.uint64(4),)])
    same(lambda: walk(EDGE + 5, EDGE - 2, -2), [()])


def test_ranges_at_the_ends_of_int64_have_pythons_items():
    bounds = [-EDGE, 2 - EDGE, -1, 0, EDGE - 3, EDGE - 1]
    same(walk, short(bounds, [1, -1, 2, -2, 3 << 61, EDGE - 1, -EDGE]))
    same(lambda start, stop: walk(start, stop, 1), [c[:2] for c in short(bounds, [1])])


def test_a_range_that_no_type_holds_fails():
    with pytest.raises(pj.LaunchError, match="both below 0 and beyond"):
        pj.function(walk)(-5, np.uint64(TOP), 2**62)


def test_a_kernel_walks_a_range_across_the_edge(target):
    @pj.kernel
    def items(ends, out):
        for at, number in enumerate(range(ends[0], ends[1])):
            out[0, at] = number
        for at, number in enumerate(reversed(range(ends[0], ends[1]))):
            out[1, at] = number - 1

    out = np.zeros((2, 4), np.uint64)
    target.forall(items, 1, np.uint64([EDGE - 2, EDGE + 2]), out)
    assert out.tolist() == [[*range(EDGE - 2, EDGE + 2)], [*range(EDGE, EDGE - 4, -1)]]


def test_slices_take_large_bounds_and_keep_pythons_fields():
    def sliced(x, n):
        part, other = range(10)[::3], range(n)[:3][::-1]
        return len(x[:n]), len(x[n:]), len(x[::n]), part.stop, other.start, other.stop

    same(sliced, [(np.ones(5), np.uint64(2))])
    same(lambda x, n: (len(x[:n]), len(x[n:]), len(x[::n])), [(np.ones(5), np.uint64(TOP))])
    same(lambda n: range(n, TOP)[1::2][1], [(np.uint64(TOP - 9),)])
    with pytest.raises(pj.LaunchError, match="out of range for int"):
        pj.function(lambda n: range(0, n, 2**62)[:].stop)(EDGE - 1)


def test_enumerate_counts_on_across_the_edge():
    def counted(x, start):
        last = other = 0
        for number, _ in enumerate(x, start):
            last = number
        for number, _ in enumerate((1, 2), start):
            other = number
        return last, other

    same(counted, [(np.ones(3), np.uint64(n)) for n in (4, EDGE - 1, EDGE + 7)])


def test_an_int_keeps_the_value_of_a_uint64():
    def used(x):
        n = int(x)
        made = x.item(), operator.index(x), round(x), math.isqrt(n), math.gcd(x, 0)
        results = n % 1000, n // 7, n >> 60, n - EDGE, n ^ 1, n & -2, n > 0, n == TOP, float(n)
        return made, results, n < 2.0**64, n == 2.0**63, np.float32(2) * n, type(n) is int

    same(used, [(np.uint64(n),) for n in (5, EDGE - 1, EDGE, EDGE + 1, TOP)])


def test_an_int_is_rounded_exactly_or_not_at_all():
    same(lambda x: round(int(x), -1), [(np.uint64(n),) for n in (25, EDGE - 1, EDGE + 4)])
    for digits in (-1, -19):
        with pytest.raises(pj.LaunchError, match="out of range for int"):
            pj.function(lambda n, digits: round(n, digits))(EDGE - 1, digits)


def test_a_hash_in_python_ints_gives_pythons_value():
    def mixed(n, at):
        state = 0xCBF29CE484222325
        for _ in range(3):
            state = (state ^ n) * 0x100000001B3 & TOP
            state = (state ^ state >> 33) + TABLE[at] & TOP
        return state, state % 1009, np.uint64(state)

    same(mixed, itertools.product([0, 1, -7, 2**62], [0, 1, 2, 11]))


def test_random_integers_reach_beyond_int64():
    def draw(low, high):
        return pj.random.integers((1, 2, 3), low, high)

    same(draw, [(np.uint64(low), np.uint64(TOP)) for low in (0, EDGE - 1, TOP - 2)])
    same(draw, [(-EDGE, EDGE - 1)])

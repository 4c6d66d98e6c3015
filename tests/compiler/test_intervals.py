"""Every interval of 3-bit integers, and a sample of 5-bit ones, against brute force."""

import itertools
import math
import operator
import random

import pytest

from proteus_py.compiler.analysis import intervals

ORDERS = ("lt", "le", "gt", "ge")
PREDICATES = ["eq", "ne", *(sign + order for sign in "su" for order in ORDERS)]
SIGNED = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "ashr": operator.rshift,
    "smin": min,
    "smax": max,
    "sdiv": lambda a, b: int(a / b),
    "srem": lambda a, b: int(math.fmod(a, b)),
}
UNSIGNED = {
    "lshr": operator.rshift,
    "umin": min,
    "umax": max,
    "udiv": operator.floordiv,
    "urem": operator.mod,
    "usub.sat": lambda a, b: max(a - b, 0),
}


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def members(interval):
    return range(interval[0], interval[1] + 1)


def every_interval(bits):
    values = range(-(2 ** (bits - 1)), 2 ** (bits - 1))
    return list(itertools.combinations_with_replacement(values, 2))


def cases():
    yield from itertools.product([3], every_interval(3), every_interval(3))
    pick, wider = random.Random(0).choice, every_interval(5)
    yield from ((5, pick(wider), pick(wider)) for _ in range(200))


def result(opcode, a, b, bits, may_wrap):
    """None where LLVM leaves it undefined."""
    if opcode in ("shl", "ashr", "lshr") and not 0 <= b < bits:
        return None
    if opcode[1:] in ("div", "rem") and b == 0:
        return None
    if opcode in UNSIGNED:
        return signed(UNSIGNED[opcode](a % 2**bits, b % 2**bits), bits)
    exact = SIGNED[opcode](a, b)
    is_defined = signed(exact, bits) == exact or (may_wrap and opcode != "sdiv")
    return signed(exact, bits) if is_defined else None


@pytest.mark.parametrize("may_wrap", [True, False])
@pytest.mark.parametrize("opcode", [*SIGNED, *UNSIGNED])
def test_an_operation_stays_in_its_interval(opcode, may_wrap):
    informative = 0
    for bits, a, b in cases():
        found = intervals.binary(opcode, a, b, bits, may_wrap)
        results = {result(opcode, x, y, bits, may_wrap) for x in members(a) for y in members(b)}
        assert results - {None} <= set(members(found)), (bits, a, b)
        assert intervals.within(found, intervals.whole(bits))
        informative += found != intervals.whole(bits)
    assert informative > 50


@pytest.mark.parametrize("predicate", PREDICATES)
def test_a_comparison_keeps_every_value_that_can_satisfy_it(predicate):
    holds, tightened = getattr(operator, predicate[-2:]), 0
    for bits, a, b in cases():
        read = (lambda x, bits=bits: x % 2**bits) if predicate[0] == "u" else int
        possible = [x for x in members(a) if any(holds(read(x), read(y)) for y in members(b))]
        found = intervals.satisfying(a, predicate, b)
        if predicate[0] == "u":
            assert set(possible) <= set(members(found) if found else ()), (bits, a, b)
        else:
            assert found == ((possible[0], possible[-1]) if possible else None), (bits, a, b)
        tightened += found != a
    assert tightened > 20


@pytest.mark.parametrize(
    ("opcode", "bits", "convert"),
    [("sext", 6, int), ("zext", 6, lambda x: x % 16), ("trunc", 2, lambda x: signed(x, 2))],
)
def test_a_cast_stays_in_its_interval(opcode, bits, convert):
    for a in every_interval(4):
        found = intervals.cast(opcode, a, 4, bits)
        assert set(map(convert, members(a))) <= set(members(found)), a
        if all(convert(x) == x for x in members(a)):
            assert found == a

"""Tuples, named tuples, dataclasses, records and enums."""

import collections
import dataclasses
import enum
import functools
import math
import re
import sys
from typing import NamedTuple

import numpy as np
from plain_python import agree, failure, like_python, same_writes, writes_like_python

import proteus_py as pj

X = np.arange(12.0).reshape(4, 3)


@like_python()
def test_tuples_unpack_at_any_depth(n):
    a, (b, c), [d] = n, (n + 1, 2.5), (n * n,)
    first, *middle, last = a, b, c, d
    a, b = b, a
    p = q, r = middle[0], len(middle)
    return a, b, first, last, q, r, p[1]


@like_python()
def test_tuples_index_slice_join_and_repeat(n):
    t = (n, 2, 3.5) + (4,) * 2 + 2 * (n,)
    return t[-1], t[n % 7], t[n % 7 - 7], *t[1:5:2], *t[::-1][:2], len(t), len(tuple(t[9:]))


@like_python()
def test_tuples_compare_item_by_item(n):
    t = (n % 3, n % 2)
    return t == (1, 0), t != (0, 0), t < (1, 1), t >= (1,), n in (1, 5), n not in [2, 3], not t[:0]


def order(a, b):
    return (a, b) if a < b else (b, a)


@like_python()
def test_a_function_returns_several_values(n):
    low, high = order(n, 4.5)
    return low, high, *order(*divmod(n, 3))


@like_python((1, (2.5, X)), ())
def test_tuples_pass_as_arguments(n, nested, empty):
    a, (b, x) = nested
    return a + b * x[n % 4, 1] + len(empty)


@like_python((X[0], X[2], X[3]))
def test_a_tuple_of_arrays_takes_any_index(n, rows):
    total = rows[n % 3][1]
    for row in rows:
        total += row[2]
    return total


SQUARES = tuple(k * k for k in range(40))
THIRDS = [k / 3 for k in range(40)]
PRIMES = {2, 3, 5, 7, 11}


@like_python()
def test_captured_sequences_serve_as_tables(n):
    return SQUARES[n], THIRDS[2 * n], len(THIRDS), n in PRIMES


def test_a_long_table_is_loaded_from_and_keeps_float32_code_single():
    @pj.kernel
    def scale(x):
        x[pj.grid(1)] *= THIRDS[pj.grid(1)]

    ptx = scale.compile(np.ones(40, np.float32), target="sm_90").ptx
    assert ".f64" not in ptx
    assert len(re.findall("selp|setp", ptx)) < 5


class Vec(NamedTuple):
    x: float
    y: float = 2.0

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vec(factor * self.x, factor * self.y)

    def __neg__(self):
        return -1 * self

    def dot(self, other):
        return self.x * other.x + self.y * other.y

    @property
    def square(self):
        return self.dot(self)


Pair = collections.namedtuple("Pair", "count data")


@like_python(Vec(1.5, -2.0), Pair(3, X))
def test_named_tuples_have_fields_methods_and_operators(n, v, pair):
    w = Vec(x=n)
    for _ in range(n):
        w += 0.5 * -v
    x, y = w._replace(y=w.y + pair.data[pair.count, 0])
    return x, y, w[1], w.square, v.dot(w), w == (0, 2), isinstance(w, Vec)


@dataclasses.dataclass(frozen=True)
class Spring:
    stiffness: float
    rest: Vec = Vec(0.0, 1.0)  # noqa: RUF009
    LIMIT = 40

    def __call__(self, x):
        return min(self.stiffness * (x - self.rest.y), self.LIMIT)

    @classmethod
    def soft(cls):
        return cls(0.25)

    @staticmethod
    def twice(x):
        return 2 * x


STIFF = Spring(9.0)


@like_python(Spring(2.0, Vec(1.0, 3.0)))
def test_frozen_dataclasses_pass_are_captured_and_are_made(n, spring):
    own = dataclasses.replace(spring, stiffness=n) if n % 2 else STIFF
    return spring(n), own(3), Spring.soft()(n), own.twice(n), own == STIFF


def test_a_folded_dataclass_leaves_no_parameter(target):
    @pj.kernel(specialize=["spring"])
    def pull(spring, x):
        x[pj.grid(1)] = spring(x[pj.grid(1)])

    for spring in (STIFF, Spring(2.0)):
        x = np.arange(8.0)
        target.forall(pull, 8, spring, x)
        assert list(x) == [spring(k) for k in range(8)]
    ran = [s for s in pull.specializations if s.launches]
    assert [s.constants for s in ran] == [{"spring": STIFF}, {"spring": Spring(2.0)}]
    assert not any("stiffness" in s.ir for s in ran)


FIELDS = [("id", "u1"), ("mass", "f8"), ("at", "f4", 3), ("tag", [("a", "i2"), ("on", "?")])]


def particles(align):
    array = np.zeros(6, np.dtype(FIELDS, align=align))
    array["id"], array["mass"] = range(6), np.arange(6) / 2
    array["at"] = np.arange(18).reshape(6, 3)
    return array


def step(p):
    for particle in p:
        particle["mass"] += particle["id"]
        particle["at"][1] = particle["at"][2] * 2
        particle["tag"]["on"] = particle["id"] % 2
    p["tag"]["a"][1:3] = 7
    p[0] = p[5]
    p[1] = (9, 1.5, (1, 2, 3), (4, True))
    p[2]["at"] = p[3]["at"]
    alias = p[4]
    p[4]["id"] = 77
    number, mass, _, _ = alias
    p[3]["mass"] = number + mass + len(alias) + alias[0]


def test_records_are_views_of_a_structured_array(target):
    same_writes(target, step, particles(align=True))


def test_packed_records_work_though_their_fields_are_misaligned(target):
    same_writes(target, step, particles(align=False))


@writes_like_python(particles(align=True).view(np.recarray))
def test_fields_are_attributes_too(p):
    p[1].mass = p[2].mass + p.id[3]
    p[4].mass *= 3


POINT = np.array([(3, 0.5)], [("k", "i4"), ("w", "f4")])[0]


def test_one_record_passes_by_value(target):
    agree(target, lambda n, point: point["k"] * n + point[1] + POINT["w"], POINT)


class Color(enum.Enum):
    RED = 1
    GREEN = 5
    BLUE = -2

    def is_warm(self):
        return self is Color.RED


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 2


class Scheme(enum.Enum):
    EULER = 1.0
    MIDPOINT = 0.5


class Side(enum.Flag):
    LEFT = 1
    RIGHT = 2
    TOP = 4


@like_python(Color.GREEN, Scheme.MIDPOINT)
def test_enums_compare_and_change_at_run_time(n, given, scheme):
    color = Color.RED if n < 0 else given if n < 5 else Color(-2 + 3 * (n % 2))
    chosen = scheme if n % 2 else Scheme.EULER
    count = 0
    for member in Color:
        count += member.value * (member != color)
    match color:
        case Color.BLUE:
            count += len(Color)
    return color.value, color is given, color == 1, color.is_warm(), chosen.value, count


@like_python(Level.HIGH, X)
def test_int_enums_are_integers(n, level, x):
    return level * n, x[level, Level.LOW], n > Level.HIGH, level == 2, bool(level)


Wall = enum.StrEnum("Wall", {"OPEN": "open", "SHUT": "shut"})
Door = enum.StrEnum("Door", {"SHUT": "shut", "AJAR": "ajar"})


class Share(float, enum.Enum):
    HALF = 0.5
    ALL = 1.0


@like_python()
def test_members_that_are_strs_or_floats_equal_their_values(n):
    wall, door = Wall.OPEN if n % 2 else Wall.SHUT, Door.SHUT if n % 3 else Door.AJAR
    share, color = Share.HALF if n < 2 else Share.ALL, Color.RED if n % 5 else Color.BLUE
    return (
        *(wall == "open", "shut" != wall, wall in ("ajar", "shut"), wall == Wall.SHUT),
        *(wall == Door.SHUT, wall == door, wall is door, wall == n, wall != color),
        *(share == 0.5, share == n / 2, n / 2 == Share.HALF, share != n, share == color),
    )


@like_python(Side.LEFT | Side.TOP)
def test_flags_combine(n, sides):
    own = Side(n % 8) ^ Side.RIGHT
    return (own & sides).value, bool(own & (Side.LEFT | Side.RIGHT)), (own | sides) == sides


def test_a_value_that_no_member_has_fails(target):
    def convert(x):
        x[0] = Color(x[0]).value

    assert "3 is not a valid Color" in failure(target, convert, np.array([3]))


class Span(NamedTuple):
    """Each of these methods disagrees with that of a tuple, or with its plain twin."""

    low: int
    high: int

    def __len__(self):
        return max(self.high - self.low, 0)

    def __contains__(self, n):
        return self.low <= n < self.high

    def __eq__(self, other):
        return self.low == other[0]

    def __add__(self, n):
        return Span(self.low + n, self.high + n)

    def __iadd__(self, n):
        return Span(self.low, self.high + n)


@functools.total_ordering
@dataclasses.dataclass(frozen=True, eq=False)
class Size:
    value: int

    def __eq__(self, other):
        return abs(self.value) == abs(other.value if isinstance(other, Size) else other)

    def __lt__(self, other):
        return abs(self.value) < abs(other.value if isinstance(other, Size) else other)


class Hour(enum.IntEnum):
    NOON = 0
    ONE = 1

    def __add__(self, n):
        return (self.value + n) % 12

    def __lt__(self, n):
        return self.value > n

    def __bool__(self):
        return self.value == 0


def special_methods(n):
    span = grown = Span(2, n)
    grown += 3
    size, hour = Size(n), Hour(n % 2)
    return (
        *(bool(span), 3 in span, n in span, grown.low, grown.high, (span + 3).low),
        *(span == (2, 0), (2, 0) == span, span != (2, 0), span > Span(2, 5)),
        *(2 > size, 3 == size, 3 != size, size >= Size(2), max(size, Size(-3)).value),
        *(hour + 11, hour < n, n > hour, bool(hour), hour is Hour.ONE),
    )


def test_special_methods_are_those_that_python_would_call(target):
    agree(target, special_methods)


def test_the_interpreter_calls_the_same_special_methods():
    pj.configure(interpret=True)
    for n in (-3, 2, 7):
        assert pj.function(special_methods)(n) == special_methods(n)


@like_python()
def test_only_a_python_bool_is_true_or_false_itself(n):
    kind = 0
    match n > 2 if n else False:
        case True:
            kind = 1
        case False:
            kind = 2
    return kind, (n > 2) is True, (n > 2) is not False, (np.int64(n) > 2) is True, n is True


@like_python()
def test_numbers_can_be_asked_what_they_are(n):
    half = n / 2 if n else math.inf
    is_tiny = n * 1e-16 < sys.float_info.epsilon
    return half.is_integer(), np.float32(half).is_integer(), isinstance(n, int | float), is_tiny

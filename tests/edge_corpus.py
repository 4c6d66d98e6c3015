"""One table of operations, spelled in C and in Python, with what each must give for edge values.

Every route runs the same function. It takes a count `n`, a switch, two folded numbers of each type,
and a table of `n` columns for each type. The first two rows of a table are operands that arrive at
run time, and the function fills in the others: one for each operation and each way to mix the two
kinds of operand.
"""

import functools
import random
from typing import NamedTuple

import numpy as np
from edge_values import assert_same_bits, edges

TYPES = {
    "i32": np.int32,
    "u32": np.uint32,
    "i64": np.int64,
    "u64": np.uint64,
    "f32": np.float32,
    "f64": np.float64,
}


class Operation(NamedTuple):
    """T is the type of `a` and `b`, U the unsigned one of its size, and W its width. The result is
    converted to T. The oracle takes W too, and integers as Python's, which never wrap."""

    c: str
    python: str
    oracle: object


def wrapped(number, bits, is_signed=False):
    half = is_signed << bits - 1
    return (number + half) % (1 << bits) - half


def float_bits(number):
    """Of the nearest float32. Rounding to odd first keeps a double from rounding twice."""
    spare = max(abs(number).bit_length() - 40, 0)
    odd = (abs(number) >> spare | (abs(number) % (1 << spare) > 0)) << spare
    return int(np.float32(odd if number >= 0 else -odd).view(np.uint32))


_BY_MINUS_ONE = "(T)-1 < 0 && b == (T)-1"
_ROUNDS_UP = "(a % b != 0 && (a < 0) != (b < 0))"
ON_INTEGERS = [
    Operation("(U)a + (U)b", "a + b", lambda a, b, w: a + b),
    Operation("(U)a - (U)b", "a - b", lambda a, b, w: a - b),
    Operation("(U)a * (U)b", "a * b", lambda a, b, w: a * b),
    Operation("~a ^ (a & b)", "~a ^ (a & b)", lambda a, b, w: ~a ^ (a & b)),
    Operation("a < 0 ? -(U)a : a", "abs(a)", lambda a, b, w: abs(a)),
    Operation("a < b", "a < b", lambda a, b, w: a < b),
    Operation(
        f"!b ? 0 : {_BY_MINUS_ONE} ? -(U)a : a / b - {_ROUNDS_UP}",
        "a // b",
        lambda a, b, w: b and a // b,
    ),
    Operation(
        f"!b || ({_BY_MINUS_ONE}) ? 0 : a % b + ({_ROUNDS_UP} ? b : 0)",
        "a % b",
        lambda a, b, w: b and a % b,
    ),
    Operation("(U)b < W ? (U)a << b : 0", "a << b", lambda a, b, w: a << b if 0 <= b < w else 0),
    Operation(
        "(U)b < W ? a >> b : -(a < 0)", "a >> b", lambda a, b, w: a >> (b if 0 <= b < w else w)
    ),
    Operation(
        "(U)b < 32 ? (u32)a >> b : 0",
        "pj.u32(a) >> U(b)",
        lambda a, b, w: wrapped(a, 32) >> b if 0 <= b < 32 else 0,
    ),
    Operation(
        "(u64)((u32)a + (u32)b) >> 1",
        "pj.u64(pj.u32(a) + pj.u32(b)) >> 1",
        lambda a, b, w: wrapped(a + b, 32) >> 1,
    ),
    Operation(
        "(i64)(i32)a * (u32)b >> 7",
        "pj.i64(pj.i32(a)) * pj.i64(pj.u32(b)) >> 7",
        lambda a, b, w: wrapped(a, 32, True) * wrapped(b, 32) >> 7,
    ),
    Operation(
        "(i64)(a < 0 ? 0 : a > 46341 ? 46341 : a) * (short)b * 2 / 3",
        "pj.i64(int(min(max(a, 0), 46341)) * pj.i64(pj.i16(b)) * 2 / 3)",
        lambda a, b, w: int(min(max(a, 0), 46341) * wrapped(b, 16, True) * 2 / 3),
    ),
    Operation("bits_of((f32)a)", "pj.f32(a).view(pj.u32)", lambda a, b, w: float_bits(a)),
]
ON_FLOATS = [
    Operation("a + b", "a + b", lambda a, b, w: a + b),
    Operation("a - b", "a - b", lambda a, b, w: a - b),
    Operation("a * b", "a * b", lambda a, b, w: a * b),
    Operation("a / b", "a / b", lambda a, b, w: a / b),
    Operation("-a", "-a", lambda a, b, w: -a),
    Operation("a != b", "a != b", lambda a, b, w: a != b),
    Operation("a < b ? a : b", "a if a < b else b", lambda a, b, w: a if a < b else b),
    Operation("a > b ? a : b", "a if a > b else b", lambda a, b, w: a if a > b else b),
    Operation("copysign((f64)a, -1.)", "np.copysign(a, -1)", lambda a, b, w: -abs(a)),
    Operation("sqrt((f64)a)", "np.sqrt(a)", lambda a, b, w: np.sqrt(a)),
    Operation("floor((f64)a)", "np.floor(a)", lambda a, b, w: np.floor(a)),
    Operation("rint((f64)b)", "np.rint(b)", lambda a, b, w: np.rint(b)),
    Operation("(f32)a", "pj.f32(a)", lambda a, b, w: np.float32(a)),
    Operation(
        "a != a ? 0 : a <= -0x1p31 ? -2147483647 - 1 : a >= 0x1p31 ? 2147483647 : (i32)a",
        "pj.i32(a)",
        lambda a, b, w: 0 if a != a else int(min(max(float(a), -(2**31)), 2**31 - 1)),
    ),
]

# `p` and `q` are folded, and `x` and `y` are not. The last form runs alone, when the switch is off.
FORMS = (("p", "q"), ("x", "q"), ("p", "y"), ("x", "y"))


def operations_on(name):
    return ON_FLOATS if name[0] == "f" else ON_INTEGERS


@functools.cache
def values_of(name):
    more = {"i64": [32, 2**31, 2**32, -(2**32)], "u64": [32, 2**31, 2**32, 2**32 + 3]}
    return np.array([*edges(TYPES[name]), *more.get(name, [])], TYPES[name])


def _rows(form):
    for name in TYPES:
        count = len(operations_on(name))
        yield name, enumerate(operations_on(name), 2 + form * count)


FOLDED = ["n", "mixes", *(f"{letter}_{name}" for name in TYPES for letter in "pq")]

_C_HEADER = """
#if !defined(__CUDACC__)
#include <math.h>
#define __device__
#endif
typedef int i32;
typedef unsigned u32;
typedef long i64;
typedef unsigned long u64;
typedef float f32;
typedef double f64;
static __device__ u32 bits_of(f32 x) { union { f32 from; u32 to; } both = {x}; return both.to; }
"""


def c_source(is_cuda):
    parameters = ["int n", "int mixes", *(f"{each[2:]} {each}" for each in FOLDED[2:])]
    parameters += [f"{name} *t_{name}" for name in TYPES]
    numbers = ", ".join(str(n + 1) for n in range(len(FOLDED)))
    lines = [_C_HEADER, f'__attribute__((annotate("jit", {numbers})))']
    lines += [f"{'__global__ ' * is_cuda}void edges({', '.join(parameters)}) {{"]
    lines += ["int i = blockIdx.x * blockDim.x + threadIdx.x;" if is_cuda else "int i = 0;"]
    lines += ["if (i < n) {" if is_cuda else "for (; i < n; i++) {"]
    for form, (a, b) in enumerate(FORMS):
        for name, rows in _rows(form):
            lines += [
                f"if ({'!' * (form == 3)}mixes) {{",
                f"typedef {name} T; typedef u{name[1:]} U; enum {{ W = {name[1:]} }};",
                f"T *t = t_{name}, p = p_{name}, q = q_{name}, x = t[i], y = t[n + i];",
                f"T a = {a}, b = {b};",
                *(f"t[{row} * n + i] = (T)({each.c});" for row, each in rows),
                "}",
            ]
    return "\n".join([*lines, "}}", ""])


def python_source():
    parameters = ["n: pj.i32", "mixes: pj.i32", *(f"{each}: pj.{each[2:]}" for each in FOLDED[2:])]
    parameters += [f"t_{name}: pj.Array[pj.{name}, 2]" for name in TYPES]
    lines = ["import numpy as np", "import proteus_py as pj", f"@pj.kernel(specialize={FOLDED})"]
    lines += [f"def edges({', '.join(parameters)}):", "  i = pj.grid(1)"]
    for form, pair in enumerate(FORMS):
        for name, rows in _rows(form):
            spelled = {"p": f"p_{name}", "q": f"q_{name}", "x": f"t_{name}[0, i]"}
            a, b = (spelled.get(letter, f"t_{name}[1, i]") for letter in pair)
            lines += [f"  if i < n and {'not ' * (form == 3)}mixes:", f"    a, b = {a}, {b}"]
            for row, each in rows:
                formula = each.python.replace("U(", f"pj.u{name[1:]}(")
                lines += [f"    t_{name}[{row}, i] = pj.{name}({formula})"]
    return "\n".join([*lines, ""])


@functools.cache
def _expected(name, number, a, b):
    """The operands are bytes, which tell the two zeros apart."""
    type_, bits, oracle = TYPES[name], int(name[1:]), operations_on(name)[number].oracle
    a, b = np.frombuffer(a + b, type_)
    if name[0] == "f":
        with np.errstate(all="ignore"):
            return type_(oracle(a, b, bits))
    return type_(wrapped(oracle(int(a), int(b), bits), bits, name[0] == "i"))


class Case:
    """The arguments of one call. `pick` gives four lists for a type: its p, q, x and y."""

    def __init__(self, n, mixes, pick):
        self.n, self.mixes, self.scalars, self.tables = n, mixes, [*np.int32([n, mixes])], []
        for name, type_ in TYPES.items():
            p, q, x, y = pick(values_of(name))
            table = np.zeros((2 + len(FORMS) * len(operations_on(name)), n), type_)
            table[:2] = np.resize(x, n), np.resize(y, n)
            self.scalars += [p, q]
            self.tables.append(table)

    def check(self, tables):
        for place, (name, table) in enumerate(zip(TYPES, tables, strict=True)):
            p, q = (np.full(self.n, each) for each in self.scalars[2 + 2 * place :][:2])
            operands = dict(zip("pqxy", (p, q, *self.tables[place][:2]), strict=True))
            results = table[2:].reshape(len(FORMS), -1, self.n)
            for form in range(3) if self.mixes else [3]:
                a, b = (operands[letter] for letter in FORMS[form])
                pairs = [(x.tobytes(), y.tobytes()) for x, y in zip(a, b, strict=True)]
                for number, each in enumerate(operations_on(name)):
                    expected = np.array([_expected(name, number, *pair) for pair in pairs])
                    what = f"{name} {each.python}, of {FORMS[form]}"
                    assert_same_bits(results[form, number], expected, what, a, b)


MOST_VALUES = max(len(values_of(name)) for name in TYPES)


def cases(route, rounds, columns=None):
    """The first has every pair of values at run time, and each other folds one pair. Routes fold
    different pairs, and MOST_VALUES rounds fold every value. `columns` keeps only a sample."""
    chosen = random.Random(route)

    def shuffled(values):
        return values[chosen.sample(range(len(values)), len(values))]

    def all_pairs(values):
        pairs = np.transpose([np.repeat(values, len(values)), np.tile(values, len(values))])
        return values[0], values[0], *shuffled(pairs).T

    found, orders = [Case(columns or MOST_VALUES**2, False, all_pairs)], {}

    def one_pair(values):
        first, second = orders.setdefault(values.dtype, (shuffled(values), shuffled(values)))
        at = len(found) % len(values)
        return first[at], second[at], shuffled(values), shuffled(values)

    for _ in range(rounds):
        found.append(Case(columns or MOST_VALUES, True, one_pair))
    return found

"""What cannot be compiled is refused, at the user's line and with a remedy."""

import dataclasses
import linecache
import math
import re
import textwrap

import numpy as np
import pytest
from plain_python import refusal

import proteus_py as pj

PRELUDE = """\
import collections, dataclasses, enum, math, random
import numpy as np
import proteus_py as pj
Point = collections.namedtuple("Point", "x y")
Color = enum.Enum("Color", "RED GREEN")
Wide = enum.IntFlag("Wide", {"A": 1, "B": 2, "TOP": 1 << 63})
TABLE, NAMES = np.arange(3), {"a": 1}
class Plain: pass
class Shifted(Point):
    def __new__(cls, x, y): return super().__new__(cls, x + 1, y)
@dataclasses.dataclass(frozen=True)
class Checked:
    x: int
    def __post_init__(self): pass
class Swapped(Point):
    def __iter__(self): return iter((self.y, self.x))
    def __reversed__(self): return iter((self.x, self.y))
SWAPPED = Swapped(1, 2)
def two(a, b): return a
def forever(n): return forever(n - 1) if n else 0
def numbers(): yield 1
def loose(**options): pass
@pj.kernel
def other(x): pass
def kernel(x, m, i):
"""

# A statement, the part of it that the caret marks, and words of the message.
REFUSED = [
    ("y = [1, 2]", "[1, 2]", "pj.local_array"),
    ("y = [v for v in x]", "[v for v in x]", "comprehension"),
    ("y = sum(v for v in x)", "(v for v in x)", "Write a loop"),
    ("y = {1: 2}", "{1: 2}", "dict"),
    ("y = {1, 2}", "{1, 2}", "Use a tuple"),
    ("try: pass\nexcept ValueError: pass", "try: pass", "`try`"),
    ("try: pass\nexcept* ValueError: pass", "try: pass", "`try`"),
    ("with x: pass", "with x: pass", "`with`"),
    ("import math", "import math", "top of the module"),
    ("global TABLE", "global TABLE", "`global`"),
    ("class C: pass", "class C: pass", "`class`"),
    ("async def f(): pass", "async def f(): pass", "`async`"),
    ("del x[0]", "del x[0]", "only variables"),
    ("match i:\n    case int(): pass", "match i:", "pattern `int()`"),
    ("match range(i):\n    case (a, b): pass", "match range(i):", "items of a range"),
    ("return 1", "return 1", "cannot return a value"),
    ("raise", "raise", "new exception"),
    ("y = missing", "missing", "not defined"),
    ("y = math.sqr(i)", "math.sqr", "`sqrt`"),
    ("y = (Wide.A if i else Wide.B) + 1", "(Wide.A if i else Wide.B) + 1", "numpy.uint64"),
    ("y = Wide.B | (Wide.A if i else Wide.B)", "Wide.B | (Wide.A if i else Wide.B)", "64-bit"),
    ("y = Wide.A in (Wide.A if i else Wide.B)", "Wide.A in (Wide.A if i else Wide.B)", "64-bit"),
    ("y = x + 1", "x + 1", "whole arrays"),
    ("y = m @ m", "m @ m", "whole arrays"),
    ("m[0] += 1", "m[0]", "whole arrays"),
    ("y = -x", "-x", "Index it"),
    ("y = x < 1", "x < 1", "compare"),
    ("if x: pass", "x", "truth value"),
    ("y = x[0.5]", "x[0.5]", "must be an integer"),
    ("y = x[i > 0]", "x[i > 0]", "mask"),
    ("y = x[x]", "x[x]", "fancy indexing"),
    ("y = x[0, 0]", "x[0, 0]", "too many indices"),
    ("y = x[::0]", "x[::0]", "zero"),
    ("y = x[0.5:]", "x[0.5:]", "must be an integer"),
    ("y = x['a']", "x['a']", "no field"),
    ("y = i[0]", "i[0]", "cannot index int"),
    ("y = x.sum()", "x.sum", "Write a loop"),
    ("y = x.numel()", "x.numel", "Write .size"),
    ("y = x.size(0)", "x.size(0)", ".shape[axis]"),
    ("y = x.device", "x.device", "language reference"),
    ("y = x[0].clamp(0, 1)", "x[0].clamp", "np.clip"),
    ("y = x.flat", "x.flat", "ravel()"),
    ("y = np.zeros(3)", "np.zeros(3)", "pj.local_array"),
    ("y = np.dot(x, x)", "np.dot(x, x)", "Write a loop"),
    ("y = sorted(x)", "sorted(x)", "cannot call `sorted`"),
    ("y = random.random()", "random.random()", "cannot call `random`"),
    ("y = zip(x, x)", "zip(x, x)", "for ... in"),
    ("y = len(i)", "len(i)", "no len()"),
    ("y = len(x, x)", "len(x, x)", "too many"),
    ("y = i()", "i()", "cannot call int"),
    ("y = math()", "math()", "cannot call module"),
    ("x[0] = x", "x[0]", "cannot assign a 1-d array"),
    ("x[0] = 1j", "x[0]", ".real"),
    ("x[0] = None", "x[0]", "expected a number"),
    ("x.shape = 3", "x.shape", "cannot assign to an attribute"),
    ("TABLE[0] = 1", "TABLE[0]", "captured"),
    ("y = NAMES[i]", "NAMES[i]", "known while compiling"),
    ("y = NAMES['b']", "NAMES['b']", "KeyError"),
    ("(1, 2)[0] = 1", "(1, 2)[0]", "cannot assign to an item"),
    ("y = (1, 2)[2]", "(1, 2)[2]", "outside a tuple of 2"),
    ("y = (1, 2)[i:]", "(1, 2)[i:]", "known while compiling"),
    ("y = (1, 2)[::0]", "(1, 2)[::0]", "not a valid slice"),
    ("y = (1, x)[i]", "(1, x)[i]", "one type"),
    ("y = (1,) * i", "(1,) * i", "literal int"),
    ("y = (1,) * 10**12", "(1,) * 10**12", "too long"),
    ("a, b = 1, 2, 3", "a, b = 1, 2, 3", "3 values into 2"),
    ("a, b = i", "a, b = i", "cannot unpack int"),
    ("for v in i: pass", "i", "cannot loop over int"),
    ("for v in range(1.5): pass", "range(1.5)", "must be an integer"),
    ("for v in zip(*m): pass", "*m", "`*` here"),
    ("y = x if i else m", "x if i else m", "2-d array"),
    ("y = two(1)", "two(1)", "needs an argument for `b`"),
    ("y = two(1, 2, 3)", "two(1, 2, 3)", "(a, b)"),
    ("y = two(1, 2, a=3)", "two(1, 2, a=3)", "second argument `a`"),
    ("y = two(**NAMES)", "two(**NAMES)", "`**`"),
    ("loose()", "loose()", "`**` parameter"),
    ("y = forever(i)", "forever(i)", "calls itself"),
    ("y = forever(3)", "forever(3)", "calls itself"),
    ("f = lambda: f(); f()", "f()", "calls itself"),
    ("numbers()", "numbers()", "generator"),
    ("other(x)", "other(x)", "@pj.function"),
    ("other[1, 1](x)", "other[1, 1](x)", "only Python can launch"),
    ("other.forall(1)(x)", "other.forall(1)", "only Python can launch"),
    ("pj.synchronize()", "pj.synchronize()", "only Python can call pj.synchronize"),
    ("y = pow(i, 2, 5)", "pow(i, 2, 5)", "no modulus"),
    ("y = np.random.rand()", "np.random.rand()", "Use pj.random"),
    ("for v in reversed(SWAPPED): pass", "reversed(SWAPPED)", "cannot reverse"),
    ("a, b = SWAPPED", "a, b = SWAPPED", "`__iter__`"),
    ("y = Point(1, 2).min", "Point(1, 2).min", "fields are x, y"),
    ("y = Plain()", "Plain()", "frozen dataclass"),
    ("y = Checked(1)", "Checked(1)", "code of its own"),
    ("y = Shifted(1, 2)", "Shifted(1, 2)", "code of its own"),
    ("y = Point(1)", "Point(1)", "(x, y)"),
    ("y = Point(1, 2).z", "Point(1, 2).z", "fields are x, y"),
    ("y = Point(1, 2)._replace(z=1)", "Point(1, 2)._replace(z=1)", "(x, y)"),
    ("y = Color(9)", "Color(9)", "no such value"),
    ("y = Color.RED + 1", "Color.RED + 1", "expected a number"),
    ("print(x)", "print(x)", "cannot print"),
    ("print('%d' % i)", "'%d' % i", "f-string"),
    ("print('{}'.format(i))", "'{}'.format(i)", "f-string"),
    ("print(f'{x[0]:d}')", "f'{x[0]:d}'", "format code 'd'"),
    ("y = pj.grid(4)", "pj.grid(4)", "1, 2 or 3"),
    ("y = pj.thread_idx.w", "pj.thread_idx.w", "cannot read `w`"),
    ("y = pj.local_array(3, 'number')", "pj.local_array(3, 'number')", "not a dtype"),
    ("y = pj.shared_array(3)", "pj.shared_array(3)", "dtype"),
    ("pj.thread_fence('warp')", "pj.thread_fence('warp')", "'block'"),
    ("y = 'é' + str(i)", "str(i)", "f-string"),
]


def load(text, name):
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    exec(compile(text, name, "exec"), namespace := {"__name__": "user"})
    return namespace["kernel"]


@pytest.mark.parametrize(("statement", "marked", "words"), REFUSED, ids=[r[0] for r in REFUSED])
def test_a_refusal_has_the_line_a_caret_and_a_remedy(statement, marked, words):
    kernel = load(PRELUDE + textwrap.indent(statement, "    ") + "\n", "<user>")
    message = refusal(kernel, np.zeros(3), np.zeros((3, 3)), 1)
    reason, place, line, caret, *_, remedy = message.splitlines()
    assert reason.startswith("cannot compile kernel: ")
    assert place == f'  File "<user>", line {len(PRELUDE.splitlines()) + 1}, in kernel'
    assert line.strip() == statement.splitlines()[0]
    assert line[caret.index("^") : len(caret)] == marked
    assert re.fullmatch(r"[A-Z].*\.", remedy)
    assert words in f"{reason}\n{remedy}"


def test_a_refusal_shows_the_chain_of_the_user_s_calls():
    def inner(v):
        return math.sqrt(v.size, 2)

    def outer(x):
        return max(x, x, key=inner)

    def kernel(x):
        x[0] = outer(x)[0]

    first = inner.__code__.co_firstlineno
    assert re.findall(r'File "(.*)", line (\d+), in (\w+)', refusal(kernel, np.zeros(1))) == [
        (__file__, str(first + 7), "kernel"),
        (__file__, str(first + 4), "outer"),
        (__file__, str(first + 1), "inner"),
    ]


def test_a_function_that_may_return_nothing_is_refused():
    def find(x):
        for i in range(len(x)):
            if x[i]:
                return i

    def kernel(x):
        x[0] = find(x)

    assert "is int on one path and None on another" in refusal(kernel, np.zeros(1))


def test_an_error_in_the_user_s_own_objects_is_shown_at_the_line():
    @dataclasses.dataclass
    class Moody:
        def __bool__(self):
            raise OSError("not today")

    moody = Moody()

    @pj.kernel
    def kernel(x):
        x[0] = 1 if moody else 2

    with pytest.raises(pj.CompileError, match=r"(?s)not today.*1 if moody"):
        kernel[1, 1](np.zeros(1))


def test_deep_nesting_is_refused_at_its_line():
    kernel = load("def kernel(x):\n    x[0] = " + "-" * 600 + "x[1]\n", "<deep>")
    assert 'too deeply\n  File "<deep>", line 2' in refusal(kernel, np.zeros(2))


def test_what_is_left_of_numba_is_named():
    numba = pytest.importorskip("numba")
    helper, float32 = numba.njit(lambda v: v), numba.float32

    def calls(x):
        x[0] = helper(1)

    def casts(x):
        x[0] = float32(1)

    def declares(x):
        pj.local_array(1, numba.float32)

    for kernel in (calls, casts, declares):
        assert "belongs to Numba" in refusal(kernel, np.zeros(1))


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_a_function_of_tensors_leads_to_that_of_numpy(library):
    tensors = pytest.importorskip(library)

    def kernel(x):
        x[0] = tensors.exp(x[0])

    assert "np.exp" in refusal(kernel, np.zeros(1))


def test_a_function_called_from_python_has_no_threads():
    with pytest.raises(pj.CompileError, match="has no threads"):
        pj.function(lambda: pj.grid(1))()

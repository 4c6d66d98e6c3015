"""Generated kernels are long. The front end's work grows in step with them."""

import linecache
import sys

import numpy as np
import pytest

import proteus_py as pj
from proteus_py.core.job import Parameter
from proteus_py.frontend import entry
from proteus_py.frontend.model import types
from proteus_py.frontend.source.routine import Routine


def new_variables_and_branches(n):
    yield "v0 = k"
    for i in range(1, n):
        yield from (f"v{i} = v{i - 1} + {i}", f"if v{i} % 3 == 0: v{i} += 1")
    yield f"return v{n - 1}"


def the_same_within_a_loop(n):
    yield "for _ in range(2):"
    yield from ("    " + line.replace("return", "k =") for line in new_variables_and_branches(n))
    yield "return k"


def loops(n):
    for i in range(n):
        yield from (f"s{i} = 0", f"for i{i} in range(3): s{i} += k / 2", f"k = int(s{i}) % 100")
    yield "return k"


def a_chain_of_elif(n):
    yield "if k < 0: r = 0"
    yield from (f"elif k == {i}: r = {i * i}" for i in range(n))
    yield from ("else: r = -1", "return r")


def a_sum(n):
    yield "return " + " + ".join(f"k * {i}" for i in range(n))


def a_table(n):
    yield from (f"k += TABLE[{i}] + TABLE[k % {n}]" for i in range(n))
    yield "return k"


def nested_loops(n):
    depth = n // 25
    for d in range(depth):
        yield from ("    " * d + f"s{d} = 0", "    " * d + "for _ in range(1):")
    yield "    " * depth + f"s{depth} = k / 2"
    yield from ("    " * d + f"s{d - 1} += s{d}" for d in range(depth, 0, -1))
    yield "return s0"


SHAPES = [
    new_variables_and_branches,
    the_same_within_a_loop,
    loops,
    a_chain_of_elif,
    a_sum,
    a_table,
]


def generate(shape, n):
    name = f"<{shape.__name__} {n}>"
    lines = ["def f(k):\n", *(f"    {line}\n" for line in shape(n))]
    linecache.cache[name] = (0, None, lines, name)
    exec(compile("".join(lines), name, "exec"), namespace := {"TABLE": list(range(n))})
    return namespace["f"]


def steps(function):
    """The calls that lowering makes, of Python's functions and of built-in ones."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        entry.lower(Routine(function), {"k": types.INT}, [Parameter("k", "i64", 0)], 8, False)
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("shape", SHAPES)
def test_work_grows_linearly(shape):
    assert steps(generate(shape, 400)) < 4.4 * steps(generate(shape, 100))


def test_work_does_not_double_with_each_nested_loop():
    assert steps(generate(nested_loops, 300)) < 8 * steps(generate(nested_loops, 150))


@pytest.mark.parametrize("shape", [*SHAPES, nested_loops])
def test_long_functions_give_python_s_results(shape):
    function = generate(shape, 150)
    compiled = pj.function(function)
    np.testing.assert_array_equal([compiled(k) for k in (0, 77)], [function(k) for k in (0, 77)])


def test_variables_are_forgotten_only_once_nothing_can_read_them():
    def shape(n):
        yield from (f"crowd{i} = k" for i in range(n))
        yield from ("seen = k + 1", "read = lambda: seen", "carried = total = 0")
        yield from ("for i in range(3):", "    total += carried", "    carried = i + k")
        yield from ("for i in (0, 1):", "    if i: total += before", "    before = k")
        yield "return total + read() + " + " + ".join(f"crowd{i}" for i in range(n))

    function = generate(shape, 100)
    assert pj.function(function)(5) == function(5)

"""print, assert, raise, and the checks of debug=True."""

import enum
import inspect
import re
from typing import NamedTuple

import numpy as np
import pytest
from plain_python import failure, once

import proteus_py as pj


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    (number,) = (first + n for n, line in enumerate(lines) if text in line)
    return number


class Point(NamedTuple):
    x: int
    y: float


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


def test_print_writes_what_python_does(target, capsys):
    def talk(x, n, mode):
        print()
        print("n =", n, n / 3, n > 1, None, x[0], x[1] > 0, np.uint64(-n % 7) - 1, 2j * n)
        print((n, x[1]), Point(n, 0.5), mode, x.shape, x.dtype, range(n), sep=" | ", end=".\n")
        for i in range(n):
            print(f"{i:03d} {x[i]:.2f} {x[i]!r} {{}} {n = } {'50%':>{6}}", end=None)
        print("naïve %d %s", np.float16(x[0]), x[0, ...], np.int8(-n))

    arguments = np.float32([0.1, -2e20]), 2, Mode.EXACT
    talk(*arguments)
    expected = capsys.readouterr().out
    target.launch(once(talk), 1, 1, arguments)
    assert capsys.readouterr().out == expected


def test_each_thread_prints_whole_lines_in_its_own_order(target, capsys):
    @pj.kernel
    def count(x):
        for k in range(3):
            print(pj.grid(1), k)

    target.launch(count, 8, 32, np.zeros(1))
    lines = [tuple(map(int, line.split())) for line in capsys.readouterr().out.splitlines()]
    assert sorted(lines, key=lambda line: line[0]) == list(np.ndindex(256, 3))


def check(x):
    print("before")
    assert x[0] > 0
    assert x[1] > 0, f"x[1] is {x[1]}"
    if x[2] < 0:
        raise OverflowError("far too low")
    x[0] = 7


@pytest.mark.parametrize(
    ("x", "text", "source"),
    [
        ([0, 1, 1], "assertion `x[0] > 0` failed", "assert x[0]"),
        ([1, -3, 1], "assertion `x[1] > 0` failed: x[1] is -3", "assert x[1]"),
        ([1, 1, -1], "OverflowError: far too low", "raise"),
    ],
)
def test_a_failure_ends_the_thread_and_names_its_line(target, capsys, x, text, source):
    x = np.array(x)
    message = failure(target, check, x)
    assert message.startswith(f"run: {text}\n")
    assert f'File "{__file__}", line {line_of(check, source)}, in check' in message
    assert x[0] != 7
    assert capsys.readouterr().out == "before\n"


def test_an_assertion_holds_without_debug_too():
    @pj.kernel
    def positive(x):
        assert x[pj.grid(1)] > 0, "not positive"

    x = np.ones(5000)
    positive.forall(len(x))(x)
    x[4321] = 0
    with pytest.raises(pj.LaunchError, match="not positive"):
        positive.forall(len(x))(x)
    assert "__assertfail" in positive.compile(x, target="sm_90").ptx


def test_debug_reports_kernel_line_index_and_shape_and_stops_the_write(target):
    def put(m, i, j):
        m[i, j] = 1

    @pj.kernel(debug=True)
    def scatter(m, i, j):
        put(m, i, j)

    base = np.zeros((5, 6))
    for i, j, index, axis in ((3, 0, 3, 0), (0, -5, -5, 1), (1, 2**62, 2**62, 1)):
        with pytest.raises(pj.LaunchError) as caught:
            target.launch(scatter, 2, 32, base[1:4, 1:5], i, j)
        assert str(caught.value).splitlines() == [
            f"scatter: index {index} is out of bounds for axis {axis} of shape (3, 4)",
            f'  File "{__file__}", line {line_of(put, "m[i, j] =")}, in put',
            "    m[i, j] = 1",
            "    ^^^^^^^",
        ]
    assert not base.any()
    target.launch(scatter, 2, 32, base[1:4, 1:5], -3, 3)
    assert base[1, 4] == base.sum() == 1


def in_a_view(x, i):
    x[0] = x[2:5][i]


def in_shared_memory(x, i):
    pj.shared_array(3, pj.f32)[i] = 1
    pj.sync_threads()


def in_a_local_array(x, i):
    pj.local_array(3, pj.f32)[i] += 1


def in_an_atomic(x, i):
    pj.atomic.add(x[:3], i, 1)


def in_a_tuple(x, i):
    x[0] = (1, 2, 3)[i]


def in_a_range(x, i):
    x[0] = range(i)[i]


def in_a_callback(x, i):
    x[0] = min(1, 2, key=lambda k: x[:3][k + i - 1])


@pytest.mark.parametrize(
    "function",
    [
        in_a_view,
        in_shared_memory,
        in_a_local_array,
        in_an_atomic,
        in_a_tuple,
        in_a_range,
        in_a_callback,
    ],
)
def test_debug_checks_every_kind_of_index(target, function):
    assert "index 3 is out of bounds" in failure(target, function, np.zeros(9), 3)


def test_a_failure_within_an_operator_has_the_line_of_that_use(target):
    def fill(x, a, b):
        x[::a] = 1
        x[::b] = 2

    assert f"line {line_of(fill, '::b')}," in failure(target, fill, np.zeros(4), 1, 0)


def test_a_failure_frees_the_threads_that_wait_at_a_barrier(target):
    @pj.kernel(debug=True)
    def stage(x):
        tile = pj.shared_array(63, pj.f64)
        tile[pj.thread_idx.x] = x[0]
        pj.sync_threads()

    with pytest.raises(pj.LaunchError, match=r"index 63 .* shape \(63,\)"):
        target.launch(stage, 3, 64, np.zeros(1))


def halve(x, i):
    return x[i] / 2


def halve_all(x, step):
    i = pj.grid(1)
    quotient = halve(x, i) // step
    x[i] = quotient


def lines_in(ptx):
    files = dict(re.findall(r'\.file\s+(\d+)\s+"([^"]+)"', ptx))
    return {(files[file], int(line)) for file, line in re.findall(r"\.loc\s+(\d+) (\d+)", ptx)}


def test_line_information_maps_ptx_to_the_user_s_lines(target):
    x, kernel = np.arange(32.0), pj.kernel(halve_all)
    assert not lines_in(kernel.compile(x, 2.0, target="sm_90").ptx)
    pj.configure(line_info=True)
    compiled = kernel.compile(x, 2.0, target="sm_90")
    lines = lines_in(compiled.ptx)
    for function, text in ((halve, "return"), (halve_all, "// step"), (halve_all, "x[i] =")):
        assert (__file__, line_of(function, text)) in lines
    assert {file for file, _ in lines} <= {__file__, "<launch>"}
    assert b".debug_line" in compiled.binary
    target.launch(kernel, 1, 32, x, 2.0)
    np.testing.assert_array_equal(x, np.arange(32) // 4)

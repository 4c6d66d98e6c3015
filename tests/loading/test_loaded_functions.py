"""C++ functions, called from Python."""

import dataclasses
import pickle
from typing import NamedTuple

import numpy as np
import pytest

import proteus_py as pj


class Point(NamedTuple):
    x: float
    y: float


@dataclasses.dataclass(frozen=True)
class Mixed:
    weight: float
    tag: int


def test_annotated_arguments_are_folded_and_counted_like_any_others(host):
    x, y = np.arange(9, dtype=np.float32), np.ones(9, np.float32)
    for a in (2.5, 2.5, 4):
        host.axpy(a, x, y, n=9)
    np.testing.assert_array_equal(y, 1 + 9 * x)
    assert [s.constants for s in host.axpy.specializations] == [{"a": 2.5}, {"a": 4}]
    assert "2.500000e+00" in host.axpy.specializations[0].ir
    counts = pj.stats().kernels["axpy"]
    assert (counts.launches, counts.compiles, counts.memory_hits) == (3, 2, 1)
    assert isinstance(host.axpy, pj.Function)


def test_with_the_jit_off_one_compile_serves_all_values(host):
    pj.configure(jit="off")
    x = np.float32([1, 2, 3])
    assert [host.dot(x * k, 3, x) for k in (1, 2)] == [14, 28]
    assert pj.stats().compiles == 1


def test_numbers_convert_to_the_declared_types(host):
    assert host.scalars(True, -100, np.uint8(200), np.int64(1 << 40), 1) == -(101 + (1 << 40))


def test_structs_pass_and_return_by_value(host):
    assert host.scaled(Point(1.5, 2), Mixed(weight=0.25, tag=-3)) == Point(-4.5, 0.5)
    assert host.scaled.specializations[0].constants == {"p": Point(1.5, 2)}
    grid = host.moved(((1, 2, 3), (4.0, 5.0), np.float64([10, 20, 30]), True), 1)
    assert (grid.sizes, grid.origin.x, grid.values, grid.flipped) == ((1, 22, 3), -4, 0, True)
    assert host.moved.specializations[0].constants == {"grid[3]": True}


def test_arrays_and_objects_fold_their_contents(host):
    weights, x = np.float32([1, 2, 3]), np.float32([10, 100, 1000])
    assert host.dot(weights, 3, x) == 3210
    weights[0] = 5
    assert host.dot(weights, 3, x) == 3250
    assert len(host.dot.specializations) == 2
    assert host.norm(Point(3, 4)) == 25
    assert "2.500000e+01" in host.norm.specializations[0].ir


def test_a_pointer_to_structs_takes_records_their_numbers_or_none(host):
    records = np.array([(1, 2), (3, 4)], [("x", "f4"), ("y", "f4")])
    assert host.sum_of_x(records, 2) == host.sum_of_x(np.float32([[1, 2], [3, 4]]), 2) == 4
    assert host.sum_of_x(None, 2) == 0


def test_an_exception_becomes_an_error(host):
    with pytest.raises(pj.LaunchError, match=r"prime: it threw a C\+\+ exception"):
        host.prime(-1)
    assert host.prime(3) == 7


X = np.zeros(8, np.float32)
FROZEN = np.broadcast_to(X, 8)


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("axpy", (1, X, X), "`n` is missing"),
        ("axpy", (1, X.astype("f8"), X, 8), r"`x` is declared as const float \*.*of float32"),
        ("axpy", (1, X, 7, 8), "`y` is declared as float \\*, but is int"),
        ("axpy", (1, X, X, 8.0), "`n` is declared as int, but is float"),
        ("axpy", (1, X, X, 1 << 31), "`n` .* int32, but is 2147483648"),
        ("axpy", (1, X, X, np.uint32(1)), "`n` is declared as int, but is uint32"),
        ("axpy", (1j, X, X, 8), "`a` is declared as float"),
        ("axpy", (1, X, FROZEN, 8), "`y` is read-only"),
        ("axpy", (1, X[::2], X.copy(), 4), "`x` is a view with gaps"),
        ("scalars", (True, 1, 1, -1, 0), "`wide` .* uint64, but is -1"),
        ("scaled", ((1, 2, 3), (1, 2)), r"`p` is declared as Point.*dataclass of \(x, y\)"),
        ("scaled", ((1, 2), Point(1, 2)), r"dataclass of \(tag, weight\)"),
        ("scaled", ((1, 2), (0.5, 2)), "`by.tag` is declared as char"),
        ("sum_of_x", (np.zeros(2, "i4,f4"), 2), "`points` is declared as const Point"),
    ],
)
def test_wrong_arguments_are_refused_by_name(host, name, arguments, words):
    with pytest.raises(pj.LaunchError, match=f"{name}: .*{words}"):
        host[name](*arguments)


def test_names_follow_the_source(host):
    assert host.geometry.volume(lambda_=2) == host.volume(2) == host["geometry::volume"](2) == 8
    assert host.geometry["area(int,int)"](2, 3) == 6
    assert "geometry::area(int)" in list(host) and "axpy" in host and "axpy" in dir(host)
    assert 5 not in host
    assert host.axpy.__doc__ == "void axpy(float a, const float *x, float *y, int n)"
    with pytest.raises(AttributeError, match=r"ambiguous.*'area\(int\)'"):
        host.geometry.area()
    with pytest.raises(AttributeError, match="has no `axpz`; it has axpy"):
        host.axpz()


@pytest.mark.parametrize("interpret", [False, True])
def test_a_python_kernel_calls_a_loaded_function(host, interpret):
    norm, volume = host.norm, host.volume

    @pj.kernel
    def both(out):
        i = pj.grid(1)
        out[i] = norm((i, 2)) + volume(i)

    pj.configure(interpret=interpret, jit="auto" if interpret else "always")
    both.forall(3)(out := np.zeros(3))
    np.testing.assert_array_equal(out, [i * i + 4 + i**3 for i in range(3)])
    assert pj.wait()


def test_a_loaded_function_is_pickled_with_its_code(host):
    assert pickle.loads(pickle.dumps(host.volume))(3) == 27

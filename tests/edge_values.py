"""Numbers at which arithmetic goes wrong, kernels made from text, and comparison by bits."""

import contextlib
import itertools
import linecache
import math

import ml_dtypes
import numpy as np

import proteus_py as pj

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
COMPLEXES = [np.complex64, np.complex128]
STRONG = [np.bool_, *INTEGERS, *FLOATS, *COMPLEXES]
WEAK = [bool, int, float, complex]

_numbers = itertools.count()


def edges(class_):
    """Numbers of a class of Python's or NumPy's."""
    if class_ in WEAK:
        return [number.item() for number in edges(np.dtype(class_).type)]
    if class_ is np.bool_:
        return [np.False_, np.True_]
    if class_ in INTEGERS:
        info = np.iinfo(class_)
        wanted = [0, 1, -1, 2, -2, 3, 7, -7, 100, info.bits - 1, info.bits, 2**24 + 1, 2**53 + 1]
        wanted += [info.min, info.min + 1, info.max, info.max - 1, info.max // 2 + 1]
        return [class_(n) for n in dict.fromkeys(wanted) if info.min <= n <= info.max]
    if class_ in COMPLEXES:
        parts = [0.0, -1.5, 0.1, 1e30, math.inf, math.nan]
        pairs = [*itertools.product(parts[:4], repeat=2), *zip(parts, parts[::-1], strict=True)]
        return [class_(complex(*pair)) for pair in [*pairs, (-0.0, -0.0), (math.inf, math.inf)]]
    info = ml_dtypes.finfo(class_)
    wanted = [0.0, -0.0, 1.0, -1.0, 0.1, -0.5, 2.5, 3.0, -7.5, 255.5, 2.0**31, -(2.0**63), 2.0**64]
    wanted += [math.inf, -math.inf, math.nan, info.max, -info.max, info.smallest_subnormal]
    with np.errstate(all="ignore"):
        return [class_(number) for number in [*wanted, info.smallest_normal, 1 + info.eps]]


def pairs_of(first, second):
    """Two arrays that hold every pair of edge values."""
    a, b = (np.array(edges(class_), class_) for class_ in (first, second))
    return np.repeat(a, len(b)), np.tile(b, len(a))


def define(source, name="kernel"):
    """The undecorated function of that name in `source`."""
    file = f"<generated {next(_numbers)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    space = {"np": np, "math": math, "pj": pj, "bfloat16": ml_dtypes.bfloat16}
    exec(compile(source, file, "exec"), space)
    return space[name]


def spelled(class_):
    """In a source for `define`."""
    is_numpy = class_ not in WEAK and class_ is not ml_dtypes.bfloat16
    return f"np.{class_.__name__}" if is_numpy else class_.__name__


def bits(values):
    """A row of bytes for each number. All NaNs are one: their signs and payloads vary."""
    array = np.array(values, order="C", ndmin=1)
    parts = array.view(array.real.dtype) if array.dtype.kind == "c" else array
    if parts.dtype.kind not in "biu":
        with np.errstate(all="ignore"):
            parts[np.isnan(parts)] = np.nan
    return array.view(np.uint8).reshape(array.size, -1)


def assert_same_bits(actual, expected, what="", *inputs):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    wrong = np.flatnonzero((bits(actual) != bits(expected)).any(axis=1))
    rows = [[np.ravel(column)[at] for column in (*inputs, actual, expected)] for at in wrong[:5]]
    assert not rows, f"{what}: inputs, then actual and expected: {rows}"


@contextlib.contextmanager
def interpreting():
    pj.configure(interpret=True)
    try:
        yield
    finally:
        pj.configure(interpret=False)

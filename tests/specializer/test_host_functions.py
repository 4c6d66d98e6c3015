"""A specialized host function answers as the same source does when clang builds it alone."""

import ctypes
import functools
import itertools
import platform
import shutil
from ctypes import c_bool, c_byte, c_double, c_float, c_int, c_long, c_longdouble, c_void_p
from pathlib import Path

import numpy as np
import pytest
from native_jobs import bitcode, job_for, value
from toolchains import run

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="folds by x86-64's ABI")


class Pair(ctypes.Structure):
    _fields_ = (("a", c_float), ("b", c_float))


class Large(ctypes.Structure):
    _fields_ = (("before", c_int), ("table", c_double * 600), ("scale", c_int))


class Build:
    def __init__(self, compiler, worker, folder, flags):
        self._compiler, self._worker, self._folder = compiler, worker, folder
        self._numbers = itertools.count()
        source = Path(shutil.copy(Path(__file__).with_name("host.cpp"), folder))
        self.bitcode = bitcode(compiler, source, *flags)
        run(compiler, "-O2", "-shared", "-fPIC", *flags, source, "-o", folder / "plain.so")
        self.plain = ctypes.CDLL(str(folder / "plain.so"))

    def both(self, name, types, *values, **fields):
        """The plain function, the specialized one, and its IR."""
        compiled = self._worker.compile(job_for(self.bitcode, name, *values, **fields))
        path = self._folder / f"{next(self._numbers)}.o"
        path.write_bytes(compiled.binary)
        run(self._compiler, "-shared", path, self._folder / "plain.so", "-o", f"{path}.so")
        prototype = ctypes.CFUNCTYPE(*types)
        special = prototype(("pj_entry", ctypes.CDLL(f"{path}.so")))
        return prototype((name, self.plain)), special, compiled.ir


@pytest.fixture(scope="module")
def build(clangxx, worker, tmp_path_factory):
    @functools.cache
    def make(*flags):
        return Build(clangxx, worker, tmp_path_factory.mktemp("host"), flags)

    return make


def at(array):
    return array.ctypes.data


def test_every_kind_of_scalar_is_folded(build):
    numbers = np.True_, np.int8(-7), np.int64(1 << 40), np.float64(0.25), np.longdouble(1) / 3
    types = c_double, c_bool, c_byte, c_long, c_double, c_longdouble
    plain, special, _ = build().both(
        "scalars", types, *itertools.starmap(value, enumerate(numbers))
    )
    assert special(False, 0, 0, 0, 0) == plain(True, -7, 1 << 40, 0.25, 1 / 3)


@on_x86
def test_half_of_a_register_is_folded(build):
    _, special, _ = build().both("pair", (c_float, Pair), value(0, np.float32(1.5), offset=4))
    assert special(Pair(10, 99)) == 8.5


@on_x86
def test_a_member_of_a_large_struct_is_folded_without_a_copy(build):
    scale = value(0, np.int32(3), Large.scale.offset)
    _, special, ir = build().both("large", (c_double, Large, c_int), scale)
    assert special(Large(1, tuple(range(600)), 99), 500) == 1501
    assert "alloca" not in ir


@on_x86
def test_a_function_may_change_its_folded_struct(build):
    scale = value(0, np.int32(3), Large.scale.offset)
    _, special, _ = build().both("changes_its_copy", (c_double, Large, c_int), scale)
    assert [special(Large(1, (7,), 99), i) for i in (0, 1)] == [8, 28]


def test_constants_reach_a_callee_that_clang_would_not_inline(build):
    plain, special, ir = build().both("through_callee", (c_long,) * 3, value(1, np.int64(12345)))
    assert special(77, 0) == plain(77, 12345)
    assert ir.count("\ndefine") == 1


def test_a_call_to_itself_has_its_own_arguments(build):
    _, special, _ = build().both("tree", (c_long, c_long), value(0, np.int64(20)))
    assert special(0) == 6765


def test_an_array_is_folded_into_the_unrolled_loop(build):
    weights, x = np.float32([0.5, 0, 0, 3, 0, 0, -1]), np.arange(1, 8, dtype=np.float32)
    types = c_float, c_void_p, c_int, c_void_p
    folds = value(0, weights, indirect=True), value(1, np.int32(7))
    _, special, ir = build().both("filter", types, *folds)
    assert special(None, 0, at(x)) == weights @ x
    assert ir.count("load float") <= 3


def test_an_array_that_is_indexed_at_run_time_is_read_from_memory(build):
    weights = np.arange(40, dtype=np.float32)
    types = c_float, c_void_p, c_int, c_void_p
    _, special, _ = build().both("filter", types, value(0, weights[:5], indirect=True))
    assert special(at(weights), 40, at(weights)) == weights @ weights


def test_a_folded_array_keeps_its_address_and_what_follows_it(build):
    weights, beyond = np.float32([1, 2, 3, 4]), np.float32([0])
    _, special, _ = build().both("itself", (c_void_p,) * 3, value(0, weights[:3], indirect=True))
    assert special(at(weights), at(beyond)) == at(weights)
    assert beyond[0] == 4


def test_imports_stay_the_programs_own(build):
    folded, imports = value(0, np.int32(2)), ("counter", "elsewhere")
    plain, special, _ = build().both("uses_program", (c_int, c_int), folded, imports=imports)
    assert [plain(1), special(0), plain(0)] == [8, 14, 14]


def test_exceptions_are_caught(build):
    _, special, _ = build().both("throws", (c_int, c_int), value(0, np.int32(9)))
    assert special(0) == ord("l")


def test_inline_assembly_is_kept(build):
    _, special, _ = build().both("assembly", (c_int, c_int), value(0, np.int32(9)))
    assert special(0) == 10


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("-ffp-contract=fast", "-fno-math-errno"),
        ("-frounding-math",),
        ("-march=native",),
        ("-march=native", "-ffp-contract=fast"),
    ],
    ids=" ".join,
)
def test_folding_changes_no_rounding(build, flags):
    x = np.random.default_rng(0).uniform(0.1, 4, 4000)
    rest = c_void_p, c_void_p, c_int
    cases = [
        ("products", (c_double, c_double), (np.float64(0.1), np.float64(1 / 3))),
        ("products", (c_double, c_double), (np.float64(1), np.float64(0.7))),
        ("powers", (c_double, c_float), (np.float64(2), np.float32(2))),
    ]
    for name, types, numbers in cases:
        folds = itertools.starmap(value, enumerate(numbers))
        plain, special, _ = build(*flags).both(name, (None, *types, *rest), *folds)
        expected, actual = np.zeros((2, 3 * len(x)))
        plain(*numbers, at(x), at(expected), len(x))
        special(0, 0, at(x), at(actual), len(x))
        np.testing.assert_array_equal(actual, expected)

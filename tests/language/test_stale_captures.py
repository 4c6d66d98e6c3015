"""A kernel never computes with a captured value that is out of date."""

import builtins
import collections
import enum
import functools
import linecache
import math
import types
import warnings

import numpy as np
import pytest

import proteus_py as pj
from proteus_py.frontend import entry


@pytest.fixture(params=["compiled", "interpreted"])
def either_way(request):
    pj.configure(interpret=request.param == "interpreted")


@pytest.mark.parametrize("view", [np.s_[:], np.s_[2:], np.s_[::-2], np.s_[7:]], ids=str)
def test_writing_to_the_memory_of_a_captured_array_is_refused(either_way, view):
    table = np.zeros(8)

    @pj.kernel
    def running(outs):
        for k in range(len(outs[1])):
            outs[1][k] = table[k] + 1

    running.forall(1)((table, other := np.zeros(8)[view]))
    assert (other == 1).all()
    with pytest.raises(pj.LaunchError, match=r"`outs\[1\]`, which shares memory with `table`"):
        running.forall(1)((table, table[view]))
    assert not table.any()


def test_writing_to_a_captured_record_is_refused():
    records = np.zeros(2, [("count", np.int64)])
    first = records[0]

    @pj.function
    def twice(out):
        out[0].count = first.count + 1
        out[0].count = first.count + 1

    twice(records[1:])
    with pytest.raises(pj.LaunchError, match="shares memory with `first`"):
        twice(records)


def test_a_loaded_function_cannot_write_to_a_captured_array(clang):
    source = '__attribute__((annotate("jit"))) void bump(double *x) { x[0] += 1; }'
    bump, table = pj.load(source=source, language="c").bump, np.zeros(1)

    @pj.function
    def through_an_argument(x):
        bump(x)
        return table[0]

    @pj.function
    def directly():
        bump(table)

    with pytest.raises(pj.LaunchError, match="shares memory with `table`"):
        through_an_argument(table)
    with pytest.raises(pj.CompileError, match="`table` is captured"):
        directly()


def test_writes_that_cannot_make_a_capture_stale_are_allowed(either_way):
    grid = np.arange(6.0).reshape(3, 2)
    left = grid[:, 0]

    @pj.function
    def beside(out):
        for k in range(3):
            out[k] = left[k] + 10

    @pj.function
    def by_its_shape(out):
        out[len(left) - 1] = -1

    beside(grid[:, 1])
    by_its_shape(left)
    beside(grid[:, 1])
    assert grid.tolist() == [[0, 10], [2, 12], [-1, 9]]


def made_by_exec(text):
    linecache.cache["<made>"] = (len(text), None, text.splitlines(True), "<made>")
    exec(compile(text, "<made>", "exec"), names := {})
    return names["Made"]


def enum_with_state():
    class Phase(enum.Enum):
        SOLID = 1

    return Phase


class WithProperty:
    @property
    def rate(self):
        return self._rate

    @rate.setter
    def rate(self, value):
        self._rate = value


class Text(str):
    pass


OWNERS = {
    "numpy object": lambda: np.polynomial.Polynomial([1.0]),
    "class made by exec": lambda: made_by_exec("class Made: pass"),
    "its instance": lambda: made_by_exec("class Made: pass")(),
    "class that claims a library": lambda: type("Made", (), {"__module__": "numpy"}),
    "property": WithProperty,
    "enum": enum_with_state,
    "enum member": lambda: enum_with_state().SOLID,
    "subclass of str": Text,
    "namespace": types.SimpleNamespace,
    "partial of a library's function": lambda: functools.update_wrapper(
        functools.partial(math.sin), math.sin
    ),
    "ordered dict": collections.OrderedDict,
}


@pytest.mark.parametrize("make", OWNERS.values(), ids=OWNERS)
def test_a_changed_attribute_is_seen(make):
    owner = make()

    @pj.function
    def read():
        return owner.rate

    for owner.rate in (1.0, 2.0):
        assert read() == owner.rate


def test_a_changed_number_in_a_library_is_seen(monkeypatch):
    @pj.function
    def read():
        return math.tau

    assert read() == 2 * math.pi
    monkeypatch.setattr(math, "tau", 6.0)
    assert read() == 6


def test_a_changed_builtin_is_seen(monkeypatch):
    @pj.function
    def read():
        return planted  # noqa: F821

    for value in (1.0, 2.0):
        monkeypatch.setattr(builtins, "planted", value, raising=False)
        assert read() == value


def test_a_value_that_keeps_changing_is_named_once():
    steady = 3

    @pj.function
    def stamp():
        return step + steady

    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for step in [0, 1] * 20:
            assert stamp() == step + 3
    (warning,) = said
    assert warning.category is pj.ProteusWarning and warning.filename == __file__
    assert "stamp is compiled again whenever `step` changes" in str(warning.message)


@pytest.mark.parametrize("kind", [int, float, np.float64])
def test_binding_an_equal_number_again_is_no_change(kind, monkeypatch):
    lower, runs = entry.lower, []
    monkeypatch.setattr(entry, "lower", lambda *given: runs.append(1) or lower(*given))

    @pj.function
    def read():
        return step

    for text in ("1000", "1000", "1001", "0", "-0"):
        step = kind(text)
        assert repr(read()) == repr(step)
    assert len(runs) == (3 if kind is int else 4)


ROOT, COUNT, FLAG = np.sqrt(2.0), np.int16(3), np.True_


def test_numpy_scalars_are_numbers_and_not_arrays(either_way):
    @pj.function
    def scaled(x, flag):
        return x * ROOT * COUNT if flag and FLAG else x

    result = scaled(np.float32(2), np.True_)
    assert result == np.float32(2) * ROOT * COUNT and type(result) is np.float64
    assert scaled.compile(pj.jit_variable(np.int8(5)), True).constants == {"x": 5}

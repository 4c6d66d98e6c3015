"""A kernel is its content: what it reads from outside counts, and where it stands does not."""

import collections
import fractions
import functools
import importlib.util
import types

import numpy as np
import pytest

import proteus_py as pj

TEXT = """\
import numpy as np
import proteus_py as pj
SCALE = 2.0
TABLE = np.array([1.0, 2.0])
def helper(v, shift=1):
    assert v >= 0
    return v * SCALE + shift
@pj.kernel
def kernel(x):
    x[0] = helper(x[0]) + TABLE[1]
"""


def load(path, text=TEXT):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def result(target, kernel):
    x = np.full(1, 10.0)
    target.launch(kernel, 1, 1, x)
    return x[0]


def code(module):
    compiled = module.kernel.compile(np.ones(1), target="sm_90")
    return compiled.key, compiled.ir


@pytest.mark.parametrize(
    "edit", [("v * SCALE", "v / SCALE"), ("E = 2.0", "E = 3.0"), ("2.0])", "4.0])"), ("=1", "=2")]
)
def test_editing_a_callee_or_a_global_changes_the_code(tmp_path, edit):
    old, new = code(load(tmp_path / "a.py")), code(load(tmp_path / "b.py", TEXT.replace(*edit)))
    assert old[0] != new[0]
    assert old[1] != new[1]


def test_moving_the_file_or_editing_what_is_not_used_compiles_nothing(tmp_path):
    before = code(load(tmp_path / "a.py"))
    (tmp_path / "elsewhere").mkdir()
    text = "# A comment.\nUNUSED = 1\n\n" + TEXT.replace("    x[0] =", "    'Doc.'\n    x[0]  =")
    assert code(load(tmp_path / "elsewhere/b.py", text)) == before
    assert pj.stats().compiles == 1


def test_a_change_after_a_launch_is_seen_by_the_next(target, tmp_path):
    module = load(tmp_path / "a.py")
    assert result(target, module.kernel) == 23
    module.SCALE = 3.0
    assert result(target, module.kernel) == 33
    module.TABLE[1] = 7
    assert result(target, module.kernel) == 38
    module.helper.__defaults__ = (2,)
    assert result(target, module.kernel) == 39
    module.helper.__code__ = (lambda v, shift: v - shift).__code__
    assert result(target, module.kernel) == 15
    module.helper = pj.function(lambda v: -v)
    assert result(target, module.kernel) == -3


def test_changes_to_cells_attributes_and_containers_are_seen(target):
    number, options, weights, names = 1, types.SimpleNamespace(k=10), [100], {"a": 1000}

    @pj.kernel
    def kernel(x):
        x[0] = number + options.k + sum(weights) + names["a"] + 10000 * ("b" in names)

    assert result(target, kernel) == 1111
    number = 2
    assert result(target, kernel) == 1112
    options.k = 20
    assert result(target, kernel) == 1122
    weights.append(100)
    assert result(target, kernel) == 1222
    names["a"] = 2000
    assert result(target, kernel) == 2222
    names["b"] = 0
    assert result(target, kernel) == 12222


def test_a_global_that_comes_to_hide_a_built_in_is_seen(target, tmp_path):
    module = load(tmp_path / "a.py", "def kernel(x):\n    x[0] = abs(-x[0])\n")
    kernel = pj.kernel(module.kernel)
    assert result(target, kernel) == 10
    module.abs = lambda v: v
    assert result(target, kernel) == -10


def test_captured_numbers_differ_by_type_and_bits():
    def make(value):
        return pj.function(lambda: value)

    for value in (1, 1.0, True, 0.0, -0.0, np.float32(1), float("nan")):
        assert repr(make(value)()) == repr(value)


def test_a_replaced_operator_property_or_keyword_is_seen():
    class Length(collections.namedtuple("Length", "metres")):
        def __add__(self, other):
            return 1

        @property
        def feet(self):
            return 2

    keyword = functools.partial(lambda value: value, value=3)
    read = pj.function(lambda length: (length + 1, length.feet, keyword()))
    assert read(Length(0)) == (1, 2, 3)
    Length.__add__ = lambda self, other: 10
    assert read(Length(0)) == (10, 2, 3)
    Length.feet = property(lambda self: 20)
    assert read(Length(0)) == (10, 20, 3)
    keyword.keywords["value"] = 30
    assert read(Length(0)) == (10, 20, 30)


def test_the_truth_and_the_contents_of_a_captured_object_are_seen_to_change():
    queue, other = collections.deque(), collections.deque()

    def ask():
        return bool(queue), 2 in queue, queue == other

    compiled = pj.function(ask)
    for changed, item in ((queue, 1), (other, 1), (queue, 2), (other, 3)):
        assert compiled() == ask()
        changed.append(item)


def test_an_object_that_may_equal_a_number_is_not_taken_to_differ():
    half = fractions.Fraction(1, 2)
    with pytest.raises(pj.CompileError, match="cannot compare float and Fraction"):
        pj.function(lambda x: x == half)(0.5)

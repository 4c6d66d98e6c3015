import itertools
import re

import numpy as np
import pytest
from loop_policies import each_device, fetched, placed, record_launches

import proteus_py as pj
from proteus_py import raja

RANGES = (range(-1, 3), range(5), range(10, 13))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_a_layout_places_elements_as_a_transposed_array_does(order):
    layout, data = raja.Layout((RANGES[0], 5, RANGES[2]), order), np.arange(60)
    expected = data.reshape([len(RANGES[axis]) for axis in order]).transpose(np.argsort(order))
    view = raja.View(data, layout)
    assert view.shape == layout.shape == expected.shape
    assert [8 * stride for stride in layout.strides] == list(expected.strides)
    for i, j, k in itertools.product(*RANGES):
        assert view[i, j, k] == expected[i + 1, j, k - 10]
        assert layout.indices(view[i, j, k]) == (i, j, k)


@each_device
def test_a_loop_reads_writes_and_updates_through_views(policy):
    x = np.arange(60.0)
    source = raja.View(placed(policy, x), RANGES)
    out = raja.View(placed(policy, np.ones(60)), raja.Layout(RANGES, order=(2, 0, 1)))
    sums = raja.View(placed(policy, np.zeros(4)), RANGES[0])

    def body(i, j, k):
        out[i, j, k] += source[i, j, k]
        raja.atomic.add(sums, i, source[i, j, k])

    raja.kernel(policy, RANGES, body)
    assert np.array_equal(fetched(out.data), 1 + x.reshape(4, 5, 3).transpose(2, 0, 1).ravel())
    assert np.array_equal(fetched(sums.data), x.reshape(4, 15).sum(1))


def test_only_marked_extents_are_folded(monkeypatch):
    compilers, data, seven = record_launches(monkeypatch), np.zeros(9999), pj.jit_variable(7)
    folded = [
        ((5, 11, 7), []),
        ((5, 11, seven), [7, 7]),
        (pj.jit_variable((5, 11, 7)), [5, 7, 7, 11, 77]),
        (pj.jit_variable(raja.Layout((5, range(-2, 9), 7))), [-2, 5, 7, 7, 11, 77]),
    ]
    for layout, constants in folded:
        view = raja.View(data, layout)
        raja.forall(raja.parallel_exec, range(5), lambda i: view.__setitem__((i, 0, 0), 1))  # noqa: B023
        code = compilers.pop()("cpu")
        assert sorted(code.constants.values()) == constants
        assert bool(re.search(r"\b616\b", code.ir)) == (77 in constants)


def test_a_view_shares_the_memory_of_an_array_with_several_axes():
    view = raja.View(data := np.zeros((3, 4)), (range(-1, 2), range(-1, 3)))
    view[-1, 0] = 5
    assert data[0, 1] == 5


def test_an_index_outside_a_view_is_found_in_python_and_under_debug():
    view = raja.View(np.zeros(12), (3, range(1, 5)))
    with pytest.raises(IndexError, match=r"\(1, 0\)"):
        view[1, 0]
    with pytest.raises(pj.LaunchError, match=r"(?s)outside the view: \(1, 0\).*view\[1, i\]"):
        raja.forall(raja.seq_exec(debug=True), range(4), lambda i: view[1, i])
    with pytest.raises(pj.CompileError, match="one index for each of its axes"):
        raja.forall(raja.seq_exec, range(4), lambda i: view[i])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: raja.Layout((3, -1)), "an extent or a range"),
        (lambda: raja.Layout(range(0, 8, 2)), "a step of 1"),
        (lambda: raja.Layout((3, 4), order=(0,)), "all 2 axes"),
        (lambda: raja.View(np.zeros(11), (3, 4)), "12 elements, but the array only 11"),
        (lambda: raja.View(np.zeros((3, 4)).T, (4, 3)), "C-contiguous"),
        (lambda: raja.View([0.0], 1), "needs an array"),
    ],
)
def test_a_wrong_layout_is_explained(make, message):
    with pytest.raises(pj.ConfigError, match=message):
        make()

"""Compares kernels with the same code run by Python."""

import copy

import numpy as np
import pytest
from targets import map_arrays

import proteus_py as pj

FIRST, COUNT = -4, 20


def agree(target, function, *arguments):
    """function(n, *arguments) returns the same numbers for each n from -4 to 15."""

    @pj.kernel
    def each(out, arguments):
        out[pj.grid(1)] = function(pj.grid(1) + FIRST, *arguments)

    expected = np.array([function(n, *arguments) for n in range(FIRST, FIRST + COUNT)], float)
    out = np.full_like(expected, np.nan)
    target.forall(each, COUNT, out, arguments)
    np.testing.assert_array_equal(out, expected)


def like_python(*arguments):
    """Makes a test of a function that `agree` can take."""

    def make_test(function):
        return lambda target: agree(target, function, *arguments)

    return make_test


def once(function, **options):
    """A kernel that calls `function` with the items of its one argument."""

    @pj.kernel(**options)
    def run(arguments):
        function(*arguments)

    return run


def arrays_in(value):
    found = []
    map_arrays(lambda array: found.append(array) or array, value)
    return found


def same_writes(target, function, *arguments):
    """One thread leaves in the arrays what Python does, and that is not what they held."""
    before, expected = copy.deepcopy(arguments), copy.deepcopy(arguments)
    function(*expected)
    target.launch(once(function), 1, 1, arguments)
    for array, wanted in zip(arrays_in(arguments), arrays_in(expected), strict=True):
        np.testing.assert_array_equal(array, wanted)
    assert not all(map(np.array_equal, arrays_in(before), arrays_in(expected)))


def writes_like_python(*arguments):
    def make_test(function):
        return lambda target: same_writes(target, function, *copy.deepcopy(arguments))

    return make_test


def failure(target, function, *arguments):
    """The message with which one thread fails. Under debug, a GPU outlives that."""
    kernel = once(function, debug=True)
    with pytest.raises(pj.LaunchError) as caught:
        target.launch(kernel, 1, 1, arguments)
    if not target.is_gpu:
        assert kernel.compile(arguments, target="sm_90").binary
    return str(caught.value)


def refusal(function, *arguments):
    """The message with which a kernel is refused."""
    with pytest.raises(pj.CompileError) as caught:
        pj.kernel(function)[1, 1](*arguments)
    assert caught.value.__cause__ is None, "the front end raised an error of its own"
    return str(caught.value)

"""The kernel that compares what two others have written."""

import math
import struct

import numpy as np
import pytest
from ptx_machine import Machine

from proteus_py.compiler.backends.nvptx.comparer import comparer_ptx


def compared(first, second, float_bytes):
    """The largest difference, and the largest number that differs."""
    answer = np.zeros(2)
    words = first.ctypes.data, second.ctypes.data, first.nbytes // 8, float_bytes
    passed = struct.pack("5Q", *words, answer.ctypes.data)
    machine = Machine(comparer_ptx("sm_90"), [first, second, answer])
    machine.launch("pj_compare", (2, 1, 1), (4, 1, 1), passed)
    return tuple(answer)


@pytest.mark.parametrize("place", [0, 17, 39])
def test_any_bit_of_other_data_is_an_infinite_difference(place):
    first = np.arange(40, dtype=np.int32)
    second = first.copy()
    assert compared(first, second, 0) == (0, 0)
    second[place] ^= 1
    assert compared(first, second, 0)[0] == math.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("places", [(4, 5), (7, 20), (39, 0)])
def test_sums_are_measured_by_those_that_differ(dtype, places):
    first = np.full(40, 1e6, dtype)
    first[[*places]] = -8, 3
    second = first.copy()
    second[[*places]] += 0.25, -0.5
    assert compared(first, second, first.itemsize) == (0.5, 8)
    second[places[0]] = np.nan
    assert math.isnan(compared(first, second, first.itemsize)[0])

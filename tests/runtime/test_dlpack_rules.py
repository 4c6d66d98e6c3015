"""What DLPack allows a producer to do, and what it does not."""

import gc
import weakref

import numpy as np
import pytest
from producers import FLAGS, MAJOR, NDIM, Altered, ClaimsGpu, with_exchange
from stream_kernels import axpy

import proteus_py as pj

IS_COPIED = 2


def test_a_producers_copy_may_be_read_but_not_written():
    x, out = np.arange(4.0), np.zeros(4)
    axpy[1, 4](2, Altered(x, FLAGS, IS_COPIED), out)
    np.testing.assert_array_equal(out, 2 * x)
    with pytest.raises(pj.LaunchError, match="`out` is read-only"):
        axpy[1, 4](2, x, Altered(out, FLAGS, IS_COPIED))


@pytest.mark.parametrize("major", [1, 2])
def test_a_c_interface_that_is_newer_or_offers_no_views_is_passed_over(major):
    x, out, wrap = np.arange(4.0), np.zeros(4), with_exchange(major)
    axpy[1, 4](2, wrap(x), wrap(out))
    np.testing.assert_array_equal(out, 2 * x)


@pytest.mark.parametrize(
    ("wrap", "why"),
    [
        (lambda x: Altered(x, MAJOR, 2), "version is not known"),
        (lambda x: Altered(x, NDIM, -1), "dimensions"),
        (lambda x: ClaimsGpu(x, device=-1), "no GPU's number"),
        (lambda x: ClaimsGpu(x, device=255), "no GPU's number"),
    ],
)
def test_a_tensor_that_cannot_be_read_is_refused_and_given_back(wrap, why):
    x = np.ones(4)
    alive = weakref.ref(x)
    with pytest.raises(pj.LaunchError, match=f"`x`.*{why}"):
        axpy[1, 4](2, wrap(x), np.zeros(4))
    del x
    gc.collect()
    assert alive() is None

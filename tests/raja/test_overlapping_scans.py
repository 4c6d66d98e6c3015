from types import SimpleNamespace

import numpy as np
import pytest

import proteus_py as pj
from proteus_py import raja
from proteus_py.raja.scans import overlap_on_gpu


def as_if_on_gpu(array):
    return SimpleNamespace(__cuda_array_interface__=array.__array_interface__)


def test_only_views_that_share_other_elements_overlap():
    x = np.zeros(8)
    pairs = (x[1:], x[:-1]), (x, x[::-1]), (x, x[:]), (x[::2], x[1::2]), (x[:4], x[4:])
    found = [overlap_on_gpu(as_if_on_gpu(a), as_if_on_gpu(b)) for a, b in pairs]
    assert found == [True, True, False, False, False]


@pytest.mark.gpu
def test_a_gpu_refuses_to_scan_into_an_overlapping_array():
    x = pytest.importorskip("cupy").ones(8)
    with pytest.raises(pj.LaunchError, match="`source` and `out` overlap"):
        raja.inclusive_scan(raja.cuda_exec(), x[:-1], x[1:])

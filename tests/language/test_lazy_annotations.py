"""From Python 3.14 on, an annotation may name what is not defined when the program runs."""

import pickle
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pytest

import proteus_py as pj

if TYPE_CHECKING:
    from numpy.typing import NDArray

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs lazy annotations")


@pytest.mark.parametrize("interpret", [False, True])
def test_unknown_names_are_ignored_and_the_others_still_checked(interpret):
    pj.configure(interpret=interpret)

    class Pair(NamedTuple):
        values: NDArray
        factor: float

    @dataclass(frozen=True)
    class Box:
        pair: Pair
        spare: NDArray | None = None

    def first(box: Box, unused: list[NDArray] = ()) -> NDArray:
        return box.pair.values[0] * box.pair.factor

    @pj.function(specialize=["factor"])
    def scaled(x: NDArray[np.float64], factor: pj.f32) -> NDArray:
        return first(Box(Pair(x, factor)))

    assert scaled(np.full(1, 3.0), 2.0) == 6
    with pytest.raises(pj.LaunchError, match="`factor` is annotated as float32"):
        scaled(np.ones(1), np.float64(2))


def test_such_a_kernel_can_be_pickled():
    @pj.kernel
    def fill(x: list[NDArray], value: pj.i8):
        x[0] = value

    copy = pickle.loads(pickle.dumps(fill))
    copy.forall(1)(x := np.zeros(1), 7)
    assert x[0] == 7
    with pytest.raises(pj.LaunchError, match="annotated as int8"):
        copy.forall(1)(x, 300)

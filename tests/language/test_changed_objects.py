"""A launch sees changes that Python allows only by its back doors."""

import dataclasses
from typing import NamedTuple

import pytest

import proteus_py as pj


@pytest.mark.parametrize("slots", [False, True])
def test_a_field_of_a_frozen_dataclass_is_set(slots):
    @dataclasses.dataclass(frozen=True, slots=slots)
    class Box:
        item: object

    inner = Box(2.0)
    held = (Box(inner),)
    scaled = pj.function(lambda x: x * held[0].item.item)
    assert scaled(3) == 6
    object.__setattr__(inner, "item", 5.0)
    assert scaled(3) == 15
    object.__setattr__(held[0], "item", Box(7))
    assert scaled(3) == 21


@dataclasses.dataclass(frozen=True)
class Record:
    n: int


class Pair(NamedTuple):
    n: int


class Plain:
    def __init__(self, n):
        self.n = n


@pytest.mark.parametrize("base", [Record, Pair, Plain])
def test_an_object_is_given_another_class(base):
    class Adding(base):
        __slots__ = ()

        def apply(self, x):
            return x + self.n

    class Scaling(base):
        __slots__ = ()

        def apply(self, x):
            return x * self.n

    step = Adding(5)
    applied, asked = pj.function(lambda x: step.apply(x)), pj.function(lambda: type(step) is Adding)
    assert (applied(3), asked()) == (8, True)
    object.__setattr__(step, "__class__", Scaling)
    assert (applied(3), asked()) == (15, False)

import dataclasses
import inspect

import pytest

from proteus_py.core.frozen import frozen


def make(decorate):
    class Record:
        a: int
        b: tuple = ()
        note: str = dataclasses.field(default="", compare=False, repr=False)

    return decorate(Record)


@pytest.mark.parametrize("decorate", [frozen, dataclasses.dataclass(frozen=True)])
def test_it_acts_as_a_frozen_dataclass_does(decorate):
    Record, Other = make(decorate), make(decorate)
    first = Record(note="x", a=1)
    assert list(vars(first).items()) == [("a", 1), ("b", ()), ("note", "x")]
    assert {first} == {Record(1)} and first != Record(2) and first != Other(1) and first != 1
    assert repr(dataclasses.replace(first, b=(2,))).endswith("Record(a=1, b=(2,))")
    assert list(inspect.signature(Record).parameters) == ["a", "b", "note"]
    for wrong in Record, lambda: Record(1, c=2), lambda: Record(1, a=1), lambda: Record(1, 2, 3, 4):
        with pytest.raises(TypeError):
            wrong()
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.a = 2
    derived = dataclasses.make_dataclass("Derived", [("c", int, 3)], bases=(Record,), frozen=True)
    assert dataclasses.astuple(derived(1)) == (1, (), "", 3)

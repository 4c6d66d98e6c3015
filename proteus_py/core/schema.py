"""Checks an unpacked value against the annotations of its class."""

import dataclasses
import functools
import types
import typing
from typing import Any

MOST_DEPTH = 256  # of tuples and classes. A struct within a struct takes three


@functools.cache
def _fields(class_: type) -> dict[str, Any]:
    return typing.get_type_hints(class_)


def conforms(value: object, expected: Any, depth: int = 0) -> bool:
    expected = getattr(expected, "__bound__", expected)  # of a type variable
    origin, members = typing.get_origin(expected), typing.get_args(expected)
    if origin in (types.UnionType, typing.Union):
        parts, kinds, combine = [value] * len(members), members, any
    elif origin is tuple and isinstance(value, tuple):
        parts, combine, depth = list(value), all, depth + 1
        kinds = members[:1] * len(value) if members[-1] is ... else members
    elif type(value) is (origin or expected) and dataclasses.is_dataclass(value):
        fields = _fields(origin or expected)
        parts, kinds = [getattr(value, name) for name in fields], tuple(fields.values())
        combine, depth = all, depth + 1
    else:
        return type(value) is expected or (expected, type(value)) in ((float, int), (int, bool))
    if depth > MOST_DEPTH or len(parts) != len(kinds):
        return False
    return combine(map(conforms, parts, kinds, [depth] * len(parts)))

"""Gives a number the type that it has where paths meet."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..emission.joins import Meeting
from ..model.objects import composite
from ..model.types import Array, Scalar, Static, Tuple, Type, field_names, number_type, options_of
from . import numbers


def items_of(value: Any) -> list[Any]:
    """Of a tuple, a record or a dataclass; none of anything else."""
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, np.void):
        return [value[name] for name in field_names(value.dtype)]
    return [getattr(value, name) for name in field_names(type(value))]


def _likeness(value: Any, type_: Type) -> int:
    if isinstance(type_, Tuple):
        items = items_of(value)
        return sum(map(_likeness, items, type_.items)) - (len(items) != len(type_.items))
    if isinstance(type_, Static):
        return 2 if Static(value) == type_ else -2
    if isinstance(type_, Array):
        element = getattr(type_.element, "dtype", type_.element)
        is_array = isinstance(value, np.ndarray | np.void)
        return 1 if is_array and (value.dtype, value.ndim) == (element, type_.ndim) else -1
    if options := options_of(type_):
        return 1 if number_type(value) in options else -1
    return 0


def meeting_for(meetings: Sequence[Meeting], variables: Mapping[str, Any]) -> Meeting:
    """The one that was lowered for variables such as these."""

    def likeness(meeting: Meeting) -> int:
        types = meeting.variables
        return sum(_likeness(variables[name], types[name]) for name in types.keys() & variables)

    return meetings[0] if len(meetings) == 1 else max(reversed(meetings), key=likeness)


def settled(value: Any, type_: Type | None) -> Any:
    if isinstance(type_, Scalar) and not type_.is_integer and numbers.kind_of(value):
        return numbers.convert(value, type_.python_type)
    if (
        isinstance(type_, Tuple)
        and isinstance(type_.kind, type)
        and 0 < len(items := items_of(value)) == len(type_.items)
    ):
        return composite(type_.kind, list(map(settled, items, type_.items)))
    return value

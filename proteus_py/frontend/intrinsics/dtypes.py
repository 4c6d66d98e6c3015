"""Questions about types, which are answered while compiling."""

import functools
from typing import Any

import numpy as np

from ..emission.conversions import type_of
from ..emission.emitter import Emitter
from ..emission.guards import examined
from ..model.types import BF16, Array, Scalar, options_of, promote, strong
from ..model.values import Value, static
from ..refusal import Refusal
from .casts import element_named_by
from .registry import lowers


def _scalar(e: Emitter, value: Value) -> Scalar:
    """Of a number, an array, a dtype or a class of numbers."""
    if options_of(value.type):
        return type_of(value)
    element = value.type.element if isinstance(value.type, Array) else element_named_by(e, value)
    if not isinstance(element, Scalar):
        raise Refusal("expected a type of number, not a record", "name one of its fields")
    return element


@functools.cache
def _limits(type_: Scalar) -> Any:
    """One object for each type, so that two paths agree on it."""
    if type_ is BF16:
        import ml_dtypes  # slow to import, and seldom needed

        return ml_dtypes.finfo(type_.dtype)  # type: ignore[no-untyped-call]
    return np.iinfo(type_.dtype) if type_.is_integer else np.finfo(type_.dtype)


@lowers(np.finfo)
def _finfo(e: Emitter, dtype: Value) -> Value:
    if (type_ := strong(_scalar(e, dtype))).is_integer:
        raise Refusal(f"numpy.finfo is for floats, not {type_}", "use numpy.iinfo")
    return static(_limits(type_))


@lowers(np.iinfo)
def _iinfo(e: Emitter, int_type: Value) -> Value:
    if (type_ := strong(_scalar(e, int_type))).kind not in "iu":
        raise Refusal(f"numpy.iinfo is for integers, not {type_}", "use numpy.finfo for floats")
    return static(_limits(type_))


@lowers(np.dtype)
def _dtype(e: Emitter, dtype: Value) -> Value:
    element = element_named_by(e, dtype)
    return static(element.dtype if isinstance(element, Scalar) else element)


@lowers(np.result_type, np.promote_types)
def _result_type(e: Emitter, first: Value, /, *others: Value) -> Value:
    # A weak type gives way only after the others have met.
    types = sorted((_scalar(e, each) for each in (first, *others)), key=lambda type_: type_.weak)
    return static(strong(functools.reduce(promote, types)).dtype)


@lowers(np.issubdtype)
def _issubdtype(e: Emitter, arg1: Value, arg2: Value) -> Value:
    try:
        return static(np.issubdtype(*(examined(e, a, "a dtype") for a in (arg1, arg2))))
    except (TypeError, ValueError) as error:
        raise Refusal(f"issubdtype(): {error}", "pass two dtypes or classes of numbers") from None

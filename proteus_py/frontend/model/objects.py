"""Makes Python's objects of the words that compiled code has written."""

import itertools
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.frozen import frozen
from ..refusal import Refusal
from .types import (
    TAGGED,
    Member,
    Mixed,
    Scalar,
    Static,
    Tuple,
    Type,
    component,
    field_names,
    strong,
)


@frozen
class Formatted:
    """The kind of an f-string, whose items fill `template`."""

    template: str

    def __str__(self) -> str:
        return "str"


def example(type_: Type) -> Any:
    """Some Python object of a plain type."""
    if isinstance(type_, Tuple):
        return composite(type_.kind, list(map(example, type_.items)))
    if isinstance(type_, Member):
        return next(iter(type_.enum))
    return _rebuild(type_, itertools.repeat(b"\1".ljust(8, b"\0")))


def require_plain(type_: Type, action: str) -> None:
    """Refuses a value that Python could not rebuild from its parts."""
    if isinstance(type_, Tuple) and (
        type_.is_sequence or field_names(type_.kind) or isinstance(type_.kind, Formatted)
    ):
        for item in type_.items:
            require_plain(item, action)
    elif not isinstance(type_, Scalar | Mixed | Static | Member):
        raise Refusal(f"cannot {action} {type_}", f"{action} numbers, or tuples of them")


def _number(type_: Scalar, words: list[bytes]) -> Any:
    size = component(type_).size if type_.kind == "c" else type_.size
    bits = b"".join(word[:size] for word in words)
    number = np.frombuffer(bits, strong(type_).dtype, 1)[0]
    return number.item() if type_.weak else number


def composite(kind: Any, items: list[Any]) -> Any:
    if isinstance(kind, Formatted):
        return kind.template.format(*items)
    if isinstance(kind, np.dtype):
        return np.array(tuple(items), kind)[()]
    if kind is range or kind is slice:
        return kind(*items)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    instance = object.__new__(kind)
    for name, item in zip(field_names(kind), items, strict=True):
        object.__setattr__(instance, name, item)
    return instance


def _rebuild(type_: Type, words: Iterator[bytes]) -> Any:
    if isinstance(type_, Static):
        return type_.value
    if isinstance(type_, Tuple):
        return composite(type_.kind, [_rebuild(item, words) for item in type_.items])
    own = [next(words) for _ in type_.parts]
    if isinstance(type_, Mixed):
        return _number(TAGGED[own[0][0]], own[1:])
    if isinstance(type_, Member):
        (number,) = struct.unpack("q", own[0])
        return type_.enum(number) if type_.by_value else list(type_.enum)[number]
    assert isinstance(type_, Scalar)
    return _number(type_, own)


def rebuild(type_: Type, data: bytes) -> Any:
    """The Python object whose parts store_words wrote."""
    return _rebuild(type_, (data[start : start + 8] for start in range(0, len(data), 8)))

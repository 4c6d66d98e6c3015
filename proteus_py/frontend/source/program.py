"""What lowering makes of a kernel. A warm start has this without importing the rest."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from ...core.frozen import frozen
from ...core.job import KernelCode
from ..model.objects import rebuild, require_plain
from ..model.types import LARGE_INT, Scalar, Static, Type
from ..refusal import Place, Refusal
from .reads import Guard, Reads

_MAX_RESULT_WORDS = 512  # as in runtime/python/run.c


@frozen
class Site:
    """Somewhere that a kernel prints or fails. The IR has only its number, so that moving code
    within a file changes no key."""

    place: Place
    values: Type  # a tuple
    text: Callable[..., str]  # of the values
    is_failure: bool


@frozen
class Pins:
    """Folded values, as literals: for a kernel that sizes an array by one. Folded scalars come
    as Static types."""

    block: tuple[int, ...]
    parts: Mapping[int, int]  # the values of extents, by their parameters' numbers


@frozen
class Program:
    """A kernel's code, and what a launch has to know about it."""

    code: KernelCode
    outside: Reads
    sites: tuple[Site, ...]
    reads: frozenset[str]
    written: Mapping[int, Place]  # by the number of the array
    communicates: bool
    wants_pins: bool  # if so, `code` is not to be run
    result: Any  # how to make a function's result: see runtime/python/run.c
    result_type: Type
    sources: Mapping[str, str]  # to explain a compile by

    @property
    def guards(self) -> tuple[Guard, ...]:
        return tuple(self.outside.guards.values())


def result_maker(type_: Type) -> Any:
    if isinstance(type_, Static) and type_.value is None:
        return None
    if isinstance(type_, Scalar) and type_.kind != "c" and type_ is not LARGE_INT:
        return type_.python_type if type_.weak else type_.dtype
    require_plain(type_, "return to Python")
    if len(type_.parts) > _MAX_RESULT_WORDS:
        raise Refusal("the result is too large", "write it to an array")
    return 8 * len(type_.parts), functools.partial(rebuild, type_)

"""The meaning of each function that a kernel can call without its source."""

import functools

from ..library import REPLACEMENTS, integers
from ..library import builtins as _routines
from ..model.types import scalar_named_by
from ..model.values import static
from . import (
    atomics,
    bits,
    builtins,
    casts,
    compiling,
    dtypes,
    mathematics,
    memory,
    placeholders,
    threads,
    ufuncs,
    warps,
)
from .registry import INTRINSICS, Intrinsic, checked

# Importing each of these registers its functions.
_MODULES = (
    *(_routines, integers, atomics, bits, builtins, casts, compiling, dtypes, mathematics, memory),
    *(placeholders, threads, ufuncs, warps),
)


def find_intrinsic(target: object) -> Intrinsic | None:
    if routine := REPLACEMENTS.get(id(target)):
        return lambda e, arguments, keywords: e.unit.call(e, static(routine), arguments, keywords)
    if scalar := scalar_named_by(target):
        return checked(target, functools.partial(casts.cast, scalar))
    return INTRINSICS.get(id(target))

"""Which of the values that a kernel marks a module's launch may fold."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from ...core.errors import ProteusWarning
from ...core.native import Fold, NativeCode


def with_safe_folds(code: NativeCode, marked: Sequence[Fold]) -> NativeCode:
    """The folds of loaded code rely on a caller in Python, who knows the extent of each array."""
    if names := ", ".join(f"`{each.name}`" for each in marked if each.indirect):
        warnings.warn(
            f"{code.name}: a module's kernel does not fold what {names} points to; pass a struct "
            "by value, or leave the array to the tuner",
            ProteusWarning,
            stacklevel=1,
        )
    folds = tuple(each for each in marked if not each.indirect)
    return replace(code, folds=folds, is_guessed=not folds)

"""Notices that what a queued loop uses has changed, where that can be seen."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from proteus_py import deferred

_MOST_BYTES = 16 << 20  # of a larger array, evenly spaced elements are read


def _state(array: Any) -> object:
    if isinstance(array, np.ndarray):
        step = array.nbytes // _MOST_BYTES * 64 + 1
        raw = np.asarray(array).view(f"V{array.itemsize}")  # a copy of records omits their padding
        return zlib.crc32((raw.flat[::step] if step > 1 else raw).tobytes())
    is_counted = hasattr(array, "is_inference") and not array.is_inference()
    return array._version if is_counted else None  # PyTorch counts the writes to a tensor


class Seal:
    def __init__(self, name: str, effects: deferred.Effects, arrays: Iterable[Any]) -> None:
        self._name, self._effects = name, effects
        self._states = [(array, _state(array)) for array in arrays]

    def problem(self) -> str:
        if not self._effects.is_current():
            what = "a function that it calls was replaced"
        elif self._states and any(_state(array) != state for array, state in self._states):
            what = "other code wrote to one of its arrays"
        else:
            return ""
        return (
            f"`{self._name}` has run too late: {what} while it was queued; "
            "end the block before that, or do it in a loop"
        )

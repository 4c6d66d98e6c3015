"""Lowers a launch whose arrays do not exist yet, to learn which of them it writes."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _runtime
from ..api.decorators import Kernel
from ..core.layout import dense_strides
from ..devices.device_array import DeviceArray
from ..dispatch.folding import table_in
from ..dispatch.recipe import Recipe, leaves_of
from ..dispatch.signature import NO_MEMORY, Argument, Call, read_signature

_SPACING = 1 << 48


class Blank(DeviceArray):
    """A dense array with no memory. Its address tells its number."""

    def __init__(
        self, number: int, shape: tuple[int, ...], dtype: Any, device: int, offset: int = 0
    ) -> None:
        dtype, address = np.dtype(dtype), NO_MEMORY + number * _SPACING + offset
        layout = dtype, dtype.itemsize, shape, dense_strides(shape, dtype.itemsize)
        self._export: Any = (address, *layout, device, False, None, None)


class Probe:
    """A launch as the native code has read it."""

    def __init__(self, kernel: Kernel, launcher: _runtime.Launcher, values: Sequence[Any]) -> None:
        described, self.has_tensors = _runtime.describe_launch(launcher, tuple(values))
        self.kernel, self.call = kernel, Call(*described)
        with kernel._named():
            self.arguments = read_signature(self.call, kernel._names)
        self.blanks: dict[int, Argument] = {}  # by their numbers
        self.real_arrays: list[Argument] = []
        for leaf in leaves_of(self.arguments):
            if leaf.array is None:
                continue
            if self.call.has_memory(leaf):
                self.real_arrays.append(leaf)
            else:
                self.blanks[(self.call.integers(leaf.word, 1)[0] - NO_MEMORY) // _SPACING] = leaf

    def plan(self, target: str | None) -> _runtime.Plan:
        """It raises what the launch would, but compiles nothing."""
        return self.kernel._plan(self.call, target)

    def written(self, recipe: Recipe) -> list[int]:
        """The numbers of the blanks."""
        return [n for n, leaf in self.blanks.items() if leaf.array in recipe.program.written]

    def digest(self, recipe: Recipe, *more: object) -> bytes:
        """The same in every process that traces the same launch, so that a saved graph can name
        no other launch than its own."""
        words = bytearray(self.call.words)
        for array in self.real_arrays:
            words[8 * array.word : 8 * array.word + 8] = bytes(8)
        tables = [table_in(self.call, t) for t in recipe.folding.tables if t in self.real_arrays]
        digest = hashlib.sha256(repr((recipe.program.code, more)).encode())
        for part in (bytes(words), *(table.tobytes() for table in tables)):
            digest.update(part)
        return digest.digest()

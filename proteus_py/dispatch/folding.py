"""Which pieces of a call `specialize` names, and their values."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _runtime
from ..core.errors import LaunchError
from ..core.frozen import frozen
from ..frontend.model import types
from ..frontend.model.objects import composite, rebuild
from ..frontend.model.types import Array, Scalar, Tuple
from ..frontend.source.reads import MAX_CONSTANT_BYTES
from ..frontend.source.routine import Closure, Method
from .signature import HOST, Argument, Call

# In `specialize`, it stands for "auto".
GUESS = "*"
MOST_GUESSED_BYTES = 4096  # of a table

# The names of the launch's sizes, among those of arguments.
BLOCK = "the block's size"
GRID = tuple(f"the grid's size along {axis}" for axis in "xyz")


@frozen
class Folding:
    named: dict[str, Argument]  # by the name in `specialize`
    numbers: tuple[Argument, ...]
    shapes: tuple[Argument, ...]  # arrays whose shape and strides are folded
    tables: tuple[Argument, ...]  # arrays whose contents are
    guessed: frozenset[str] = frozenset()  # the names that nobody asked for
    changing: frozenset[str] = frozenset()  # the names that were taken out
    loose: tuple[Argument, ...] = ()  # the tables among those

    @property
    def names(self) -> list[str]:
        return [
            *(leaf.path for leaf in (*self.numbers, *self.tables)),
            *(f"{leaf.path}.shape" for leaf in self.shapes),
        ]

    def without(self, changing: frozenset[str]) -> "Folding":
        named: dict[str, Argument] = {}
        for name, piece in self.named.items():
            leaves = {leaf.path: leaf for leaf in piece.leaves}
            if name == piece.path and changing & leaves.keys():
                named |= {path: leaf for path, leaf in leaves.items() if path not in changing}
            elif name not in changing:
                named[name] = piece
        return replace(
            self,
            named=named,
            numbers=tuple(leaf for leaf in self.numbers if leaf.path not in changing),
            shapes=tuple(leaf for leaf in self.shapes if f"{leaf.path}.shape" not in changing),
            tables=tuple(leaf for leaf in self.tables if leaf.path not in changing),
            changing=self.changing | changing,
            loose=self.loose + tuple(leaf for leaf in self.tables if leaf.path in changing),
        )


def parameter_in(name: str) -> str:
    return re.split(r"[.\[]", name)[0]


def choose(arguments: Sequence[Argument], names: Sequence[str]) -> Folding:
    by_path = {piece.path: piece for argument in arguments for piece in argument.walk()}
    named: dict[str, Argument] = {}
    whole: dict[str, Argument] = {}
    shapes: dict[str, Argument] = {}
    for name in (*names, *(path for path, piece in by_path.items() if piece.is_marked)):
        if name == GUESS:
            continue
        is_shape = name not in by_path and name.endswith(".shape")
        piece = by_path.get(name.removesuffix(".shape") if is_shape else name)
        if piece is None or (is_shape and piece.array is None):
            given = by_path[parameter_in(name)]
            raise LaunchError(f"`specialize` names `{name}`, but `{given.path}` is {given.type}")
        named[name] = piece
        (shapes if is_shape else whole).update({leaf.path: leaf for leaf in piece.leaves})
    tables = tuple(leaf for leaf in whole.values() if leaf.array is not None)
    for table in tables:
        if table.device != HOST:
            raise LaunchError(
                f"`{table.path}` is on a GPU, and only a host array's contents can be folded; "
                f"pass a NumPy array, or name '{table.path}.shape' in `specialize`"
            )
    numbers = tuple(leaf for leaf in whole.values() if leaf.array is None)
    return Folding(named, numbers, tuple(s for s in shapes.values() if s.path not in whole), tables)


def shape_in(call: Call, array: Argument) -> tuple[int, ...]:
    assert isinstance(array.type, Array)
    return call.integers(array.word + 1, array.type.ndim)


def bytes_in(call: Call, array: Argument) -> int:
    assert isinstance(array.type, Array)
    return array.type.itemsize * math.prod(shape_in(call, array))


def table_in(call: Call, table: Argument) -> np.ndarray[Any, Any]:
    """A read-only copy, in C order."""
    type_, shape, words = table.type, shape_in(call, table), table.words
    assert isinstance(type_, Array)
    if (size := bytes_in(call, table)) > MAX_CONSTANT_BYTES:
        raise LaunchError(
            f"`{table.path}` has {size} bytes, and at most {MAX_CONSTANT_BYTES >> 20} MiB can be "
            f"folded; name '{table.path}.shape' in `specialize` instead"
        )
    contents = _runtime.gather(call.words[8 * words.start : 8 * words.stop], type_.itemsize)
    dtype = type_.element.dtype if isinstance(type_.element, Scalar) else type_.element
    return np.frombuffer(contents, dtype).reshape(shape)


def value_in(call: Call, argument: Argument) -> Any:
    """The Python value of something folded."""
    type_ = argument.type
    if isinstance(type_, Array):
        return table_in(call, argument)
    if isinstance(type_, Tuple):
        items = [value_in(call, piece) for piece in argument.pieces]
        if isinstance(type_.kind, Closure):
            return dict(zip(type_.kind.names, items, strict=True))
        return composite(tuple if type_.kind is Method else type_.kind, items)
    start = 8 * argument.word
    if type_ is types.C64:  # the one type with two parts in a word
        return np.frombuffer(call.words, np.complex64, 1, start)[0]
    return rebuild(type_, call.words[start : start + 8 * len(type_.parts)])


def constants_in(call: Call, folding: Folding) -> dict[str, Any]:
    return {
        name: value_in(call, piece) if name == piece.path else shape_in(call, piece)
        for name, piece in folding.named.items()
    }

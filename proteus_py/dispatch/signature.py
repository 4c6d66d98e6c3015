"""Reads the tokens that describe a call. runtime/python/binding.h defines them."""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import LaunchError
from ..core.frozen import frozen
from ..core.job import Parameter
from ..frontend.language.marks import vacancy
from ..frontend.model import types
from ..frontend.model.types import (
    Array,
    Element,
    Member,
    Scalar,
    Static,
    Tuple,
    Type,
    element_of,
    field_names,
    string_record,
)
from ..frontend.refusal import Refusal
from ..frontend.source.definitions import find_definition, read_lines
from ..frontend.source.routine import Closure, Method
from ..frontend.source.signatures import default_names
from .classify import global_names

BOOL, INT, FLOAT, COMPLEX, SCALAR, ARRAY, TUPLE, ENUM, CLOSURE, STATIC, UNBOUND = range(11)
MARKED, PLACEHOLDER, METHOD = range(11, 14)
ALIGNED, UNIT_LAST, UNIT_FIRST, READ_ONLY, NARROW = 1 << 36, 1 << 37, 1 << 38, 1 << 39, 1 << 63
HOST = -1
NO_MEMORY = 1 << 60  # from this address on, an array only stands in for one that comes later

_BFLOAT16, _OTHER = 254, 255
_WEAK = {BOOL: types.BOOL, INT: types.INT, FLOAT: types.FLOAT, COMPLEX: types.COMPLEX}
_DTYPES: dict[int, np.dtype[Any]] = {
    np.dtype(code).num: np.dtype(code) for code in np.typecodes["All"]
}


class Call(NamedTuple):
    tokens: bytes
    objects: tuple[Any, ...]
    words: bytes
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    counted: bool
    narrow: bool

    @property
    def device(self) -> int:
        return self.tokens[0] - 1

    def integers(self, start: int, count: int) -> tuple[int, ...]:
        return struct.unpack_from(f"{count}q", self.words, 8 * start)

    def has_memory(self, array: "Argument") -> bool:
        return self.integers(array.word, 1)[0] < NO_MEMORY


@frozen
class Argument:
    """An argument, or a piece of one."""

    path: str  # such as `x`, `p.mass` or `pair[0]`
    type: Type
    token: int
    word: int  # where it starts among the call's words
    pieces: tuple["Argument", ...] = ()
    array: int | None = None  # its number among the call's arrays
    is_marked: bool = False  # by jit_variable

    @property
    def device(self) -> int:
        return (self.token >> 24 & 0xFF) - 1

    def walk(self) -> Iterator["Argument"]:
        yield self
        for piece in self.pieces:
            yield from piece.walk()

    @property
    def leaves(self) -> list["Argument"]:
        """The numbers and arrays in it."""
        return [piece for piece in self.walk() if not piece.pieces and piece.type.parts]

    @property
    def parameters(self) -> list[Parameter]:
        """Of a leaf: one for each part of its type."""
        parts, step = self.type.parts, 4 if self.type is types.C64 else 8
        names = [f"{self.path}.{n}" if n else self.path for n in range(len(parts))]
        if isinstance(self.type, Array):
            axes = range(self.type.ndim)
            names[1:] = (f"{self.path}.{what}[{n}]" for what in ("shape", "strides") for n in axes)
        offsets = range(8 * self.word, 8 * self.word + step * len(parts), step)
        return list(map(Parameter, names, parts, offsets))

    @property
    def words(self) -> range:
        """Of a leaf."""
        return range(self.word, self.parameters[-1].offset // 8 + 1)


class _Reader:
    def __init__(self, call: Call) -> None:
        self._tokens = iter(memoryview(call.tokens).cast("Q")[1:])
        self._objects = iter(call.objects)
        self._word = self._arrays = 0

    def _object(self) -> Any:
        next(self._tokens)  # its address
        return next(self._objects)

    def _element(self, token: int) -> Element:
        number = token >> 8 & 0xFF
        if number == _BFLOAT16:
            return types.BF16
        dtype = self._object() if number == _OTHER else _DTYPES[number]
        return string_record(dtype.itemsize) if dtype.kind == "S" else element_of(dtype)

    def _array(self, token: int) -> Array:
        element, alignment = self._element(token), 1 << (token >> 32 & 0xF)
        if isinstance(element, Scalar):
            if alignment < element.size // len(element.parts):
                raise Refusal(
                    f"the array is misaligned for {element}", "pass a copy, or align its buffer"
                )
            alignment = math.gcd(8, element.size // len(element.parts))
        return Array(element, token >> 16 & 0xFF, frozenset([self._arrays]), alignment)

    def _tuple(self, path: str, token: int) -> tuple[Any, list[Argument]]:
        kind = self._object()
        steps = [f".{name}" for name in field_names(kind)] or map("[{}]".format, range(token >> 40))
        return kind if field_names(kind) else tuple, [self.read(path + step) for step in steps]

    def _closure(self, path: str) -> tuple[Any, list[Argument]]:
        code: CodeType = self._object()
        keywords, names, *_ = global_names(code)
        defaults = self.read(f"{path}.__defaults__").pieces
        carried = dict(zip(default_names(code, len(defaults)), defaults, strict=True))
        for name in (*(f"={keyword}" for keyword in keywords), *code.co_freevars, *names):
            carried[name] = self.read(f"{path}.{name.lstrip('=')}")
        carried = {name: piece for name, piece in carried.items() if piece.token != UNBOUND}
        kind = Closure(find_definition(code, read_lines(code)), tuple(carried), None)
        return kind, list(carried.values())

    def _read(self, path: str) -> Argument:
        token = next(self._tokens)
        tag, word = token & 0xFF, self._word
        if tag == MARKED:
            return replace(self._read(path), is_marked=True)
        if tag == PLACEHOLDER:
            return Argument(path, Static(vacancy(self._object(), token >> 40)), token, word)
        if tag in (TUPLE, CLOSURE, METHOD):
            if tag == METHOD:
                kind, pieces = Method, [self.read(path), self.read(f"{path}.self")]
            else:
                kind, pieces = self._tuple(path, token) if tag == TUPLE else self._closure(path)
            return Argument(
                path, Tuple(tuple(p.type for p in pieces), kind), token, word, tuple(pieces)
            )
        if tag in (STATIC, UNBOUND):
            return Argument(path, Static(self._object() if tag == STATIC else None), token, word)
        if tag == ARRAY:
            leaf = Argument(path, self._array(token), token, word, array=self._arrays)
            self._arrays += 1
        elif tag == SCALAR:
            element = self._element(token)
            assert isinstance(element, Scalar)
            leaf = Argument(path, element, token, word)
        else:
            leaf = Argument(
                path, Member(self._object()) if tag == ENUM else _WEAK[tag], token, word
            )
        self._word = leaf.words.stop
        return leaf

    def read(self, path: str) -> Argument:
        try:
            return self._read(path)
        except Refusal as refusal:
            raise LaunchError(
                f"cannot pass argument `{path}`: {refusal.reason}; {refusal.remedy}"
            ) from None


def read_signature(call: Call, names: Sequence[str]) -> tuple[Argument, ...]:
    reader = _Reader(call)
    return tuple(reader.read(name) for name in names)


def with_literals(argument: Argument, literals: dict[str, Static]) -> Argument:
    """Replaces the numbers at the given paths."""
    if not argument.pieces:
        return replace(argument, type=literals.get(argument.path, argument.type))
    assert isinstance(argument.type, Tuple)
    pieces = tuple(with_literals(piece, literals) for piece in argument.pieces)
    type_ = Tuple(tuple(piece.type for piece in pieces), argument.type.kind)
    return replace(argument, type=type_, pieces=pieces)

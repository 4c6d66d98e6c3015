"""Turns the words of a call into those of a precompiled kernel.

Compiled code takes each argument in the type that it was given in, and converts it. A precompiled
kernel takes the declared types, so there the host converts.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..core.abi import TRAILER_BYTES
from ..dispatch.signature import Argument
from ..frontend.model import types
from ..frontend.model.types import Member, Scalar, Type

Adapter = Callable[[bytes], bytes]

# An argument and the type that the kernel takes it in. None stands for a null pointer.
Pair = tuple[Argument | None, Type]

_Step = Callable[[bytes], bytes] | int  # gives some words; or is the number of one to copy


def _converter(word: int, given: Scalar, wanted: Scalar) -> _Step:
    parts: list[np.dtype[Any]] = [wanted.dtype]
    if wanted is types.FLOAT:
        parts.append(types.F32.dtype)
    # An integer gets to a 16-bit float by way of float32, as it does in compiled code.
    is_small_float = wanted.kind == "f" and wanted.bits == 16
    between = types.F32.dtype if given.is_integer and is_small_float else None

    def convert(words: bytes) -> bytes:
        value = np.frombuffer(words, given.dtype, 1, 8 * word)
        with np.errstate(all="ignore"):
            value = (value if between is None else value.astype(between)).astype(wanted.dtype)
            pieces = [value.real, value.imag] if wanted.kind == "c" else map(value.astype, parts)
            return b"".join(piece.tobytes().ljust(8, b"\0") for piece in pieces)

    return convert


def _steps(argument: Argument | None, wanted: Type) -> Iterator[_Step]:
    if argument is None:
        yield lambda words: bytes(8)
        return
    given = types.INT if isinstance(argument.type, Member) else argument.type
    if not isinstance(wanted, Scalar) or (given is wanted and wanted is not types.C64):
        yield from range(argument.word, argument.word + len(wanted.parts))
        return
    assert isinstance(given, Scalar)
    if given is types.FLOAT and wanted in (types.F64, types.F32):
        yield argument.word + (wanted is types.F32)
    elif given.kind in "iu" and wanted.kind in "iu" and given.bits >= wanted.bits:
        yield argument.word  # the low bytes come first
    else:
        yield _converter(argument.word, given, wanted)


def adapter_for(pairs: Sequence[Pair], word_count: int) -> Adapter | None:
    """None if the words are right as they are."""
    steps = [step for pair in pairs for step in _steps(*pair)]
    if steps == list(range(word_count)):
        return None
    steps += range(word_count, word_count + TRAILER_BYTES // 8)
    split = struct.Struct("8s" * (word_count + TRAILER_BYTES // 8)).unpack

    def adapt(data: bytes) -> bytes:
        words = split(data)
        return b"".join([words[s] if isinstance(s, int) else s(data) for s in steps])

    return adapt

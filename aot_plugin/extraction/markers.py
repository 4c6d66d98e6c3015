"""A function's calls of jit_arg, jit_array and jit_object, and what is known of their arguments.

parameters.py finds them in clang's IR, and cuda/lowered/markers.py in the source that nvcc lowers.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from .debug_info import Location

MARKER_SYMBOLS = r"_ZN7proteus\d+jit_(arg|array|object)I"
_MARKER = re.compile(rf"{MARKER_SYMBOLS}|proteus_note_(\w+)_$")
_LARGEST_CONSTANT = 1 << 16


class Piece(NamedTuple):
    """The bytes of a parameter that one IR argument carries."""

    argument: int
    offset: int
    size: int
    indirect: bool = False  # the argument points to them, and is not `byval`


class Parameter(NamedTuple):
    name: str
    type: str
    is_implicit: bool  # such as `this`
    pieces: tuple[Piece, ...]


@dataclass(frozen=True)
class Address:
    """An offset into a variable, and then one more for each pointer that is followed. A number
    that is loaded from an address is written as if it were a pointer."""

    root: Hashable
    offsets: tuple[int, ...] = (0,)

    def moved(self, offset: int) -> "Address":
        return Address(self.root, (*self.offsets[:-1], self.offsets[-1] + offset))


class Place(NamedTuple):
    """An address whose variable is a parameter."""

    parameter: Parameter
    offsets: tuple[int, ...]


@dataclass(frozen=True)
class Factor:
    """A number that is loaded, multiplied by a positive constant, and added to another."""

    source: Address
    scale: int = 1
    shift: int = 0


# What the trace knows of a value. A tuple is the product of its factors.
Known = Address | int | tuple[Factor, ...] | None


def factors_of(value: Known) -> tuple[Factor, ...]:
    return (Factor(value),) if isinstance(value, Address) else value if type(value) is tuple else ()


def computed(opcode: str, left: Known, right: Known) -> Known:
    """Enough for lengths such as 2 * r + 1 and rows * (columns + 1)."""
    if isinstance(left, int) and opcode in ("add", "mul"):
        left, right = right, left
    if not (factors := factors_of(left)):
        return None
    if not isinstance(right, int):
        return factors + factors_of(right) if opcode == "mul" and right else None
    first, *rest = factors
    if opcode in ("add", "sub"):
        first = replace(first, shift=first.shift + (right if opcode == "add" else -right))
    else:
        scale = right if opcode == "mul" else 1 << (right & 63)
        first = Factor(first.source, first.scale * scale, first.shift * scale)
    # Within these bounds, a length that wraps in the program is one that is too large to fold.
    is_small = 0 < first.scale <= _LARGEST_CONSTANT >= abs(first.shift)
    return (first, *rest) if is_small and not (rest and opcode in ("add", "sub")) else None


@dataclass(frozen=True)
class Marker:
    """A call of jit_arg, jit_array or jit_object. None stands for what could not be followed."""

    kind: str
    location: Location
    subject: Place | None
    size: int | None  # of the value, or of one element
    count: int | tuple[tuple[Place | None, Factor], ...]  # a product; empty if it is unknown
    is_conditional: bool


def marker_kind(symbol: str) -> str | None:
    found = _MARKER.match(symbol)
    return (found[1] or found[2]) if found else None


class Trace:
    """What is known of a function's variables, while its code is followed in order."""

    def __init__(self, parameters: dict[Hashable, Parameter]) -> None:
        self.parameters = parameters  # by the root of their address
        self.markers: list[Marker] = []
        self._memory: dict[Address, Known] = {}
        self._unknown: set[Hashable] = set()

    def _place(self, value: Known) -> Place | None:
        if isinstance(value, Address) and value.root in self.parameters:
            return Place(self.parameters[value.root], value.offsets)
        return None

    def _load(self, address: Known) -> Known:
        if not isinstance(address, Address) or address.root in self._unknown:
            return None
        if address in self._memory or address.root not in self.parameters:
            return self._memory.get(address)
        return Address(address.root, (*address.offsets, 0))

    def _add_marker(
        self, kind: str, arguments: list[Known], location: Location, is_conditional: bool
    ) -> None:
        subject, *others, size = arguments
        if kind == "arg" and isinstance(subject, Address) and not self._place(subject):
            copied = self._load(subject)  # a local or a temporary may be a parameter's copy
            if isinstance(copied, Address) and copied.offsets[-1] == 0 and copied.offsets[:-1]:
                subject = Address(copied.root, copied.offsets[:-1])
        count = others[0] if others else 1
        factors = tuple((self._place(factor.source), factor) for factor in factors_of(count))
        self.markers.append(
            Marker(
                kind,
                location,
                self._place(subject),
                size if isinstance(size, int) else None,
                count if isinstance(count, int) else factors,
                is_conditional,
            )
        )

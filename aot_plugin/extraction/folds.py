"""Turns what the user asked to fold into the bytes that each launch reads."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

from proteus_py.core.errors import CompileError
from proteus_py.core.fold_rule import MOST_GUESSES
from proteus_py.core.folded_memory import MayChange, Writes, check_unwritten, filled, padding_of
from proteus_py.core.native import CType, Fold

from .annotations import Annotation
from .debug_info import Location, Member
from .lambdas import Lambdas
from .markers import Factor, Marker, Parameter, Piece, Place
from .values import Value, numbers_in, parts_of


class Types(Protocol):
    """The source's types, each named by a node. They come from debug info, or from nvcc's C."""

    def c_type(self, type_: str) -> CType: ...
    def is_trivially_copyable(self, type_: str) -> bool: ...
    def pointee(self, type_: str) -> str | None: ...
    def element(self, type_: str) -> str | None: ...
    def members(self, type_: str) -> Iterable[Member]: ...


class Folds:
    """Collects those of one function. What would be unsafe is left out, with a warning."""

    def __init__(
        self,
        name: str,
        debug: Types,
        has_x87: bool,
        writes_through: Callable[[int], Writes],
        protected: Callable[[Fold], Fold],
    ) -> None:
        """`protected` adds the checks that a fold of memory needs, or raises MayChange."""
        self._name, self._debug, self._has_x87 = name, debug, has_x87
        self._writes_through, self._protected = writes_through, protected
        self.folds: list[Fold] = []
        self.warnings: list[str] = []

    def _warn(self, location: Location, subject: str, reason: str) -> None:
        self.warnings.append(f"{location}: {subject} is not folded in {self._name}: {reason}")

    def _require_copyable(self, location: Location, name: str, type_: str) -> None:
        if not self._debug.is_trivially_copyable(type_):
            raise CompileError(
                f"{location}: '{name}' of {self._name} cannot be folded, because its type, "
                f"{self._debug.c_type(type_).name or 'an array'}, is not trivially copyable; fold "
                "a number, an enum, a pointer or a plain struct"
            )

    def _add(
        self, fold: Fold, location: Location, is_immutable: bool = False, is_copy: bool = False
    ) -> None:
        """Even what is immutable is written once, perhaps here, if this is a constructor.
        Nothing else points to a copy that was made for the call."""
        if fold.indirect:
            try:
                check_unwritten(fold, self._writes_through(fold.argument), is_immutable)
            except MayChange as change:
                self._warn(location, f"'{fold.name}'", str(change))
                return
            try:
                if not (is_immutable or is_copy):
                    fold = self._protected(fold)
            except MayChange as change:
                remedy = "if it never changes during the call, declare the parameter __restrict"
                self._warn(location, f"'{fold.name}'", f"{change}; {remedy}")
                return
        fold = replace(fold, padding=padding_of(fold.type, self._has_x87))
        is_empty = sum(size for _, size in fold.padding) == fold.type.size
        if not is_empty and all(replace(other, name=fold.name) != fold for other in self.folds):
            self.folds.append(fold)

    def add_own(
        self, value: Value, pieces: tuple[Piece, ...], location: Location, is_immutable: bool
    ) -> None:
        """Folds bytes of a parameter itself, in parts where they arrive in several arguments."""
        start, end = value.offset, value.offset + value.type.size
        touched = [p for p in pieces if p.offset < end and start < p.offset + p.size]
        for piece in touched:
            low, high = max(start, piece.offset), min(end, piece.offset + piece.size)
            if (low, high) != (start, end) and value.type.kind in ("struct", "array"):
                for part in parts_of(value):
                    self.add_own(part, pieces, location, is_immutable)
                return
            type_ = value.type if (low, high) == (start, end) else CType("opaque", high - low)
            name = value.name if low == start else f"{value.name}+{low - start}"
            fold = Fold(name, type_, piece.argument, low - piece.offset, piece.indirect)
            self._add(fold, location, is_immutable, is_copy=True)

    def add_annotated(self, annotation: Annotation, parameters: list[Parameter]) -> None:
        declared = [parameter for parameter in parameters if not parameter.is_implicit]
        location = annotation.location
        for index in annotation.indices:
            if not 1 <= index <= len(declared):
                names = ", ".join(f"{i} is '{p.name}'" for i, p in enumerate(declared, 1))
                raise CompileError(
                    f"{location}: the annotation of {self._name} names argument {index}, which is "
                    f"out of range: {names or 'it has none'}"
                )
            parameter = declared[index - 1]
            type_ = self._debug.c_type(parameter.type)
            if type_.kind == "reference":
                raise CompileError(
                    f"{location}: '{parameter.name}' of {self._name} cannot be folded, because it "
                    "is a reference; pass it by value, or if nothing changes it during the call, "
                    f"put proteus::jit_object({parameter.name}) in the body"
                )
            self._require_copyable(location, parameter.name, parameter.type)
            if not parameter.pieces and 1 in filled(type_, self._has_x87):
                reason = "it arrives as another type, as in a definition with no prototype"
                if type_.kind == "array":  # only a vector is passed by value
                    reason = "a vector of three elements has padding; give it four"
                self._warn(location, f"'{parameter.name}'", reason)
            self.add_own(Value(parameter.name, type_, 0), parameter.pieces, location, False)

    def add_guessed(self, parameter: Parameter, worthwhile: set[tuple[int, int]]) -> None:
        """Folds the numbers in a parameter that is passed by value, if they are among these
        arguments and offsets."""
        end = 0  # bit-fields share their bytes
        for value in numbers_in(Value(parameter.name, self._debug.c_type(parameter.type), 0)):
            for piece in parameter.pieces:
                offset = value.offset - piece.offset
                is_inside = not piece.indirect and 0 <= offset <= piece.size - value.type.size
                # A small struct may arrive as one integer.
                matters = (piece.argument, offset) in worthwhile or (
                    piece.size <= 8 and (piece.argument, 0) in worthwhile
                )
                if is_inside and matters and value.offset >= end:
                    end = value.offset + value.type.size
                    self.folds.append(Fold(value.name, value.type, piece.argument, offset))
        del self.folds[MOST_GUESSES:]

    def add_captures(self, lambdas: Lambdas, parameter: Parameter) -> None:
        is_pointer = self._debug.pointee(parameter.type) is not None
        for closure in lambdas.received_as(parameter.type, parameter.is_implicit):
            is_immutable = not lambdas.is_mutable(closure.type)
            path = closure.path if parameter.is_implicit else (parameter.name, *closure.path)
            for capture in lambdas.captures(closure.type):
                name, location = ".".join((*path, capture.name)), lambdas.location(capture)
                self._require_copyable(location, name, capture.type)
                type_ = self._debug.c_type(capture.type)
                value = Value(name, type_, closure.offset + capture.offset)
                if not is_pointer:
                    self.add_own(value, parameter.pieces, location, is_immutable)
                for piece in parameter.pieces if is_pointer else ():
                    fold = Fold(name, type_, piece.argument, value.offset, indirect=True)
                    self._add(fold, location, is_immutable)

    def _find(self, name: str, type_: str, offset: int, size: int | None) -> tuple[str, str | None]:
        """The name and type of the outermost part at this offset with this size. With no size, of
        the pointer there."""
        is_pointer = self._debug.pointee(type_) is not None
        if offset == 0 and (is_pointer if size is None else self._debug.c_type(type_).size == size):
            return name, type_
        for member in self._debug.members(type_):
            if 0 <= offset - member.offset < self._debug.c_type(member.type).size:
                inner = ".".join(filter(None, (name, member.name)))
                found = self._find(inner, member.type, offset - member.offset, size)
                if found[1]:
                    return found
        if (element := self._debug.element(type_)) and size:
            return self._find(name, element, offset % size, size)
        return name, None

    def _subject(self, marker: Marker, place: Place, size: int) -> Value:
        name, type_ = place.parameter.name, place.parameter.type
        if len(place.offsets) > 1:
            name, pointer = self._find(name, type_, place.offsets[0], None)
            type_ = self._debug.pointee(pointer or "") or ""
            name = "" if place.parameter.is_implicit else name
        offset = place.offsets[-1]
        is_element = marker.kind == "array" and self._debug.c_type(type_).size == size
        name, found = self._find(name, type_, 0 if is_element else offset, size)
        name = name or place.parameter.name
        if found is None:
            return Value(name, CType("opaque", size), offset)
        self._require_copyable(marker.location, name, found)
        return Value(name, self._debug.c_type(found), offset)

    def _count_factors(
        self, product: tuple[tuple[Place | None, Factor], ...]
    ) -> tuple[tuple[int, int, int, int], ...]:
        """Empty unless each comes from an integer parameter, as the function received it."""
        factors = []
        for place, factor in product:
            if not place or len(place.offsets) != 2:
                return ()
            piece = _whole_argument(place.parameter, place.offsets[0])
            if not piece or self._debug.c_type(place.parameter.type).kind not in ("int", "uint"):
                return ()
            factors.append((piece.argument, piece.size, factor.scale, factor.shift))
        return tuple(factors)

    def add_marked(self, marker: Marker) -> None:
        place, count, location = marker.subject, marker.count, marker.location
        call = f"the value given to jit_{marker.kind}"
        if place is None or marker.size is None or len(place.offsets) > 2:
            reason = "it is not a parameter as the function received it, or a member of one"
            self._warn(location, call, f"{reason}; pass it as a parameter of its own")
            return
        value = self._subject(marker, place, marker.size)
        subject = f"'{value.name}'"
        if len(place.offsets) == 1:
            if isinstance(count, int) and marker.kind == "array":
                array = CType("array", max(count, 0) * marker.size, element=value.type)
                value = replace(value, type=array)
            if isinstance(count, int):
                self.add_own(value, place.parameter.pieces, location, False)
            else:
                self._warn(location, subject, "it is held by value; use jit_arg for all of it")
            return
        pointer = _whole_argument(place.parameter, place.offsets[0])
        factors = () if isinstance(count, int) else self._count_factors(count)
        is_always_there = marker.kind != "array" and (
            place.parameter.is_implicit
            or self._debug.c_type(place.parameter.type).kind == "reference"
        )
        if pointer is None or self._debug.pointee(place.parameter.type) is None:
            self._warn(location, subject, "the pointer is inside a struct; pass it on its own")
        elif not factors and not isinstance(count, int):
            reason = "its length is neither a constant nor like n, 2 * r + 1 or m * n of parameters"
            self._warn(location, subject, f"{reason}; pass the length as a parameter of its own")
        elif marker.is_conditional and not is_always_there:
            reason = f"it is read before each call, but only some reach jit_{marker.kind}"
            self._warn(location, subject, f"{reason}; move that to the top of the function")
        else:
            fold = Fold(value.name, value.type, pointer.argument, value.offset, indirect=True)
            if factors:
                argument, size, *_ = factors[0]
                fold = replace(fold, count_argument=argument, count_bytes=size)
                is_plain = factors == ((argument, size, 1, 0),)
                self._add(fold if is_plain else replace(fold, count_factors=factors), location)
            elif isinstance(count, int) and count > 0:
                self._add(replace(fold, count=count), location)


def _whole_argument(parameter: Parameter, offset: int) -> Piece | None:
    """The one IR argument that a scalar parameter arrives in."""
    is_whole = len(parameter.pieces) == 1 and offset == 0 and parameter.pieces[0].size <= 8
    return parameter.pieces[0] if is_whole else None

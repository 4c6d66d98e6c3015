"""Puts the folded values into the entry point.

An argument is replaced where it arrives. Memory, be it a struct passed by value or what a pointer
points to, is left where it is, and each load from a known place in it is replaced. So a large
struct is never copied, pointers keep their identity, and reading past the folded part is right.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...core.errors import CompileError
from ...core.ir_syntax import NAME, byte_string, closing, leading_type, spelled, split, value_of
from ...core.native import NativeCode
from ...core.places import Place, through_locals
from .text import LOCAL, Function

_DERIVING = re.compile(rf"(%{NAME}) = (getelementptr|phi|select|addrspacecast) (.*)")
_STEP = re.compile(rf"(?:\w+ )*i8, ptr (%{NAME}), i\d+ (-?\d+)")
_LOAD = re.compile(rf"(%{NAME}) = load (?!atomic |volatile )(.*)")
_COPY = re.compile(r"(?:tail )?call void @llvm\.mem(?:cpy|move)\.p0\.p0\.i\d+\(")
_SCALAR_BYTES = {"half": 2, "bfloat": 2, "float": 4, "double": 8, "x86_fp80": 10, "fp128": 16}


class _Piece(NamedTuple):
    offset: int
    data: bytes
    is_table: bool = False  # it may be indexed


def _size(type_: str) -> int | None:
    if vector := re.fullmatch(r"<(\d+) x (.*)>", type_):
        element = _size(vector[2])
        return None if element is None or vector[2] == "i1" else int(vector[1]) * element
    if type_[0] == "i":
        return -(-int(type_[1:]) // 8)
    return 8 if type_.startswith("ptr") else _SCALAR_BYTES.get(type_)


def _within(pieces: Sequence[_Piece], start: int, size: int) -> list[_Piece]:
    """The parts of `pieces` in a range, with offsets from its start."""
    parts = (
        _Piece(max(at - start, 0), data[max(start - at, 0) : max(start + size - at, 0)])
        for at, data, _ in pieces
    )
    return [part for part in parts if part.data]


def derived_pointers(
    function: Function, bases: Sequence[str], only_steps: bool = False
) -> dict[str, int | None]:
    """The pointers that may be computed from `bases`, with their offsets where they are known.
    With `only_steps`, those that must be."""
    offsets: dict[str, int | None] = dict.fromkeys(bases, 0)
    users = defaultdict(list)
    for match in filter(None, map(_DERIVING.fullmatch, function.lines)):
        if match[2] == "getelementptr":
            users[value_of(split(match[3])[1])].append(match)
        elif match[2] == "addrspacecast":
            users[value_of(match[3].rpartition(" to ")[0])].append(match)
        elif not only_steps:
            for operand in LOCAL.findall(match[3]):
                users[operand].append(match)
    waiting = list(bases)
    while waiting:
        for match in users[source := waiting.pop()]:
            if match[1] not in offsets:
                step, before = _STEP.fullmatch(match[3]), offsets[source]
                known = match[2] == "getelementptr" and before is not None
                offsets[match[1]] = (before or 0) + int(step[2]) if step and known else None
                waiting.append(match[1])
    return offsets


class _Folding:
    def __init__(self, entry: Function, is_kernel: bool) -> None:
        self._entry, self._is_kernel = entry, is_kernel
        self._numbers = itertools.count()
        self._allocations: list[str] = []
        self._arrivals: list[str] = []
        self._variables: dict[str, str] = {}
        self.tables: dict[bytes, str] = {}

    def _name(self) -> str:
        return f"%fold.{next(self._numbers)}"

    def _table(self, data: bytes) -> str:
        return self.tables.setdefault(data, f"@pj_table{len(self.tables)}")

    def _write(self, base: str, pieces: Sequence[_Piece]) -> Iterator[str]:
        for offset, data, _ in pieces:
            yield f"{(at := self._name())} = getelementptr i8, ptr {base}, i64 {offset}"
            yield (
                f"call void @llvm.memcpy.p0.p0.i64(ptr {at}, ptr {self._table(data)}, "
                f"i64 {len(data)}, i1 false)"
            )

    def _patched(self, name: str, type_: str, given: str, pieces: list[_Piece]) -> Iterator[str]:
        """Defines `name` as `given` with some bytes replaced. LLVM removes the trip to memory."""
        offset, data, _ = pieces[0]
        if type_ == "i1":
            yield f"{name} = trunc i8 {data[0] & 1} to i1"
        elif self._is_kernel and type_ == "ptr" and (offset, len(data)) == (0, 8) and any(data):
            # As any pointer that the host passes, it is one to global memory.
            address = f"inttoptr (i64 {int.from_bytes(data, 'little')} to ptr addrspace(1))"
            yield f"{name} = addrspacecast ptr addrspace(1) {address} to ptr"
            yield f"{(test := self._name())} = icmp ne ptr {name}, null"
            yield f"call void @llvm.assume(i1 {test})"
        else:
            room = max(piece.offset + len(piece.data) for piece in pieces)
            slot = self._name()
            self._allocations.append(f"{slot} = alloca {{{type_}, [{room} x i8]}}, align 64")
            yield f"store {type_} {given}, ptr {slot}"
            yield from self._write(slot, pieces)
            yield f"{name} = load {type_}, ptr {slot}"

    def argument(self, number: int, pieces: list[_Piece]) -> None:
        parameter = self._entry.parameters[number]
        name, given = value_of(parameter), self._name()
        self._entry.parameters[number] = parameter.removesuffix(name) + given
        self._arrivals += self._patched(name, leading_type(parameter), given, pieces)

    def own_copy(self, base: str, pieces: list[_Piece]) -> None:
        """For a struct that the function changes."""
        self._arrivals += self._write(base, pieces)

    def _redirect(self, base: str, pointer: str, size: int, table: _Piece) -> tuple[str, str]:
        """A name, and the lines that define `{name}.folds`: whether the offset has become known and
        is in range. LLVM gives up on `is.constant` after it has unrolled, before it vectorizes."""
        n = self._name()
        lines = f"""{n}.base = ptrtoint ptr {base} to i64
{n}.at = ptrtoint ptr {pointer} to i64
{n}.distance = sub i64 {n}.at, {n}.base
{n}.offset = sub i64 {n}.distance, {table.offset}
{n}.known = call i1 @llvm.is.constant.i64(i64 {n}.offset)
{n}.inside = icmp ule i64 {n}.offset, {len(table.data) - size}
{n}.folds = and i1 {n}.known, {n}.inside
{n}.constant = getelementptr i8, ptr {self._table(table.data)}, i64 {n}.offset"""
        return n, lines

    def _load(
        self, load: re.Match[str], base: str, offsets: dict[str, int | None], pieces: list[_Piece]
    ) -> list[str]:
        type_, address, *rest = split(load[2])
        pointer, size = value_of(address), _size(type_)
        if pointer not in offsets or size is None or leading_type(address) != "ptr":
            return []
        if (offset := offsets[pointer]) is not None:
            given, known = self._name(), _within(pieces, offset, size)
            patch = list(self._patched(load[1], type_, given, known)) if known else []
            return patch and [f"{given} = load {load[2]}", *patch]
        lines, chosen = [], pointer
        for piece in pieces:
            if piece.is_table and len(piece.data) >= size:
                n, test = self._redirect(base, pointer, size, piece)
                lines += [test, f"{n} = select i1 {n}.folds, ptr {n}.constant, ptr {chosen}"]
                chosen = n
        return lines and [*lines, ", ".join([f"{load[1]} = load {type_}", f"ptr {chosen}", *rest])]

    def _copy(
        self, line: str, opening: int, offsets: dict[str, int | None], pieces: list[_Piece]
    ) -> list[str]:
        target, source, length, is_volatile = split(line[opening + 1 : closing(line, opening)])
        offset, size, start = offsets.get(value_of(source)), value_of(length), value_of(target)
        if offset is None or not size.isdecimal() or start[0] != "%" or "true" in is_volatile:
            return []
        return [line, *self._write(start, _within(pieces, offset, int(size)))]

    def memory(self, base: str, pieces: list[_Piece], is_loaded: bool = False) -> None:
        # A pointer that was loaded may not be there yet where another path joins its own.
        offsets, lines = derived_pointers(self._entry, [base], only_steps=is_loaded), []
        for line in self._entry.lines:
            if load := _LOAD.fullmatch(line):
                lines += self._load(load, base, offsets, pieces) or [line]
            elif copy := _COPY.match(line):
                lines += self._copy(line, copy.end() - 1, offsets, pieces) or [line]
            else:
                lines.append(line)
        self._entry.lines = lines

    def _pointers_at(self, bases: Sequence[str], offset: int) -> list[str]:
        offsets = derived_pointers(self._entry, bases, only_steps=True)
        loads = ((m[1], split(m[2])) for m in map(_LOAD.fullmatch, self._entry.lines) if m)
        return [
            name
            for name, (type_, at, *_) in loads
            if type_ == "ptr" and offsets.get(value_of(at)) == offset
        ]

    def _root(self, root: int | str) -> str:
        if isinstance(root, int):
            return value_of(self._entry.parameters[root])
        if root not in self._variables:
            name = self._variables[root] = self._name() + ".root"
            first, self._entry.lines = through_locals(self._entry.lines, spelled(root), name)
            # The optimizer may have dropped the variable, with the last use of it.
            if any(name in line for line in self._entry.lines):
                self._entry.prepend(first)
        return self._variables[root]

    def placed(self, found: Sequence[tuple[Place, _Piece]]) -> None:
        groups: defaultdict[Place, list[_Piece]] = defaultdict(list)
        for place, piece in found:
            if place.offsets:
                groups[Place(place.root, place.offsets[:-1])].append(piece)
            else:
                test, relation = self._name(), "ne" if any(piece.data) else "eq"
                self._arrivals.append(
                    f"{test} = icmp {relation} ptr {self._root(place.root)}, null"
                )
                self._arrivals.append(f"call void @llvm.assume(i1 {test})")
        # All are found first, since replacing a load hides it.
        bases = {route: [self._root(route.root)] for route in groups}
        for route in groups:
            for offset in route.offsets:
                bases[route] = self._pointers_at(bases[route], offset)
        for route, pieces in groups.items():
            for base in bases[route]:
                self.memory(base, pieces, is_loaded=bool(route.offsets))

    def finish(self) -> str:
        self._entry.prepend([*self._allocations, *self._arrivals])
        return "\n".join(
            f"{name} = private unnamed_addr constant {byte_string(data)}, align 64"
            for data, name in self.tables.items()
        )


def has_tables(code: NativeCode, values: Sequence[bytes | None]) -> bool:
    return any(value and _is_table(code, number) for number, value in enumerate(values))


def _is_table(code: NativeCode, number: int) -> bool:
    fold = code.folds[number]
    return fold.count != 1 or fold.count_argument >= 0 or fold.type.kind in ("struct", "array")


def fold_values(entry: Function, code: NativeCode, values: Sequence[bytes | None]) -> str:
    """Returns the definitions that the entry point now needs."""
    in_value: defaultdict[int, list[_Piece]] = defaultdict(list)
    in_memory: defaultdict[int, list[_Piece]] = defaultdict(list)
    placed: list[tuple[Place, _Piece]] = []
    for number, (fold, value) in enumerate(zip(code.folds, values, strict=True)):
        if place := fold.place:
            start = place.offsets[-1] if place.offsets else 0
            placed += [(place, _Piece(start, value, _is_table(code, number)))] if value else []
            continue
        if not 0 <= fold.argument < len(entry.parameters):
            raise CompileError(f"{code.name} has no argument for `{fold.name}`; build it again")
        is_memory = fold.indirect or re.search(r" by(val|ref)\(", entry.parameters[fold.argument])
        if value:
            piece = _Piece(fold.offset, value, _is_table(code, number))
            (in_memory if is_memory else in_value)[fold.argument].append(piece)
    folding = _Folding(entry, code.is_kernel)
    folding.placed(placed)
    for number, pieces in in_memory.items():
        *words, base = split(parameter := entry.parameters[number], " ")
        if " byval(" in parameter and not {"readonly", "readnone", '"nvvm.grid_constant"'} & {
            *words
        }:
            folding.own_copy(base, pieces)
        else:
            folding.memory(base, pieces)
    for number, pieces in in_value.items():
        folding.argument(number, pieces)
    return folding.finish()

"""Puts the values that a launch knows into the function that takes them.

An argument is replaced where it arrives. Memory, be it a struct passed by value or what a pointer
points to, is left where it is, and each load from a known place in it is replaced. So a large
struct is never copied, pointers keep their identity, and reading past the folded part is right.
"""

import enum
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ... import ir
from ...ir import Builder, Call, Function, Instruction, Parameter, Value, types
from ...ir.types import I1, I64, PTR, VOID
from ..analysis.addresses import Addresses, derived_pointers
from ..analysis.effects import COPIES
from ..analysis.regions import regions_in

_GLOBAL_POINTER = types.pointer(1)
_UNCHANGED = ("readonly", "readnone", "nvvm.grid_constant")

_Tables = dict[tuple[str, bytes], Value]  # the constants that have been added to the module


class Where(enum.Enum):
    VALUE = enum.auto()  # in the argument itself
    MEMORY = enum.auto()  # in what it points to
    COPY = enum.auto()  # it is all that the pointer reaches, so a constant copy can take its place
    PRESENCE = enum.auto()  # the one byte says whether the pointer is other than null


@dataclass(frozen=True)
class Known:
    """Bytes that a function finds in one place, and that stay the same until it returns."""

    root: int | str  # the number of an argument, or the name of a global variable
    where: Where
    data: bytes
    offset: int = 0
    path: tuple[int, ...] = ()  # the offsets of the pointers to follow first, from the root on
    is_table: bool = False  # it may be indexed


def _within(pieces: Sequence[Known], start: int, size: int) -> list[Known]:
    """The parts of `pieces` in a range, with offsets from its start."""
    parts = (
        replace(
            each,
            offset=max(each.offset - start, 0),
            data=each.data[max(start - each.offset, 0) : max(start + size - each.offset, 0)],
        )
        for each in pieces
        if each.offset < start + size
    )
    return [part for part in parts if part.data]


def _reads_at(each: Instruction, pointer: Value) -> bool:
    """Whether it is a load or a copy from there that is neither volatile nor atomic."""
    if each.operation in COPIES:
        return each.operands[1] is pointer and each.operands[3] is ir.FALSE
    return each.opcode == "load" and each.is_plain_access


def _is_changed_copy(base: Value) -> bool:
    """Whether it is a struct that was passed by value, and that the function may write to."""
    attributes = base.attributes if isinstance(base, Parameter) else ir.NO_ATTRIBUTES
    return "byval" in attributes and not attributes & _UNCHANGED


class _Folding:
    def __init__(self, function: Function, is_gpu: bool, tables: _Tables) -> None:
        self._function, self._module, self._is_gpu = function, function.module, is_gpu
        self._layout = ir.DataLayout(self._module)
        self._own = set(function.instructions())
        self._regions, self._tables = list(regions_in(function)), tables
        self._entry = Builder.at_entry(function)

    def _constant(self, data: bytes, name: str = "table") -> Value:
        if (name, data) not in self._tables:
            text, symbol = ir.byte_string(data), f"{name}.{len(self._module.globals)}"
            made = self._module.add(ir.Variable(symbol, text.type, text, "constant", "private"))
            made.qualifiers, made.options = ("unnamed_addr",), {"align": "64"}
            self._tables[name, data] = made
        return self._tables[name, data]

    def _write(self, base: Value, pieces: Sequence[Known], build: Builder) -> None:
        for each in pieces:
            target, size = build.offset(base, each.offset), ir.integer(I64, len(each.data))
            source = self._constant(each.data, "bytes")
            build.intrinsic("llvm.memcpy", VOID, target, source, size, ir.FALSE)

    def _scalar(self, type_: ir.Type, data: bytes, build: Builder) -> Value:
        bits = ir.integer(types.integer(8 * len(data)), int.from_bytes(data, "little"))
        if type_.kind == "integer":
            return ir.integer(type_, int.from_bytes(data, "little"))
        if type_.kind == "float":
            return ir.Expression("bitcast", type_, [bits])
        if not (self._is_gpu and type_ is PTR and any(data)):
            return ir.Expression("inttoptr", type_, [bits])
        # As any pointer that the host passes, it is one to global memory.
        flat = build.cast("addrspacecast", ir.Expression("inttoptr", _GLOBAL_POINTER, [bits]), PTR)
        build.assume(build.compare("ne", flat, ir.NULL))
        return flat

    def _patch(self, given: Value, pieces: Sequence[Known], build: Builder) -> None:
        """Replaces some of the bytes of a value. LLVM removes the trip through memory."""
        type_, users, size = given.type, given.users, self._layout.stored_size(given.type)
        first, *_ = pieces = _within(pieces, 0, size) or [replace(pieces[0], data=b"")]
        if type_.kind in ("integer", "float", "pointer") and len(first.data) == size:
            patched = self._scalar(type_, first.data, build)
        else:
            slot = Builder.at_entry(self._function).alloca(type_, 64)
            build.store(given, slot)
            self._write(slot, pieces, build)
            patched = build.load(type_, slot)
        for user in users:
            user.replace_operand(given, patched)

    def _redirect(self, load: Instruction, base: Value, table: Known, pointer: Value) -> None:
        """Reads from the table wherever the offset becomes known and is in range. LLVM gives up on
        `is.constant` after it has unrolled, before it vectorizes."""
        build, size = Builder.before(self._module, load), self._layout.stored_size(load.type)
        if pointer.type is not base.type:
            base = build.cast("addrspacecast", base, pointer.type)
        at, start = (build.cast("ptrtoint", each, I64) for each in (pointer, base))
        offset = build.binary("sub", build.binary("sub", at, start), table.offset)
        is_known = build.intrinsic("llvm.is.constant", I1, offset)
        folds = build.binary("and", is_known, build.compare("ule", offset, len(table.data) - size))
        constant = build.offset(self._constant(table.data), offset)
        if pointer.type is not PTR:
            constant = build.cast("addrspacecast", constant, pointer.type)
        load.set_operand(0, build.select(folds, constant, load.address))

    def _reads(self, base: Value, is_certain: bool) -> Iterator[tuple[Instruction, int | None]]:
        """Each load or copy from what `base` may point to, with its offset if that is known."""
        addresses = Addresses(self._module)
        for pointer in derived_pointers([base], is_certain):
            root, at = addresses.fixed(pointer) or (None, None)
            offset = at if root is base else None
            for user in pointer.users if pointer.type in (PTR, _GLOBAL_POINTER) else ():
                if isinstance(user, Instruction) and user in self._own and _reads_at(user, pointer):
                    yield user, offset

    def memory(self, base: Value, pieces: Sequence[Known]) -> None:
        # A pointer that was loaded may not be there yet where another path joins its own.
        for read, offset in list(self._reads(base, is_certain=isinstance(base, Instruction))):
            after = Builder.after(self._module, read)
            if isinstance(read, Call):
                target, _, length, _ = read.arguments
                if offset is not None and isinstance(length, ir.Integer):
                    self._write(target, _within(pieces, offset, length.value), after)
            elif read.type.kind in ("integer", "float", "pointer", "vector"):
                size, pointer = self._layout.stored_size(read.type), read.address
                if offset is None:
                    for table in (p for p in pieces if p.is_table and len(p.data) >= size):
                        self._redirect(read, base, table, pointer)
                elif known := _within(pieces, offset, size):
                    self._patch(read, known, after)

    def pointers(self, root: Value, path: Sequence[int]) -> list[Value]:
        """The loads that fetch the pointer at the end of the path."""
        found = [root]
        for offset in path:
            reads = [each for base in found for each in self._reads(base, is_certain=True)]
            found = [read for read, at in reads if at == offset and read.type is PTR]
        return found

    def passed_on(self, root: Value, pieces: Sequence[Known]) -> Iterator[tuple[Function, Known]]:
        """What each parallel region knows of the memory, from the pointers to it that it gets."""
        if not self._regions:
            return
        addresses, path = Addresses(self._module), pieces[0].path
        shared = [(region, each) for region in self._regions for each in region.shared]
        for depth in range(len(path) + 1):
            bases = self.pointers(root, path[:depth])
            for region, (given, parameter) in shared:
                base, start = addresses.fixed(given) or (None, 0)
                if base not in bases or len(region.body.users) > 1:
                    continue
                number = region.body.parameters.index(parameter)
                for each in pieces:
                    first, *later = *path[depth:], each.offset
                    *rest, offset = first - start, *later
                    yield region.body, replace(each, root=number, path=tuple(rest), offset=offset)

    def fold(self, base: Value, where: Where, pieces: Sequence[Known]) -> None:
        if where is Where.VALUE:
            self._patch(base, pieces, self._entry)
        elif where is Where.COPY:
            base.replace_with(self._constant(pieces[0].data))
        elif where is Where.PRESENCE:
            relation = "ne" if any(pieces[0].data) else "eq"
            self._entry.assume(self._entry.compare(relation, base, ir.NULL))
        elif _is_changed_copy(base):
            self._write(base, pieces, self._entry)
        else:
            self.memory(base, pieces)


def _fold(function: Function, known: Sequence[Known], is_gpu: bool, tables: _Tables) -> None:
    groups = defaultdict(list)
    for each in known:
        groups[each.where, each.root, each.path].append(each)
    folding, found = _Folding(function, is_gpu, tables), []
    in_regions = defaultdict(list)
    # All are found first, since replacing a load hides it. The optimizer may have dropped a
    # variable, with the last use of it.
    for (where, root, path), pieces in groups.items():
        start = (
            function.parameters[root]
            if isinstance(root, int)
            else function.module.globals.get(root)
        )
        found += [(base, where, pieces) for base in folding.pointers(start, path)] if start else []
        if start and where is Where.MEMORY and not _is_changed_copy(start):
            for body, each in folding.passed_on(start, pieces):
                in_regions[body].append(each)
    # A pointer's own value goes last, or the memory behind it could not be told from other memory.
    for base, where, pieces in sorted(found, key=lambda each: each[1] is Where.VALUE):
        folding.fold(base, where, pieces)
    for body, passed in in_regions.items():
        _fold(body, passed, is_gpu, tables)


def fold_values(function: Function, known: Sequence[Known], is_gpu: bool) -> None:
    if known:
        _fold(function, known, is_gpu, {})

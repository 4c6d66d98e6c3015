"""Which bytes a function may change through a pointer."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from proteus_py import ir
from proteus_py.compiler.analysis.addresses import Addresses
from proteus_py.compiler.analysis.effects import (
    BULK_WRITES,
    COPIES,
    argument_attributes,
    may_write_through,
)
from proteus_py.compiler.analysis.regions import FORK, OWN_ARGUMENTS, region_of

DERIVING = ("getelementptr", "addrspacecast", "bitcast", "freeze", "phi", "select")

_EVERYWHERE = 1 << 62
_MOST_OFFSETS = 8  # of one pointer; a loop or a recursion would otherwise move it without end
_DEEPEST = 2  # local variables that hold each other's addresses
# CUDA's headers write __ldg for some types as assembly.
_PTX_LOAD = re.compile(r"ld\.[^;]*;\s*")


class Read(NamedTuple):
    offset: int | None
    size: int
    pointer: ir.Value | None  # the result, if it is one pointer from a known offset

    def overlaps(self, start: int, end: int) -> bool:
        return self.offset is None or (start < self.offset + self.size and self.offset < end)


def _length(call: ir.Call) -> int:
    length = call.arguments[2]
    return length.value if isinstance(length, ir.Integer) and length.value >= 0 else _EVERYWHERE


def _is_among(value: ir.Value, opcodes: tuple[str, ...]) -> bool:
    return isinstance(value, ir.Instruction | ir.Expression) and value.opcode in opcodes


class Writes:
    """Follows the uses of some pointers, into the functions that receive them. It is precise only
    for optimized code, where few pointers are kept in local variables."""

    def __init__(
        self,
        module: ir.Module,
        pointers: Iterable[ir.Value],
        offset: int | None = 0,
        outermost: ir.Function | None = None,
        depth: int = 0,
    ) -> None:
        """An offset of None is one that varies. The `outermost` function may return a pointer,
        since what its caller does comes after the call."""
        self.ranges: list[tuple[int, int]] = []  # start and end
        self.escapes = False  # code that cannot be seen may get the pointer
        self.reads: list[Read] = []  # of what may be a pointer itself
        self._other_reads: list[Read] = []  # of numbers, or by code that is not followed
        self._layout, self._outermost = ir.DataLayout(module), outermost
        self._module, self._depth = module, depth
        self._pending = [(pointer, offset) for pointer in pointers]
        seen = defaultdict[ir.Value, set[int | None]](set)
        while self._pending:
            pointer, offset = self._pending.pop()
            offset = offset if len(seen[pointer]) < _MOST_OFFSETS else None
            if seen[pointer].isdisjoint((offset, None)):
                seen[pointer].add(offset)
                for user in pointer.users:
                    self._use(user, pointer, offset)

    def overlap(self, start: int, end: int | None) -> bool:
        return any(start < high and (end is None or low < end) for low, high in self.ranges)

    def _write(self, offset: int | None, size: int) -> None:
        self.ranges.append(
            (-_EVERYWHERE, _EVERYWHERE) if offset is None else (offset, offset + size)
        )

    def _pass(self, call: ir.Call, position: int, offset: int | None) -> None:
        callee, attributes = call.callee, argument_attributes(call, position)
        if call.operation == "llvm.assume":
            return
        if "byval" in attributes:
            self._other_reads.append(Read(offset, _EVERYWHERE, None))
        elif (region := region_of(call)) and position >= OWN_ARGUMENTS:
            self._pending.append((region.shared[position - OWN_ARGUMENTS][1], offset))
        elif not isinstance(callee, ir.Function):
            is_load = isinstance(callee, ir.InlineAssembly) and _PTX_LOAD.fullmatch(callee.code)
            self.escapes |= not is_load
        elif callee.is_defined and position < len(callee.parameters):
            self._pending.append((callee.parameters[position], offset))
        elif call.operation.startswith(BULK_WRITES) and position == 0:
            self._write(offset, _length(call))
        elif call.operation.startswith(COPIES):
            self.reads.append(Read(offset, _length(call), None))
        else:
            keeps = attributes.get("captures") != "none" and not callee.intrinsic
            self.escapes |= keeps or may_write_through(call, position)
            self._other_reads += [Read(None, 0, None)] * (not callee.intrinsic)

    def _load(self, load: ir.Instruction, offset: int | None) -> None:
        scalar, size = load.type.scalar, self._layout.size(load.type)
        if scalar.kind != "float" and not (scalar.kind == "integer" and scalar.bits < 64):
            is_pointer = load.type is ir.types.PTR and offset is not None
            self.reads.append(Read(offset, size, load if is_pointer else None))
        else:
            self._other_reads.append(Read(offset, size, None))

    def _follow_from(self, address: ir.Value, offset: int | None) -> bool:
        """A parallel region gets a pointer in a local variable. This goes on from each load of
        that, and says whether all were found."""
        if self._depth >= _DEEPEST or not self._module.function(FORK):
            return False
        variable, start = Addresses(self._module).fixed(address) or (None, 0)
        if not variable or not _is_among(variable, ("alloca",)):
            return False
        uses = Writes(self._module, [variable], -start, depth=self._depth + 1)
        size = self._layout.size(ir.types.PTR)
        reads = [each for each in (*uses.reads, *uses._other_reads) if each.overlaps(0, size)]
        loads = [each.pointer for each in reads if each.pointer and each.offset == 0]
        self._pending += [(each, offset) for each in loads]
        return not uses.escapes and len(loads) == len(reads)

    def _use(self, user: ir.User, pointer: ir.Value, offset: int | None) -> None:
        if not isinstance(user, ir.Instruction | ir.Expression):
            if isinstance(user, ir.Composite):
                self._pending.append((user, None))
            else:  # a variable holds the pointer, unless it is a list such as llvm.used
                self.escapes |= not user.name.startswith("llvm.")
        elif user.opcode in DERIVING:
            step, scaled = self._layout.steps(user) if user.opcode == "getelementptr" else (0, [])
            self._pending.append((user, None if offset is None or scaled else offset + step))
        elif user.opcode == "ptrtoint":  # a loop takes distances, and compares them
            self.escapes |= not all(_is_among(each, ("sub", "icmp")) for each in user.users)
        elif isinstance(user, ir.Expression):
            self.escapes = True
        elif isinstance(user, ir.Call):
            for position, argument in enumerate(user.arguments):
                if argument is pointer:
                    self._pass(user, position, offset)
        elif user.opcode == "load":
            self._load(user, offset)
        elif user.opcode in ("store", "atomicrmw", "cmpxchg"):
            stored = user.operands[:1] if user.opcode == "store" else user.operands[1:]
            if pointer in stored:
                is_followed = user.opcode == "store" and self._follow_from(user.address, offset)
                self.escapes |= not is_followed
            if user.address is pointer:
                self._write(offset, self._layout.size(stored[0].type))
        elif user.opcode == "ret":
            self.escapes |= not self._outermost or user.block not in self._outermost.blocks
        elif not (isinstance(user, ir.Unknown) and user.is_debug_record):
            self.escapes |= user.opcode != "icmp"


def writes_through(function: ir.Function, argument: int) -> Writes:
    outermost = None if function.users else function
    return Writes(function.module, [function.parameters[argument]], 0, outermost)


def is_only_read(variable: ir.Global) -> bool:
    writes = Writes(variable.module, [variable], None)
    return not (writes.ranges or writes.escapes)

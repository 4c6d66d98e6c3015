"""Which bytes a function may change through a pointer."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from proteus_py.core.ir_syntax import leading_type

from .ir_text import Function, Instruction, Module, names_in, parse_instruction
from .layout import constant_offset, size_of

_EVERYWHERE = 1 << 62
_DERIVING = ("getelementptr", "addrspacecast", "bitcast", "freeze", "phi", "select")
# CUDA's headers write __ldg for some types as assembly.
_PTX_LOAD = re.compile(r' asm (?:sideeffect )?"ld\.[^;"]*;\s*"')
_HARMLESS = ("load", "icmp")


@dataclass(frozen=True)
class Read:
    function: Function
    offset: int | None
    size: int
    pointer: str | None  # the result, if it is one pointer from a known offset

    def overlaps(self, start: int, end: int) -> bool:
        return self.offset is None or (start < self.offset + self.size and self.offset < end)


@dataclass
class Writes:
    ranges: list[tuple[int, int]] = field(default_factory=list)  # start and end
    escapes: bool = False  # code that cannot be seen may get the pointer
    reads: list[Read] = field(default_factory=list)  # of what may be a pointer itself

    def overlap(self, start: int, end: int | None) -> bool:
        return any(start < high and (end is None or low < end) for low, high in self.ranges)


class _Search:
    def __init__(self, module: Module, outermost: Function | None = None) -> None:
        self._module, self._outermost = module, outermost
        self._entered: set[tuple[str, str, int | None]] = set()
        self.writes = Writes()

    def _derive(self, instructions: list[Instruction], offsets: dict[str, int | None]) -> None:
        """Adds each pointer that is made from one in `offsets`. None is an offset that varies."""
        changed = True
        while changed:
            changed = False
            for instruction in instructions:
                if instruction.opcode not in _DERIVING or not instruction.result:
                    continue
                text = " ".join(instruction.operands)
                sources = {offsets[name] for name in names_in(text) if name in offsets}
                if not sources:
                    continue
                offset = sources.pop() if len(sources) == 1 else None
                if offset is not None and instruction.opcode == "getelementptr":
                    step = constant_offset(self._module, instruction.operands)
                    offset = None if step is None else offset + step
                if offsets.get(instruction.result, offset) != offset:
                    offset = None
                if offsets.get(instruction.result, "new") != offset:
                    offsets[instruction.result], changed = offset, True

    def _write(self, offset: int | None, size: int = _EVERYWHERE) -> None:
        unbounded = (-_EVERYWHERE, _EVERYWHERE)
        self.writes.ranges.append(unbounded if offset is None else (offset, offset + size))

    def _pass(self, call: Instruction, position: int, offset: int | None) -> None:
        callee = self._module.functions.get(call.callee or "")
        if " byval(" in call.operands[position] or _PTX_LOAD.search(call.operands[position]):
            return
        if not callee:
            self.writes.escapes = True
            return
        declared = callee.header.arguments[position : position + 1]
        if callee.is_defined and declared:
            # One that calls itself with a moved pointer would otherwise be entered without end.
            again = sum(entered[0] == callee.symbol for entered in self._entered) > 8
            self.enter(callee, declared[0].name, None if again else offset)
        elif re.match(r"@llvm\.mem(cpy|move|set)\.", callee.symbol) and position == 0:
            size = call.operands[2].rpartition(" ")[2]
            self._write(offset, int(size) if size.isdigit() else _EVERYWHERE)
        else:
            said = " ".join([call.operands[position], *(argument.text for argument in declared)])
            effects = self._module.attributes_of(callee)
            reads = re.search(r"readonly|readnone", said) or re.search(
                r"memory\((?:argmem: )?(?:read|none)\)", effects
            )
            keeps = "captures(none)" not in said and not callee.symbol.startswith("@llvm.")
            self.writes.escapes |= callee.symbol != "@llvm.assume" and (keeps or not reads)

    def _use(self, instruction: Instruction, position: int, offset: int | None) -> None:
        if instruction.opcode == "call":
            self._pass(instruction, position, offset)
        elif instruction.opcode == "store" and position == 1:
            stored = re.sub(r"^(?:atomic |volatile )*", "", instruction.operands[0])
            self._write(offset, size_of(self._module, leading_type(stored)))
        elif instruction.opcode in ("atomicrmw", "cmpxchg") and position == 0:
            self._write(offset, size_of(self._module, leading_type(instruction.operands[1])))
        else:
            self.writes.escapes = True

    def _note_read(
        self, function: Function, instruction: Instruction, offsets: dict[str, int | None]
    ) -> None:
        operands, pointer = instruction.operands, None
        if instruction.opcode == "load":
            type_ = leading_type(re.sub(r"^(?:atomic |volatile )*", "", operands[0]))
            size = size_of(self._module, type_) if re.search(r"ptr|i64|i128|%", type_) else 0
            pointer = instruction.result if type_ == "ptr" else None
        elif re.match(r"@llvm\.mem(cpy|move)\.", instruction.callee or ""):
            length = operands[2].rpartition(" ")[2]
            size = int(length) if length.isdigit() else _EVERYWHERE
        else:
            return
        for offset in (offsets[name] for name in names_in(operands[1]) if size and name in offsets):
            self.writes.reads.append(
                Read(function, offset, size, None if offset is None else pointer)
            )

    def enter(self, function: Function, pointer: str, offset: int | None) -> None:
        if (function.symbol, pointer, offset) in self._entered:
            return
        self._entered.add((function.symbol, pointer, offset))
        instructions = [i for i in map(parse_instruction, function.body.split("\n")) if i]
        offsets = {pointer: offset}
        self._derive(instructions, offsets)
        for instruction in instructions:
            self._note_read(function, instruction, offsets)
            if instruction.opcode in _DERIVING + _HARMLESS:
                continue
            if instruction.opcode == "ptrtoint" and _only_measures(instructions, instruction):
                continue
            if instruction.opcode == "ret" and function is self._outermost:
                continue  # what the caller does comes after the call
            for position, operand in enumerate(instruction.operands):
                for name in names_in(operand):
                    if name in offsets:
                        self._use(instruction, position, offsets[name])


def _only_measures(instructions: list[Instruction], cast: Instruction) -> bool:
    """Whether a pointer becomes a number only for a distance or a comparison, as in a loop."""
    users = [i for i in instructions if cast.result in names_in(" ".join(i.operands))]
    return all(user.opcode in ("sub", "icmp") for user in users)


def writes_through(module: Module, function: Function, argument: int) -> Writes:
    """Precise only for optimized code, where no pointer is kept in a local variable."""
    is_called = any(
        use[0] == function.symbol for f in module.functions.values() for use in f.references
    )
    search = _Search(module, None if is_called else function)
    search.enter(function, function.header.arguments[argument].name, 0)
    return search.writes


def writes_from(module: Module, starts: Iterable[tuple[Function, str, int | None]]) -> Writes:
    """Each start is a function, a pointer in it, and that pointer's offset if it is known."""
    search = _Search(module)
    for start in starts:
        search.enter(*start)
    return search.writes


def is_only_read(module: Module, variable: str) -> bool:
    if any(
        variable in module.lines[number][len(symbol) :]
        for symbol, number in module.variable_lines.items()
        if not symbol.startswith("@llvm.")
    ):
        return False
    users = (function for function in module.functions.values() if variable in function.body)
    writes = writes_from(module, ((function, variable, None) for function in users))
    return not (writes.ranges or writes.escapes)

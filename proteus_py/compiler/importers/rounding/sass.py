"""NVIDIA's machine code, as nvdisasm prints it."""

import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....core.errors import CompileError
from ....core.native import MachineCode
from ...disassemblers import NEEDS_NVDISASM, find_nvdisasm, run_disassembler

_ROW = re.compile(r"^\s++/\*[\da-f]++\*/\s++(?:@(\S++)\s++)?([A-Z][\w.]*+)([^;\n]*+)", re.MULTILINE)
_ENDS = ("EXIT", "RET", "BRX", "BRXU", "JMX", "KILL")
_BRANCHES = ("BRA", "JMP")
INSTRUCTION_BYTES = 16


class Operation(NamedTuple):
    name: str
    modifiers: tuple[str, ...]
    operands: list[str]
    guard: str  # such as "!P0"
    is_in_helper: bool  # in one of the assembler's own subroutines


@dataclass(frozen=True)
class Program:
    operations: list[Operation]
    targets: dict[int, int]  # of branches and calls. Both are places in `operations`
    literals: bytes

    def blocks(self) -> dict[range, list[range]]:
        """Each with those that may run before it. But for loops, they are listed before it too."""
        count = len(self.operations)
        ends = (at for at, each in enumerate(self.operations) if each.name in _ENDS + _BRANCHES)
        starts = sorted({0, *self.targets.values(), *(at + 1 for at in ends)} - {count})
        blocks = {a: range(a, b) for a, b in zip(starts, [*starts[1:], count], strict=True)}
        following = {start: self._following(block[-1]) for start, block in blocks.items()}
        entered, table = {*self.targets.values()}.union(*following.values()), None
        for start, block in blocks.items():  # The cases of a jump table are not printed.
            if table is not None and start not in entered:
                following[table].append(start)
            table = start if self.operations[block[-1]].name.startswith("BRX") else table
        earlier = defaultdict(list)
        for start, others in following.items():
            for other in others:
                earlier[other].append(blocks[start])
        return {blocks[start]: earlier[start] for start in _in_order(following)}

    def _following(self, at: int) -> list[int]:
        last = self.operations[at]
        is_conditional = last.guard or (last.name == "BRA" and len(last.operands) > 1)
        goes_on = is_conditional or last.name not in _ENDS + _BRANCHES
        taken = [self.targets[at]] if last.name in _BRANCHES and at in self.targets else []
        return taken + [at + 1] * (bool(goes_on) and at + 1 < len(self.operations))


def _in_order(following: dict[int, list[int]]) -> list[int]:
    """Reverse postorder, from each block that no earlier one reaches."""
    order, seen = list[int](), set[int]()
    for root in (each for each in following if each not in seen):
        finished, stack = [], [(root, iter(following[root]))]
        seen.add(root)
        while stack:
            if (other := next(stack[-1][1], None)) is None:
                finished.append(stack.pop()[0])
            elif other not in seen:
                seen.add(other)
                stack.append((other, iter(following[other])))
        order += reversed(finished)
    return order


def _program(rows: Sequence[tuple[str, str, str]], first: int, code: MachineCode) -> Program:
    """`first` is the place of its first row in all that nvdisasm read."""
    operations, targets = list[Operation](), dict[int, int]()
    for at, (guard, mnemonic, text) in enumerate(rows):
        name, *modifiers = mnemonic.split(".")
        operands = text.replace(".reuse", "").replace(",", " ").split()
        if name in (*_BRANCHES, "CALL") and "ABS" not in modifiers and "0x" in operands[-1][:2]:
            target = int(operands[-1], 16) // INSTRUCTION_BYTES - first
            targets |= {at: target} if 0 <= target < len(rows) else {}
        address = at * INSTRUCTION_BYTES
        is_in_helper = any(0 <= address - start < size for start, size in code.helpers)
        operations.append(Operation(name, tuple(modifiers), operands, guard, is_in_helper))
    return Program(operations, targets, code.literals)


def disassemble(codes: Sequence[MachineCode], target: str) -> list[Program]:
    """One run of nvdisasm reads them all, since most of its time goes into starting."""
    if not (program := find_nvdisasm()):
        raise CompileError(f"checking its rounding needs nvdisasm; {NEEDS_NVDISASM}")
    binaries = [zlib.decompress(each.code) for each in codes]
    command = [program, "--no-dataflow", "--binary", "SM" + target.removeprefix("sm_")]
    rows = _ROW.findall(run_disassembler(command, b"".join(binaries), target))
    starts = [0, *itertools.accumulate(len(each) // INSTRUCTION_BYTES for each in binaries)]
    if len(rows) != starts[-1]:
        raise CompileError("nvdisasm left out some of its machine code")
    spans = zip(codes, itertools.pairwise(starts), strict=True)
    return [_program(rows[first:end], first, code) for code, (first, end) in spans]

"""NVIDIA's machine code, as nvdisasm prints it."""

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....core.errors import CompileError
from ....core.native import MachineCode
from ...disassemblers import NEEDS_NVDISASM, find_nvdisasm, run_disassembler

_ROW = re.compile(
    r"""^(?:\s++/\*(?P<address>[\da-f]++)\*/\s++(?:@(?P<guard>\S++)\s++)?
           (?P<mnemonic>[A-Z][\w.]*+)(?P<operands>[^;(\n]*+)(?:\((?P<symbol>[^)\n]*+)\))?
       | \s++//\#\#\sFile\s.*,\sline\s(?P<line>\d++)
       | \s++\.section\s++(?P<section>[^,]++)
       | (?P<label>\S+):$)""",
    re.VERBOSE | re.MULTILINE,
)
_ENDS = ("EXIT", "RET", "BRX", "BRXU", "JMX", "KILL")
_BRANCHES = ("BRA", "JMP")
_INSTRUCTION_BYTES = 16


class Operation(NamedTuple):
    name: str
    modifiers: tuple[str, ...]
    operands: list[str]
    guard: str  # such as "!P0"
    line: int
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


def _parse(text: str, code: MachineCode) -> Program:
    """The code begins with the kernel, as in `code`. Without a cubin, branches name addresses."""
    operations, labels, wanted = list[Operation](), dict[str, int](), dict[int, str]()
    line = 0
    for row in _ROW.finditer(text):
        if row["mnemonic"]:
            name, *modifiers = row["mnemonic"].split(".")
            operands = row["operands"].replace(".reuse", "").replace(",", " ").split()
            if name in (*_BRANCHES, "CALL") and operands:
                wanted[len(operations)] = row["symbol"] or operands[-1]
            address = int(row["address"], 16)
            labels.setdefault(hex(address), len(operations))
            is_in_helper = any(0 <= address - start < size for start, size in code.helpers)
            details = operands, row["guard"] or "", line, is_in_helper
            operations.append(Operation(name, tuple(modifiers), *details))
        elif row["label"]:
            labels[row["label"]] = len(operations)
        else:
            line = int(row["line"] or 0)
    if len(operations) * _INSTRUCTION_BYTES < len(zlib.decompress(code.code)):
        raise CompileError("nvdisasm left out some of its machine code")
    known = {at: labels.get(name, len(operations)) for at, name in wanted.items()}
    targets = {at: target for at, target in known.items() if target < len(operations)}
    return Program(operations, targets, code.literals)


def _disassemble(options: Sequence[str], binary: bytes, target: str) -> str:
    if not (program := find_nvdisasm()):
        raise CompileError(f"checking its rounding needs nvdisasm; {NEEDS_NVDISASM}")
    return run_disassembler([program, "--no-dataflow", *options], binary, target)


def read_reference(code: MachineCode, target: str) -> Program:
    options = ["--binary", "SM" + target.removeprefix("sm_")]
    return _parse(_disassemble(options, zlib.decompress(code.code), target), code)


def read_cubin(cubin: bytes, code: MachineCode, target: str) -> Program:
    """`code` is the cubin's own. Its operations have their lines."""
    return _parse(_disassemble(["--print-code", "--print-line-info"], cubin, target), code)

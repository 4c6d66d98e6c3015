"""Takes a function's stack frame apart into the variables that it was made of.

LLVM's back end, which nvcc's and clang's both are, puts all of them in one array, and takes the
address of each by `add.u64 %rd, %SPL, offset`. Apart, an array whose indices become constant can go
to registers though another stays in memory.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace

from .... import ptx
from ....ptx import Address, Instruction, Number, Statement, Variable

_GENERIC, _LOCAL = "%SP", "%SPL"
_POINTERS = (_GENERIC, _LOCAL)


def _start_taken(each: Instruction) -> int | None:
    match each:
        case Instruction("add", ("u64",), (str(), "%SP" | "%SPL", Number(offset, 0))):
            return offset
    return None


def _access(each: Instruction) -> tuple[int, int] | None:
    """The offset and the size of a load or a store that names the frame itself."""
    if each.opcode in ("ld", "st") and len(each.operands) == 2 and each.modifiers:
        address, value = each.operands[:: 1 if each.opcode == "st" else -1]
        is_stored = any(name in _POINTERS for name in ptx.names_in(value))
        if isinstance(address, Address) and address.base in _POINTERS and not is_stored:
            lanes = len(value.items) if isinstance(value, ptx.Group) else 1
            return address.offset, lanes * ptx.bits_of(each.modifiers[-1]) // 8
    return None


def _is_prologue(each: Instruction, frame: Variable) -> bool:
    return not each.guard and (each.mnemonic, each.operands) in (
        ("mov.u64", (_LOCAL, frame.name)),
        ("mov.b64", (_LOCAL, frame.name)),
        ("cvta.local.u64", (_GENERIC, _LOCAL)),
    )


def _starts(uses: Sequence[Instruction], frame: Variable) -> list[int] | None:
    """None if the frame is used in some other way."""
    starts, accesses = {0}, []
    for each in uses:
        if (start := _start_taken(each)) is not None and 0 <= start < frame.size:
            starts.add(start)
        elif (access := _access(each)) and 0 <= access[0] < frame.size:
            accesses.append(access)
        elif not _is_prologue(each, frame):
            return None
    is_crossed = any(
        at + step in starts for at, size in accesses for step in range(1, min(size, 64))
    )
    return None if is_crossed else sorted(starts)


def split_frame(body: Sequence[Statement]) -> list[Statement]:
    variables = (each for each in body if isinstance(each, Variable))
    frame = next((each for each in variables if each.name.startswith("__local_depot")), None)
    if frame is None:
        return list(body)
    names = {frame.name, *_POINTERS}
    uses = {
        at: each
        for at, each in enumerate(body)
        if isinstance(each, Instruction)
        and any(name in names for operand in each.operands for name in ptx.names_in(operand))
    }
    if not (starts := _starts(list(uses.values()), frame)):
        return list(body)

    def moved(operand: ptx.Operand) -> ptx.Operand:
        if not isinstance(operand, Address):
            return operand
        start = starts[bisect.bisect(starts, operand.offset) - 1]
        return Address(f"{frame.name}${start}", operand.offset - start)

    split: list[Statement] = []
    for at, each in enumerate(body):
        if each is frame:
            for start, end in zip(starts, [*starts[1:], frame.size], strict=True):
                name, align = f"{frame.name}${start}", math.gcd(start, frame.alignment)
                split.append(replace(frame, name=name, dimensions=(end - start,), align=align))
        elif (use := uses.get(at)) is None:
            split.append(each)
        elif (taken := _start_taken(use)) is not None:
            operands = use.operands[0], f"{frame.name}${taken}"
            split.append(use._replace(opcode="mov", operands=operands))
        elif not _is_prologue(use, frame):
            split.append(use._replace(operands=tuple(map(moved, use.operands))))
    return split

"""Machine code as text, by whichever disassembler is installed."""

import re

from ..compiler.disassemblers import NEEDS_NVDISASM as NEEDS_NVDISASM
from ..compiler.disassemblers import find_nvdisasm as find_nvdisasm
from ..compiler.disassemblers import first_program, run_disassembler
from ..core.errors import CompileError

NEEDS_OBJDUMP = "install LLVM's tools (apt install llvm-22), and put llvm-objdump on the PATH"

_OBJDUMPS = ("llvm-objdump-22", "llvm-objdump", *(f"llvm-objdump-{n}" for n in range(21, 13, -1)))
_X86_RELOCATED = re.compile(
    r"(\t\w+)\t(.*?) ?<.*\n\t\tR_X86_64_\w+\t(.*?)(?:-0x[4-8])?$", re.MULTILINE
)


def find_objdump() -> str | None:
    return first_program(_OBJDUMPS, "/opt/rocm/llvm/bin")


def _command(target: str) -> list[str]:
    if target.startswith("sm_"):
        if not (program := find_nvdisasm()):
            raise CompileError(f"SASS needs nvdisasm; {NEEDS_NVDISASM}")
        return [program, "--print-code"]
    if not (program := find_objdump()):
        raise CompileError(f"assembly for {target} needs llvm-objdump; {NEEDS_OBJDUMP}")
    return [program, "-d", "-r", "--no-show-raw-insn", "--no-leading-addr", "--symbolize-operands"]


def _with_symbol(found: re.Match[str]) -> str:
    """llvm-objdump leaves out an operand relative to %rip, and names it on the next line."""
    operation, operands, symbol = found.groups()
    filled = (part.strip() or symbol for part in operands.split(", "))
    return f"{operation}\t{', '.join(filled)}" if ", " in operands else f"{operation}\t{symbol}"


def disassemble(binary: bytes, target: str) -> str:
    if not binary.startswith(b"\x7fELF"):
        raise CompileError(f"there is no machine code for {target}: its driver compiles the PTX")
    return _X86_RELOCATED.sub(_with_symbol, run_disassembler(_command(target), binary, target))

"""Machine code as text, by whichever disassembler is installed."""

import os
import re
import shutil
import subprocess
import sys
import tempfile

from ..core.errors import CompileError

NEEDS_NVDISASM = "pip install nvidia-cuda-nvdisasm, or put the CUDA toolkit's bin on the PATH"
NEEDS_OBJDUMP = "install LLVM's tools (apt install llvm-22), and put llvm-objdump on the PATH"

_OBJDUMPS = ("llvm-objdump-22", "llvm-objdump", *(f"llvm-objdump-{n}" for n in range(21, 13, -1)))
_MOST_SECONDS = 120
_X86_RELOCATED = re.compile(
    r"(\t\w+)\t(.*?) ?<.*\n\t\tR_X86_64_\w+\t(.*?)(?:-0x[4-8])?$", re.MULTILINE
)


def _first(names: tuple[str, ...], *folders: str) -> str | None:
    places = (shutil.which(name, path=folder) for folder in (None, *folders) for name in names)
    return next(filter(None, places), None)


def find_nvdisasm() -> str | None:
    """A wheel's comes first: the toolkit on the PATH may be older than our cubins."""
    wheels = os.pathsep.join(os.path.join(str(each), "nvidia", "cu13", "bin") for each in sys.path)
    return shutil.which("nvdisasm", path=wheels) or _first(("nvdisasm",), "/usr/local/cuda/bin")


def find_objdump() -> str | None:
    return _first(_OBJDUMPS, "/opt/rocm/llvm/bin")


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
    command = _command(target)
    try:
        with tempfile.TemporaryDirectory(prefix="proteus-py-") as folder:
            with open(os.path.join(folder, "code"), "wb") as file:
                file.write(binary)
            run = subprocess.run(
                [os.path.abspath(command[0]), *command[1:], "code"],
                cwd=folder,
                input=b"",
                capture_output=True,
                timeout=_MOST_SECONDS,
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CompileError(f"cannot run {command[0]}: {error}") from None
    if run.returncode:
        said = run.stderr.decode(errors="replace").strip()[-500:] or f"status {run.returncode}"
        raise CompileError(f"{command[0]} cannot read code for {target} ({said}); upgrade it")
    return _X86_RELOCATED.sub(_with_symbol, run.stdout.decode(errors="replace").lstrip("\n"))

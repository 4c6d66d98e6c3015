"""Finds nvdisasm, and runs any disassembler on code that is in memory."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence

from ..core.errors import CompileError

NEEDS_NVDISASM = "pip install nvidia-cuda-nvdisasm, or put the CUDA toolkit's bin on the PATH"
_MOST_SECONDS = 120


def first_program(names: tuple[str, ...], *folders: str) -> str | None:
    places = (shutil.which(name, path=folder) for folder in (None, *folders) for name in names)
    return next(filter(None, places), None)


def find_nvdisasm() -> str | None:
    """A wheel's comes first: the toolkit on the PATH may be older than our cubins."""
    wheels = os.pathsep.join(os.path.join(str(each), "nvidia", "cu13", "bin") for each in sys.path)
    in_wheel = shutil.which("nvdisasm", path=wheels)
    return in_wheel or first_program(("nvdisasm",), "/usr/local/cuda/bin")


def run_disassembler(command: Sequence[str], binary: bytes, target: str) -> str:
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
    return run.stdout.decode(errors="replace").lstrip("\n")

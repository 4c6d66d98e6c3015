"""Times whole programs, up to their exit: nvcc's, and ours with an empty cache and a warm one."""

import contextlib
import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ..measuring import check, write_bytecode
from .case import Case
from .rivals import Rival, specialized


def measure(case: Case, nvcc: Rival, pass_seconds: float, seconds: float) -> dict[str, float]:
    """Each program makes as many passes as take nvcc's kernels `seconds`."""
    write_bytecode()
    rivals = {"nvcc": nvcc, "cold": specialized(case), "warm": specialized(case)}
    passes, times, programs = math.ceil(seconds / pass_seconds), {}, {}
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        with (folder / "inputs").open("wb") as file:
            pickle.dump((case.arrays, list(case.reference()), case.sample), file, protocol=5)
        for name, rival in rivals.items():
            (folder / name).write_bytes(pickle.dumps(rival))
            files = folder / "inputs", folder / name, folder / f"{name}.out"
            program = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.program", *files],
                env={
                    **os.environ,
                    "PROTEUS_JIT": "auto",
                    "PROTEUS_CACHE_DIR": str(folder / "cache"),
                },
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            programs[name] = stack.enter_context(program)
        for program in programs.values():
            program.stdout.readline()
        for name, program in programs.items():
            start = time.perf_counter()
            program.communicate(f"{passes}\n")
            times[name] = time.perf_counter() - start
            if program.returncode:
                raise SystemExit(f"{case.title}: the {name} program failed")
        results = {name: pickle.loads((folder / f"{name}.out").read_bytes()) for name in rivals}
    # NumPy would take too long over so many passes, and nvcc's single pass has been checked.
    tolerance = 10 * case.tolerance  # what works in place gathers rounding errors
    for name in ("cold", "warm"):
        for output, expected in results["nvcc"].items():
            check(f"{case.title}: {name} {output}", results[name][output], expected, tolerance)
    print(f"{case.title}:", *(f"{n} {t:.3f} s" for n, t in times.items()), file=sys.stderr)
    return times

"""How much longer a file takes to build behind proteus-cc.

Each source is compiled to an object three ways: plainly, behind proteus-cc with its annotations,
and behind proteus-cc without them. The processor time counts all processes, so it is what a
parallel build pays when every core is busy.
"""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ..measuring import print_table

ROUNDS = 5
PROTEUS_CC = [sys.executable, "-m", "aot_plugin"]
SOURCE = str(Path(__file__).with_name("heat.cu"))


def _seconds(command: list[str]) -> tuple[float, float]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    start = time.perf_counter()
    subprocess.run(command, check=True)
    wall = time.perf_counter() - start
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _row(name: str, command: list[str], output: Path) -> list[str]:
    command = [*command, "-c", "-o", str(output)]
    annotated = [*command, "-DANNOTATED"]
    builds = (annotated, [*PROTEUS_CC, *command], [*PROTEUS_CC, *annotated])
    samples = [[_seconds(build) for build in builds] for _ in range(ROUNDS)]
    if b"proteus-py bundle" not in output.read_bytes():
        raise SystemExit(f"{name}: the object holds no code to specialize")

    def ratio(build: int, clock: int) -> str:
        return f"{statistics.median(s[build][clock] / s[0][clock] for s in samples):.2f}"

    plain = statistics.median(sample[0][0] for sample in samples)
    return [name, f"{plain:.2f}", ratio(2, 0), ratio(2, 1), ratio(1, 0)]


def _cuda_builds(clang: str, scratch: Path) -> dict[str, list[str]]:
    nvcc = shutil.which("nvcc")
    if not nvcc:
        print("nvcc is not on the PATH, so CUDA is left out")
        return {}
    steps = subprocess.run([nvcc, "-dryrun", "-E", "-x", "cu", os.devnull], capture_output=True)
    home = steps.stderr.decode().split("#$ TOP=")[1].splitlines()[0]
    # clang includes this, and the toolkit from PyPI lacks it.
    (scratch / "curand_mtgp32_kernel.h").touch()
    for_clang = [f"--cuda-path={home}", f"-idirafter{scratch}", "-Wno-unknown-cuda-version"]
    source = ["-O3", SOURCE]
    return {
        "CUDA, clang": [clang, *for_clang, "--offload-arch=sm_90", *source],
        "CUDA, nvcc": [nvcc, "-arch=sm_90", "-Xcompiler=-Wno-attributes", *source],
    }


def main() -> None:
    clang = shutil.which("clang++-22")
    if not clang:
        raise SystemExit("this needs clang++-22 on the PATH")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    rows = [["Build", "Plain, s", "Annotated ÷ plain", "In processor time", "Unannotated ÷ plain"]]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        source = ["-x", "c++", SOURCE]
        builds = {
            "C++, clang -O2": [clang, "-O2", *source],
            "C++, clang -O2 -g": [clang, "-O2", "-g", *source],
            "C++, clang -O0 -g": [clang, "-O0", "-g", *source],
            **_cuda_builds(clang, scratch),
        }
        rows += [_row(name, command, scratch / "heat.o") for name, command in builds.items()]
    print_table(rows)


if __name__ == "__main__":
    main()

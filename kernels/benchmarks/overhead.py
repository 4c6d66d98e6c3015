"""What a cached call of an annotated C++ function adds, and a cached launch of a CUDA kernel.

A machine with a GPU and no clang can run a program that was built elsewhere with --build.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ..measuring import print_table, temporary_cache

BUILDS = {
    "host": ("host_call.cpp", "clang++-22", "-O2"),
    "cuda": ("cuda_launch.cu", "nvcc", "-O2"),
}


def _build(kind: str, architecture: str, program: Path) -> None:
    source, *command = BUILDS[kind]
    command += [f"-arch={architecture}"] * (kind == "cuda")
    command += [str(Path(__file__).with_name(source)), "-o", str(program)]
    subprocess.run([sys.executable, "-m", "aot_plugin", *command], check=True)


def _measure(program: Path, stats_file: Path) -> None:
    variables = {"PROTEUS_JIT": "always", "PROTEUS_STATS": str(stats_file)}
    environment = {"PROTEUS_PYTHON": sys.executable, **os.environ, **variables}
    result = subprocess.run([program], env=environment, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        raise SystemExit(f"{program} failed, or its results are wrong")
    stats = json.loads(stats_file.read_text())
    if stats["fallbacks"] or not stats["memory_hits"]:
        raise SystemExit(f"{program} ran generic code")
    rows = [["Case", "Plain, ns", "Annotated, ns", "Added, ns"]]
    for line in result.stdout.splitlines():
        name, *times = line.split("\t")
        plain, annotated = map(float, times)
        rows.append([name, *(f"{t:.1f}" for t in (plain, annotated, annotated - plain))])
    print_table(rows)


@temporary_cache()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=BUILDS)
    parser.add_argument("--arch", default="native", help="for nvcc")
    parser.add_argument("--build", type=Path, metavar="PROGRAM", help="only build it")
    parser.add_argument("--run", type=Path, metavar="PROGRAM", help="only run it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        program = (options.run or options.build or Path(folder, "overhead")).absolute()
        if not options.run:
            _build(options.kind, options.arch, program)
        if not options.build:
            _measure(program, Path(folder, "stats.json"))


if __name__ == "__main__":
    main()

"""What a library gains when a CppJitModule takes 200 template instances out of its build."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ..measuring import check, print_table, temporary_cache

FOLDER = Path(__file__).parent.absolute()
COMPILERS = {
    "host": ["clang++-22", "-O3", "-march=native", "-std=c++17"],
    "cuda": ["nvcc", "-O3", "-std=c++17", "-x", "cu"],
}
WAYS = {
    "Every instance": ["-DEVERY_INSTANCE"],
    "Sizes at run time": [],
    "Module": [f'-DMODULE="{FOLDER}"'],
}
ROUNDS = 3


class Timing(NamedTuple):
    first: float  # seconds
    settled: float
    checksum: float


def _build(command: list[str], program: Path) -> float:
    """Only the module needs proteus-cc."""
    wrapper = [sys.executable, "-m", "aot_plugin"] * (WAYS["Module"][0] in command)
    start = time.perf_counter()
    subprocess.run([*wrapper, *command, FOLDER / "mass_library.cpp", "-o", program], check=True)
    return time.perf_counter() - start


def _run(program: Path, **variables: str) -> dict[str, Timing]:
    printed = subprocess.check_output([program], env={**os.environ, **variables}, text=True)
    rows = (line.split("\t") for line in printed.splitlines())
    return {case: Timing(*map(float, figures)) for case, *figures in rows}


@temporary_cache()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=COMPILERS)
    parser.add_argument("--arch", default="native", help="for nvcc")
    options = parser.parse_args()
    compiler = COMPILERS[options.kind] + [f"-arch={options.arch}"] * (options.kind == "cuda")
    with tempfile.TemporaryDirectory() as folder:
        programs = {way: Path(folder, str(number)) for number, way in enumerate(WAYS)}
        rows = [["Build", "Seconds", "Program, KiB"]]
        for way, path in programs.items():
            seconds = _build([*compiler, *WAYS[way]], path)
            rows.append([way, f"{seconds:.1f}", str(path.stat().st_size >> 10)])
        print_table(rows)
        cold, stats = _run(programs["Module"]), Path(folder, "stats.json")
        rounds = [
            {way: _run(path, PROTEUS_STATS=str(stats)) for way, path in programs.items()}
            for _ in range(ROUNDS)
        ]
        if json.loads(stats.read_text())["disk_hits"] < len(cold):
            raise SystemExit("a warm run did not find its instances in the cache")

    rows = [
        ["D, Q, type, size", *(f"{way}, µs" for way in WAYS), "First call: cold, ms", "warm, ms"]
    ]
    for case, timing in cold.items():
        for result in (timing, *(each[way][case] for each in rounds for way in WAYS)):
            check(case, result.checksum, rounds[0]["Sizes at run time"][case].checksum)
        settled = [min(each[way][case].settled for each in rounds) for way in WAYS]
        warm = min(each["Module"][case].first for each in rounds)
        firsts = f"{1e3 * timing.first:.0f}", f"{1e3 * warm:.1f}"
        rows.append([case, *(f"{1e6 * each:.4g}" for each in settled), *firsts])
    print_table(rows)


if __name__ == "__main__":
    main()

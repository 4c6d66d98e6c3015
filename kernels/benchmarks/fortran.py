"""Marked Fortran procedures against flang's plain -O3 build, in processor time on one thread."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ..measuring import print_table, temporary_cache

CASES = (
    "5x5 star filter over 512², weights folded",
    "Derivative in 4,000 elements of 6², sizes folded",
    "axpy of 144,000",
    "axpy of 4",
)
SOURCES = [str(Path(__file__).with_name(f"fortran_{part}.f90")) for part in ("cases", "main")]
FLANG = ["flang-22", "-O3"]
# A specialization uses all of this processor, so the second rival may too. It fuses nothing, and
# therefore has the same results.
BUILDS = {
    "-O3": FLANG,
    "-O3 -march=native": [*FLANG, "-march=native", "-ffp-contract=off"],
    "specialized": [sys.executable, "-m", "aot_plugin", *FLANG],
}


def _measure(compiler: list[str], folder: Path) -> tuple[list[float], list[str]]:
    program = folder / "program"
    subprocess.run([*compiler, *SOURCES, "-module-dir", folder, "-o", program], check=True)
    variables = {"PROTEUS_JIT": "always", "PROTEUS_STATS": str(folder / "stats.json")}
    words = subprocess.check_output([program], env={**os.environ, **variables}, text=True).split()
    return list(map(float, words[::2])), words[1::2]


@temporary_cache()
def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runs = [_measure(compiler, Path(folder)) for compiler in BUILDS.values()]
        stats = json.loads(Path(folder, "stats.json").read_text())
    if any(checksums != runs[0][1] for _, checksums in runs):
        raise SystemExit("the builds differ in their results")
    if stats["fallbacks"] or not stats["memory_hits"]:
        raise SystemExit("generic code ran")
    *rivals, _ = BUILDS
    rows = [["Case", "Specialized, µs", *(f"{rival} ÷ specialized" for rival in rivals)]]
    for case, *plain, ours in zip(CASES, *(seconds for seconds, _ in runs), strict=True):
        rows.append([case, f"{ours * 1e6:.3g}", *(f"{each / ours:.2f}" for each in plain)])
    print_table(rows)


if __name__ == "__main__":
    main()

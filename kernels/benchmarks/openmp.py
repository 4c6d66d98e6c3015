"""What specializing gains in an OpenMP region, and in the same loop run serially."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ..measuring import print_table, temporary_cache

CLANG = ["clang-22", "-O3", "-march=native", "-fopenmp", str(Path(__file__).with_suffix(".c"))]


def _measure(compiler: list[str], program: Path) -> tuple[list[float], list[str]]:
    subprocess.run([*compiler, "-o", program], check=True)
    variables = {**os.environ, "PROTEUS_JIT": "always"}
    words = subprocess.check_output([program], env=variables, text=True).split()
    return list(map(float, words[::2])), words[1::2]


@temporary_cache()
def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        plain, expected = _measure(CLANG, Path(folder, "plain"))
        ours, found = _measure([sys.executable, "-m", "aot_plugin", *CLANG], Path(folder, "ours"))
    if len({*expected, *found}) != 1:
        raise SystemExit("the loops differ in their results")
    rows = [["Loop", "clang, ms", "Specialized, ms", "Gain"]]
    for name, before, after in zip(("Serial", "OpenMP"), plain, ours, strict=True):
        rows.append([name, f"{1e3 * before:.2f}", f"{1e3 * after:.2f}", f"{before / after:.2f}"])
    print_table(rows)


if __name__ == "__main__":
    main()

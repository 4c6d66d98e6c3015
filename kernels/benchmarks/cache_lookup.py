"""A disk hit among 100 entries and among 100,000, from Python and from a native program.

The other entries are small files under names that the cache could have given them. The time is the
least of several rounds, each a new process that loads 50 specializations.
"""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ..measuring import print_table
from .cache_stress import environment

KEYS, SIZES, ROUNDS = 50, (100, 100_000), 9

# Each prints the median time of a hit. In Python that runs from the key to the loaded code.
PYTHON = f"""
import statistics
import proteus_py as pj

@pj.function(specialize="key")
def times(key, x):
    return key * x

assert all(times(key, 3) == 3 * key for key in range({KEYS}))
print(statistics.median(each.load_seconds for each in times.specializations))
"""

C = f"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

__attribute__((annotate("jit", 1))) long times(long key, long x) {{ return key * x; }}

static double now(void) {{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}}

static int order(const void *a, const void *b) {{ return *(double *)a < *(double *)b ? -1 : 1; }}

int main(void) {{
    double seconds[{KEYS}];
    for (long key = 0; key < {KEYS}; key++) {{
        double start = now();
        if (times(key, 3) != 3 * key) return 1;
        seconds[key] = now() - start;
    }}
    qsort(seconds, {KEYS}, sizeof *seconds, order);
    printf("%g", seconds[{KEYS} / 2]);
}}
"""


def _fill(cache: Path, count: int) -> None:
    for number in range(count - len(list(cache.glob("*/*.pjc")))):
        key = hashlib.sha256(str(number).encode()).hexdigest()
        (cache / key[:2]).mkdir(0o700, exist_ok=True)
        (cache / key[:2] / f"{key}.pjc").write_bytes(b"filler")


def main() -> None:
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as name:
        folder = Path(name)
        (folder / "hits.py").write_text(PYTHON)
        (folder / "hits.c").write_text(C)
        compiler = [sys.executable, "-m", "aot_plugin", "clang-22", "-O2"]
        subprocess.run([*compiler, folder / "hits.c", "-o", folder / "hits"], check=True)
        programs = {"Python": [sys.executable, folder / "hits.py"], "Native": [folder / "hits"]}
        for command in programs.values():
            subprocess.check_output(command, env=environment(cache_dir=folder / "warm"))
        for size in SIZES:
            _fill(shutil.copytree(folder / "warm", folder / str(size)), size)

        def hit(command: list[object], size: int) -> float:
            settings = environment(cache_dir=folder / str(size), forbid_compile=1)
            return float(subprocess.check_output(command, env=settings))

        rows = [["Program", *(f"Among {size:,}, µs" for size in SIZES), "Ratio"]]
        for label, command in programs.items():
            rounds = [[hit(command, size) for size in SIZES] for _ in range(ROUNDS)]
            few, many = map(min, zip(*rounds, strict=True))
            rows.append([label, f"{1e6 * few:.0f}", f"{1e6 * many:.0f}", f"{many / few:.2f}"])
    print_table(rows)


if __name__ == "__main__":
    main()

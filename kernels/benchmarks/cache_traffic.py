"""Counts, with strace, what one process asks of the file system that holds its cache.

A program runs with one key and with 21. The difference gives the cost of a key, and the rest is the
cost of a start. `close` is left out.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from ..measuring import print_table
from .cache_stress import build, environment

MORE_KEYS = 20
COLUMNS = {
    "Lookups": r"O_PATH|open.*ENOENT",
    "Stats": r"^\w*stat",
    "Opens": r"^open(?!.*(O_CREAT|O_PATH|ENOENT))",
    "Reads": r"^(p?read|getdents)",
    "Changes": r"^(write|mkdir|rename|unlink|utime|ftruncate)|O_CREAT",
}

# It holds the claim on a key for as long as a slow compile would.
WAIT_SECONDS = 2
SLOW_HOLDER = f"""
import os, sys, time
time.sleep({WAIT_SECONDS})
os.rename(sys.argv[1], sys.argv[2])
"""


def _trace(command: list[str], keys: int, watched: Path, **settings: object) -> Counter[str]:
    with tempfile.TemporaryDirectory() as logs:
        strace = ["strace", "-ff", "-y", "-s0", "-o", f"{logs}/log", "-e", "trace=%file,%desc"]
        words = [*strace, *command, *map(str, range(keys))]
        subprocess.check_output(words, env=environment(**settings))
        lines = [line for log in Path(logs).iterdir() for line in log.read_text().splitlines()]
    ours = [line for line in lines if str(watched) in line]
    return Counter(name for line in ours for name, mark in COLUMNS.items() if re.search(mark, line))


def _rows(label: str, one: Counter[str], many: Counter[str]) -> list[list[str]]:
    per_key = {name: (many[name] - one[name]) / MORE_KEYS for name in COLUMNS}
    start = [f"{max(one[name] - per_key[name], 0):.0f}" for name in COLUMNS]
    return [[f"{label}: start", *start], [f"{label}: key", *(f"{n:.0f}" for n in per_key.values())]]


def _waiting(command: list[str], folder: Path) -> Counter[str]:
    """Another process seems to be compiling the only key."""
    cache = folder / "waiting"
    subprocess.check_output([*command, "0"], env=environment(cache_dir=cache))
    (entry,) = cache.glob("*/*.pjc")
    entry.with_suffix(".claim").write_text("on another node")
    holder = [sys.executable, "-c", SLOW_HOLDER, entry.rename(folder / "held"), entry]
    with subprocess.Popen(holder):
        return _trace(command, 1, cache, cache_dir=cache)


def main() -> None:
    rows = [["Case", *COLUMNS]]
    for label in ("Python", "Native"):
        with tempfile.TemporaryDirectory() as name:
            command = build(folder := Path(name), label == "Native")
            runs = [(keys, folder / f"cache{keys}") for keys in (1, 1 + MORE_KEYS)]
            for case in ("cold", "warm"):
                counts = (_trace(command, keys, cache, cache_dir=cache) for keys, cache in runs)
                rows += _rows(f"{label}, {case}", *counts)
            own = folder / "own"
            counts = (_trace(command, n, at, cache_dir=own, cache_layers=at) for n, at in runs)
            rows += _rows(f"{label}, layer", *counts)
            waits = _waiting(command, folder)
            rows.append([f"{label}, waiting", *(str(waits[name]) for name in COLUMNS)])
    print_table(rows)


if __name__ == "__main__":
    main()

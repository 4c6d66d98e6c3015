"""Many processes on one disk cache: undisturbed, and then amid kills, damage and deletion.

Each process calls one specialization for every key, in an order of its own, and checks the results.
Troubles follow the results and not a clock, so they strike in mid-run on a machine of any speed.
With --native they are C programs, built by proteus-cc.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HANG_SECONDS = 600
DAMAGE_CHANCE, DELETIONS = 0.2, 8

PYTHON = """
import sys
import proteus_py as pj

@pj.function(specialize="key")
def mix(key, x):
    return (key * 7919 + x) % (key + 3)

for key in map(int, sys.argv[1:]):
    print(mix(key, 1000003), flush=True)
"""

C = r"""
#include <stdio.h>
#include <stdlib.h>

__attribute__((annotate("jit", 1))) long mix(long key, long x) {
    return (key * 7919 + x) % (key + 3);
}

int main(int count, char **words) {
    setlinebuf(stdout);
    for (int i = 1; i < count; i++) printf("%ld\n", mix(atol(words[i]), 1000003));
}
"""


def build(folder: Path, native: bool) -> list[str]:
    """The command of a program that takes keys, and prints a result for each."""
    if not native:
        (folder / "mix.py").write_text(PYTHON)
        return [sys.executable, str(folder / "mix.py")]
    (folder / "mix.c").write_text(C)
    compiler = [sys.executable, "-m", "aot_plugin", "clang-22", "-O2"]
    subprocess.run([*compiler, folder / "mix.c", "-o", folder / "mix"], check=True)
    return [str(folder / "mix")]


def environment(**settings: object) -> dict[str, str]:
    variables = {f"PROTEUS_{name.upper()}": str(value) for name, value in settings.items()}
    return {**os.environ, "PROTEUS_JIT": "always", **variables}


def _damage(cache: Path) -> bool:
    """Any file will do: an entry, a claim, a note or the tally."""
    with contextlib.suppress(OSError, IndexError, ValueError):
        paths = [path for path in cache.rglob("*") if path.is_file()]
        data, other = (path := random.choice(paths)).read_bytes(), random.choice(paths).read_bytes()
        at = random.randrange(len(data))
        flipped = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        with open(path, "r+b") as file:
            file.write(random.choice([b"", data[:at], flipped, other]))
            file.truncate()
        return True
    return False


def _disturb(cache: Path, results: int) -> Counter[str]:
    if random.random() < DELETIONS / results:
        shutil.rmtree(cache, ignore_errors=True)
        return Counter(deletions=1)
    return Counter(damages=random.random() < DAMAGE_CHANCE and _damage(cache))


def _process(
    command: list[str], options: argparse.Namespace, cache: Path, rough: bool, doomed: bool
) -> Counter[str]:
    keys, counts = random.sample(range(options.keys), options.keys), Counter()
    fatal_key = random.choice(keys[: len(keys) // 2 + 1]) if doomed else None
    stats = cache.with_name(f"{os.urandom(8).hex()}.json")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    settings = environment(cache_dir=cache, stats=stats)
    with subprocess.Popen([*command, *map(str, keys)], env=settings, **pipes) as process:
        (watchdog := threading.Timer(HANG_SECONDS, process.terminate)).start()
        try:
            for key, line in zip(keys, process.stdout, strict=False):
                if line.endswith("\n") and int(line) != (key * 7919 + 1000003) % (key + 3):
                    raise SystemExit(f"a wrong result for the key {key}: {line}")
                counts["results"] += 1
                if key == fatal_key:
                    time.sleep(0.02 * random.random())
                    process.kill()
                if rough:
                    counts += _disturb(cache, options.keys * options.processes)
            errors = process.stderr.read()
            process.wait()
        finally:
            watchdog.cancel()
            process.kill()
    if doomed and process.returncode == -signal.SIGKILL:
        return counts + Counter(kills=1)
    if process.returncode or counts["results"] < len(keys):
        raise SystemExit(f"a process hung or ended with {process.returncode}: {errors}")
    compiles = json.loads(stats.read_text())["compiles"]
    return counts + Counter(compiles=compiles, warnings=bool(errors))


def _run(command: list[str], options: argparse.Namespace, cache: Path, rough: bool) -> Counter[str]:
    """In a rough run every other process is killed, and another takes its place."""

    def place(number: int) -> Counter[str]:
        fates = (True, False) if rough and number % 2 else (False,)
        return sum((_process(command, options, cache, rough, each) for each in fates), Counter())

    with ThreadPoolExecutor(options.processes) as threads:
        return sum(threads.map(place, range(options.processes)), Counter())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=32)
    parser.add_argument("--keys", type=int, default=50)
    parser.add_argument("--native", action="store_true")
    parser.add_argument("--folder", help="on the file system to try; by default a temporary one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        command = build(folder := Path(name), options.native)
        calm = _run(command, options, folder / "calm", rough=False)
        print(f"Undisturbed: {calm['compiles']} compiles for {options.keys} keys", flush=True)
        if calm["compiles"] != options.keys or calm["warnings"]:
            raise SystemExit("each key should compile once, with no warning")
        rough = _run(command, options, folder / "rough", rough=True)
        print(
            f"With {rough['kills']} kills, {rough['damages']} damaged files and "
            f"{rough['deletions']} deletions: no wrong result of {rough['results']}, "
            f"no crash and no hang; {rough['compiles']} compiles, {rough['warnings']} warnings"
        )


if __name__ == "__main__":
    main()

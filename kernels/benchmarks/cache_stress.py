"""Many processes on one disk cache: undisturbed, and then amid kills, damage and deletion.

Each process calls one specialization for every key, in an order of its own, and checks the results.
With --native they are C programs, built by proteus-cc.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

HANG_SECONDS = 600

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


class Client:
    def __init__(self, command: list[str], keys: int, cache: Path) -> None:
        self._keys, self._killed = random.sample(range(keys), keys), False
        self._stats = cache.with_name(f"{os.urandom(8).hex()}.json")
        self.process = subprocess.Popen(
            [*command, *map(str, self._keys)],
            env=environment(cache_dir=cache, stats=self._stats),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def kill(self) -> None:
        self._killed = True
        self.process.kill()

    def finish(self) -> Counter[str]:
        try:
            printed, errors = self.process.communicate(timeout=HANG_SECONDS)
        except subprocess.TimeoutExpired:
            raise SystemExit("a process hangs") from None
        results = [int(line) for line in printed.split("\n")[:-1]]
        expected = [(key * 7919 + 1000003) % (key + 3) for key in self._keys]
        if self.process.returncode and not self._killed:
            raise SystemExit(f"a process ended with {self.process.returncode}: {errors}")
        if results != expected[: len(results) if self._killed else None]:
            raise SystemExit(f"wrong results for the keys {self._keys}: {results}")
        compiles = 0 if self._killed else json.loads(self._stats.read_text())["compiles"]
        return Counter(results=len(results), compiles=compiles, warnings=bool(errors))


def _damage(cache: Path) -> None:
    """Any file will do: an entry, a claim, a note or the tally."""
    with contextlib.suppress(OSError, IndexError, ValueError):
        paths = [path for path in cache.rglob("*") if path.is_file()]
        data, other = (path := random.choice(paths)).read_bytes(), random.choice(paths).read_bytes()
        at = random.randrange(len(data))
        flipped = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        with open(path, "r+b") as file:
            file.write(random.choice([b"", data[:at], flipped, other]))
            file.truncate()


def _run(command: list[str], options: argparse.Namespace, cache: Path, seconds: float) -> Counter:
    """Disturbs the processes for `seconds`, and keeps their number up meanwhile."""
    counts: Counter[str] = Counter()
    clients = [Client(command, options.keys, cache) for _ in range(options.processes)]
    try:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(min(seconds / 30, 0.1))
            (trouble,) = random.choices(["kills", "damages", "deletions"], [4, 15, 1])
            counts[trouble] += 1
            if trouble == "kills":
                random.choice(clients).kill()
            elif trouble == "damages":
                _damage(cache)
            else:
                shutil.rmtree(cache, ignore_errors=True)
            for i, client in enumerate(clients):
                if client.process.poll() is not None:
                    counts += client.finish()
                    clients[i] = Client(command, options.keys, cache)
        return sum((client.finish() for client in clients), counts)
    finally:
        for client in clients:
            client.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=32)
    parser.add_argument("--keys", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=30, help="of disturbance")
    parser.add_argument("--native", action="store_true")
    parser.add_argument("--folder", help="on the file system to try; by default a temporary one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        command = build(folder := Path(name), options.native)
        calm = _run(command, options, folder / "calm", 0)
        print(f"Undisturbed: {calm['compiles']} compiles for {options.keys} keys", flush=True)
        if calm["compiles"] != options.keys or calm["warnings"]:
            raise SystemExit("each key should compile once, with no warning")
        rough = _run(command, options, folder / "rough", options.seconds)
        print(
            f"With {rough['kills']} kills, {rough['damages']} damaged files and "
            f"{rough['deletions']} deletions: no wrong result of {rough['results']}, "
            f"no crash and no hang; {rough['warnings']} processes warned"
        )


if __name__ == "__main__":
    main()

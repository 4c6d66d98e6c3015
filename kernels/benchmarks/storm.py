"""100,000 launches, each with a new value to fold, under jit="auto" and under "off".

Each run is a new process with an empty cache, and its time includes the first compile.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np

import proteus_py as pj

from ..measuring import print_table

SIZE = 256
MODES = ("off", "auto")


@pj.kernel(specialize=["step", "stride"])
def accumulate(step: int, stride: int, out: pj.Array) -> None:
    out[pj.grid(1)] += step * (pj.grid(1) % stride)


def _megabytes() -> float:
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def _storm(on_gpu: bool, launches: int) -> dict[str, float]:
    warnings.simplefilter("ignore", pj.ProteusWarning)
    host = np.zeros(SIZE, np.int64)
    out = pj.to_device(host) if on_gpu else host
    launch, marks = accumulate[1, SIZE], [(time.perf_counter(), 0.0)]
    for steps in range(1), range(1, launches // 10), range(launches // 10, launches):
        for step in steps:
            launch(step, 7, out)
        if on_gpu:
            pj.synchronize()
        marks.append((time.perf_counter(), _megabytes()))
    result = out.to_host() if isinstance(out, pj.DeviceArray) else out
    if not np.array_equal(result, sum(range(launches)) * (np.arange(SIZE) % 7)):
        raise SystemExit("the result is wrong")
    pj.wait()
    (start, _), (first, _), (tenth, early), (end, late) = marks
    return {
        "All, s": end - start,
        "First launch, s": first - start,
        "Each of the last 90%, µs": 1e6 * (end - tenth) / (launches - launches // 10),
        "Growth in the last 90%, MB": late - early,
        "Compiles": pj.stats().compiles,
    }


def _in_new_process(device: str, mode: str, launches: int) -> dict[str, float]:
    command = [sys.executable, "-m", "kernels.benchmarks.storm", f"--launches={launches}"]
    with tempfile.TemporaryDirectory() as cache:
        variables = {**os.environ, "PROTEUS_JIT": mode, "PROTEUS_CACHE_DIR": cache}
        printed = subprocess.check_output([*command, f"--once={device}"], env=variables)
    figures: dict[str, float] = json.loads(printed)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5, help="the table has their medians")
    parser.add_argument("--once", choices=["CPU", "GPU"], help="one run, in this process")
    options = parser.parse_args()
    if options.once:
        print(json.dumps(_storm(options.once == "GPU", options.launches)))
        return
    rows = []
    for device in ["CPU", "GPU"][: 1 + pj.gpu_available()]:
        rounds = [
            {mode: _in_new_process(device, mode, options.launches) for mode in MODES}
            for _ in range(options.rounds)
        ]
        names = list(rounds[0]["off"])
        for mode in MODES:
            medians = [statistics.median(each[mode][name] for each in rounds) for name in names]
            ratio = statistics.median(r[mode]["All, s"] / r["off"]["All, s"] for r in rounds)
            rows.append([f"{device}, {mode}", f"{ratio:.2f}", *(f"{m:.3g}" for m in medians)])
    print_table([["Run", "÷ off", *names], *rows])


if __name__ == "__main__":
    main()

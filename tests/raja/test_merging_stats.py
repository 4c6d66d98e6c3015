"""The stats say what was merged, and what prevented more, in the user's names."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import proteus_py as pj
from proteus_py import raja
from proteus_py.cli.reporting.merging import merge

LIMIT = "`step.shift` may meet other iterations of `step.scale` in `x`"


def step(x, y, factor, buckets):
    factor, points = pj.jit_variable(factor), range(len(x) - 1)

    def scale(i):
        x[i] *= factor

    def wrap(i):
        x[i] %= buckets

    def shift(i):
        y[i] = x[i + 1]

    with raja.merge_loops():
        for body in (scale, wrap, shift):
            raja.forall(raja.parallel_exec, points, body)


def test_merges_are_in_the_stats_their_file_the_explanation_and_the_report(tmp_path):
    pj.reset_stats()
    x, y = np.ones((2, 70_000), np.int64)
    for factor in (3, 3, 5):
        step(x, y, factor, 7)
    stats = pj.stats()
    told = ["step.scale, step.wrap: fused, 3 runs", f"step.shift: alone, 3 runs; {LIMIT}"]
    assert list(map(str, stats.merges)) == told and y[0] == 45 % 7
    assert LIMIT in pj.explain() and LIMIT in pj.explain("step.shift")
    assert LIMIT not in pj.explain("step.wrap") and told[0] in pj.explain("step.wrap")

    files = [tmp_path / f"{rank}.json" for rank in range(2)]
    for file in files:
        file.write_text(json.dumps(stats.to_dict()))
    assert pj.read_stats(files[0]).merges == stats.merges
    rows = merge(list(map(str, files)))["merges"]
    assert [(row["runs"], row["limit"]) for row in rows] == [(6, ""), (6, LIMIT)]
    pj.reset_stats()
    assert not pj.stats().merges


def test_a_program_s_stats_file_has_its_merges(tmp_path):
    (script := tmp_path / "program.py").write_text(
        "import numpy as np\nfrom proteus_py import raja\nx = np.zeros(4)\n"
        "def fill(i): x[i] = 1\n"
        "with raja.merge_loops():\n    raja.forall(raja.seq_exec, range(4), fill)\n"
    )
    file = tmp_path / "stats.json"
    environment = os.environ | {"PROTEUS_STATS": str(file)}
    subprocess.run([sys.executable, script], env=environment, check=True, timeout=240)
    assert list(map(str, pj.read_stats(file).merges)) == ["fill: alone, 1 run"]


def test_a_file_from_before_merging_has_none():
    (file,) = (Path(__file__).parents[1] / "release").rglob("*stats*.json")
    assert pj.read_stats(file).merges == merge([str(file)])["merges"] == []


def test_a_merged_kernel_has_the_user_s_names_and_gets_advice():
    pj.reset_stats()
    x, y = np.ones((2, 70_001), np.int64)
    for factor in (2, 4) * 130:
        step(x, y, factor, 11)
    name = "step.scale+step.wrap"
    constants = [each.constants for each in pj.stats().kernels[name].specializations]
    assert {"scale.factor": "2"} in constants and {"scale.factor": "4"} in constants
    text = pj.explain(name)
    assert "`scale.factor` changed from 2 to 4" in text and "bodies" not in text
    assert "Write `buckets = pj.jit_variable(buckets)`" in text


def test_the_layer_s_own_bodies_are_counted_with_its_kernels():
    from proteus_py.raja import scans, wrappers

    assert wrappers.name_of(scans.inclusive_scan.__code__) == "<raja>"
    assert wrappers.name_of(step.__code__) == "step"

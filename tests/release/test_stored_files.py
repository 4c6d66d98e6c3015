"""What release 0.1 wrote from one Python program still opens whole. Never make these files again.

The bundle has the Python kernel `scale(a, x)`, which is `x *= a`, precompiled for sm_90, and the
Fortran subroutine `window(r, n, x, y)`, which is `y(i) = sum(x(i:i + r))`. The program called
`window`, launched a kernel `shift` under `auto`, and ran a loop of `raja` with a reducer.
"""

import json
import platform
from pathlib import Path

import numpy as np
import pytest
from stats_schema import checked

import proteus_py as pj
from proteus_py.cli import main

KEPT = Path(__file__).with_name("0.1")

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="its host code is for x86-64")


def test_every_field_of_the_stats_is_read():
    document = checked(json.loads((KEPT / "stats.json").read_text()))
    for kernel in document["kernels"].values():
        kernel |= {"language": None, "arguments": []}
    stats = pj.read_stats(KEPT / "stats.json")
    assert stats.to_dict() == document
    assert "r=2 was compiled" in stats.explain("window") and "Advice" not in stats.explain()


def test_the_stats_make_a_report(tmp_path, capsys):
    assert main(["report", str(KEPT / "stats.json"), "-o", str(tmp_path / "report.html")]) == 0
    assert "1 file, 3 kernels, 3 specializations" in capsys.readouterr().out


@on_x86
def test_the_bundle_specializes_and_computes():
    lib, x, y = pj.load(KEPT / "items.pjb"), np.arange(6, dtype=np.float32), np.zeros(4)
    lib.scale.forall(6)(2, x)
    lib.window(2, 4, x.astype(float), y)
    assert y.tolist() == [6, 12, 18, 24]
    assert [each.specializations[0].constants for each in (lib.scale, lib.window)] == [
        {"a": 2},
        {"r": 2},
    ]


@on_x86
def test_the_recording_warms_a_cache(tmp_path):
    assert pj.cache.warm(KEPT / "recording", tmp_path / "layer").compiled == 4
    names = sorted(entry.name for entry in pj.cache.list(tmp_path / "layer") if entry.name)
    assert names == ["<lambda>", "shift", "shift", "window"]

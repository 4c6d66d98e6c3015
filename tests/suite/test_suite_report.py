import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from kernels.suite.chart import COLOURS, chart
from kernels.suite.report import Part, table

TIMES = {
    "a": {"nvcc": 0.008, "ours": 0.001},
    "b": {"nvcc": 0.001, "ours": 0.002},
    "c": {"nvcc": 1.0, "ours": 4.0},
}


def test_the_table_has_every_row_and_the_means_of_whole_groups():
    part = Part("Kernel", "ms", (("nvcc", "ours"),))
    assert table(part, TIMES, {"two": ["a", "b"], "unmeasured": ["a", "d"]}) == [
        ["Kernel, ms", "nvcc", "ours", "nvcc ÷ ours"],
        ["a", "8.000", "1.000", "8.00"],
        ["b", "1.000", "2.000", "0.50"],
        ["c", "1000", "4000", "0.25"],
        ["Geometric mean, two", "", "", "2.00"],
        ["Geometric mean, all 3", "", "", "1.00"],
    ]


def test_bars_are_logarithmic_and_a_loss_points_the_other_way():
    svg = ElementTree.fromstring(chart("a < b", {"ours": {"gain": 8.0, "loss & more": 0.5}}))
    _legend, *bars = (shape for shape in svg if shape.get("fill") == COLOURS[-1])
    (gain_x, gain), (loss_x, loss) = ([float(b.get(key)) for key in ("x", "width")] for b in bars)
    assert gain == pytest.approx(3 * loss, abs=0.3)
    assert loss_x + loss == pytest.approx(gain_x, abs=0.2)


def suite(*words):
    command = [sys.executable, "-m", "kernels.suite", *words]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_an_unknown_benchmark_is_named():
    result = suite("adam", "eve")
    assert result.returncode == 2
    assert "no benchmark eve; choose from adam, walk" in result.stderr


@pytest.mark.gpu
def test_the_command_prints_all_parts_and_draws_the_chart(nvcc, tmp_path, monkeypatch):
    pytest.importorskip("cupy")
    monkeypatch.setenv("PATH", str(Path(nvcc).parent), prepend=":")
    result = suite("adam", "--seconds=0.05", f"--chart={tmp_path}/chart.svg")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("| Adam ") == 4
    assert ">Adam<" in (tmp_path / "chart.svg").read_text()

"""The advice on what to fold, for a CUDA program."""

from pathlib import Path

import pytest
from cuda_builds import Builder
from toolchains import PROTEUS_CC, proteus_cc, run

import proteus_py as pj
from proteus_py.inspection.advice.findings import advice_from
from proteus_py.inspection.advice.subjects import Whereabouts
from proteus_py.inspection.advice.wording import sentences
from proteus_py.inspection.snapshot import ArgumentStats

SOURCE = Path(__file__).with_name("sources") / "advised.cu"
SEEN = [
    ArgumentStats("gain", "float", "0.5", 1, 50, "gain"),
    ArgumentStats("modulus", "integer", "7", 1, 50, None),
    ArgumentStats("step", "integer", "0", 33, 50, None),
    ArgumentStats("g.rows", "integer", "3", 1, 50, None),
    ArgumentStats("g.columns", "integer", "11", 1, 50, None),
    ArgumentStats("g.spacing", "float", "<float>", 1, 50, None),
]


def check(text):
    assert "`modulus` was 7 in all 50 launches that were watched, and it is a divisor." in text
    assert 'Put `__attribute__((annotate("jit", 2)))` in front' in text
    assert "Write `proteus::jit_arg(g.columns);` at the top" in text
    assert "Folding `gain` is likely to gain nothing" in text


def test_the_ptx_in_a_program_tells_what_matters(tmp_path):
    builder = Builder(tmp_path)
    builder.run(*PROTEUS_CC, *builder.nvcc, SOURCE, "-o", "app", *builder.link_flags(builder.nvcc))
    places = Whereabouts([], [], str(tmp_path / "app"))
    check(" ".join(sentences(advice_from("wrap", "c++", SEEN, places))))


@pytest.mark.gpu
def test_a_run_on_a_gpu_gets_that_advice(nvcc, tmp_path):
    proteus_cc(nvcc, "-arch=sm_90", SOURCE, "-o", tmp_path / "app")
    run(tmp_path / "app", PROTEUS_STATS=tmp_path / "stats.json", PROTEUS_JIT="auto")
    stats = pj.read_stats(tmp_path / "stats.json")
    assert stats.kernels["wrap"].arguments == SEEN
    check(stats.explain())

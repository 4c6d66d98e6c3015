"""Modules in a program that nvcc has built. See sources/device.cu."""

from pathlib import Path

import pytest
from toolchains import proteus_cc, run_program

import proteus_py as pj


@pytest.fixture(scope="module")
def program(nvcc, tmp_path_factory):
    path = tmp_path_factory.mktemp("modules") / "device"
    source = Path(__file__).with_name("sources") / "device.cu"
    assert not proteus_cc(nvcc, source, "-o", path).stderr
    return path


@pytest.mark.gpu
def test_kernels_give_their_results_specialized_generic_and_warm(program):
    cold = run_program(program)
    assert (cold.stdout, cold.stderr) == ("", "")
    names = "count", "line", "through_shared", "power<3, double>", "weigh<2, double>", "store"
    counts = {name: cold.stats["kernels"][name] for name in names}
    assert not {name: own for name, own in counts.items() if own["launches"] <= own["fallbacks"]}
    for mode in ("always", "auto", "off"):
        warm = run_program(program, PROTEUS_JIT=mode, PROTEUS_PYTHON="/no/python")
        assert warm.stdout == "" and warm.stats["compiles"] == 0, mode
    tuned = run_program(program, PROTEUS_JIT="tune")
    assert tuned.stdout == ""


def test_with_no_gpu_the_first_use_says_so(program):
    if pj.gpu_available():
        pytest.skip("needs a machine with no GPU")
    assert 'a module for "cuda" needs a GPU: no NVIDIA driver' in run_program(program).stdout

"""What a correct CUDA program may rely on still holds with specializations. See waiting.cu."""

import sys

import pytest
from cuda_builds import SOURCES
from toolchains import proteus_cc, run_program

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def play(nvcc, tmp_path_factory):
    program = tmp_path_factory.mktemp("waiting") / "waiting"
    proteus_cc(nvcc, "-O2", "-arch=native", SOURCES / "waiting.cu", "-o", program)

    def play(case, mode):
        outcome = run_program(program, case, PROTEUS_JIT=mode, PROTEUS_PYTHON=sys.executable)
        assert all("may wait for another block" in line for line in outcome.stderr.splitlines())
        return outcome.stdout

    return play


def test_a_grid_sized_by_occupancy_passes_its_own_barrier(play):
    assert play("barrier", "always") == "late 0, folded 1 0\n"
    assert play("barrier", "auto").startswith("late 0,")


def test_no_load_waits_for_a_kernel_that_waits_for_the_launch(play):
    first, second = play("producer", "auto"), play("producer", "always")
    assert first.startswith("late 0,") and second == "late 0, folded 1\n"


def test_an_array_that_the_kernel_overwrites_is_not_folded(play):
    assert play("overlaps", "always").splitlines() == ["9 0", "0 1", "9 0"]


def test_an_edited_graph_runs_with_its_new_values(play):
    assert play("edits", "always").splitlines() == [
        "captured 3 1",
        "edited 20 0",
        "updated 7 1",
        "edited again 44 0",
        "cloned 44 1",
        "updated while off 13 0",
    ]

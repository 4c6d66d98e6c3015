"""Checks, replays and tables on a GPU, in a program that has no annotation. See ordinary.cu."""

import sys

import pytest
from cuda_builds import SOURCES
from toolchains import proteus_cc, run_program

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def play(nvcc, tmp_path_factory):
    program = tmp_path_factory.mktemp("ordinary") / "ordinary"
    proteus_cc("--auto", nvcc, "-O3", "-arch=native", SOURCES / "ordinary.cu", "-o", program)

    def play(case, mode, **variables):
        outcome = run_program(
            program, case, PROTEUS_JIT=mode, PROTEUS_PYTHON=sys.executable, **variables
        )
        assert not outcome.stderr
        return outcome

    return play


def stats_of(outcome, name):
    (kernel,) = (each for key, each in outcome.stats["kernels"].items() if key.startswith(name))
    return kernel


def test_a_race_that_folding_would_bring_out_keeps_its_kernel_generic(play):
    expected = play("race", "off").stdout
    assert play("race", "always").stdout != expected
    tuned = play("race", "tune")
    assert tuned.stdout == play("race", "auto").stdout == expected
    assert "differs" in str(stats_of(tuned, "racy"))


def test_one_launch_tunes_a_kernel_and_takes_effect_once(play):
    expected = play("once", "off").stdout
    tuned = play("once", "tune")
    (choice,) = stats_of(tuned, "filter")["choices"]
    assert choice["settled"] and "tables" in choice["winner"]
    again = play("once", "auto")
    assert tuned.stdout == again.stdout == expected
    assert stats_of(again, "filter")["fallbacks"] == again.stats["compiles"] == 0


def test_a_change_of_a_table_by_any_route_takes_effect_at_the_next_launch(play):
    expected = play("changes", "off").stdout
    play("once", "tune")
    for mode in ("auto", "tune"):
        changed = play("changes", mode)
        assert changed.stdout == expected and stats_of(changed, "filter")["fallbacks"] < 60


def test_a_program_that_queues_all_its_launches_is_specialized_in_its_first_run(play):
    first = play("queued", "auto")
    assert first.stdout == play("queued", "off").stdout
    assert stats_of(first, "filter")["choices"][0]["winner"] != "generic"


def test_launches_that_overlap_keep_their_order(play):
    pinned = play("chain", "auto", PROTEUS_CANDIDATE="overlap")
    assert pinned.stdout == play("chain", "tune").stdout == play("chain", "off").stdout
    assert stats_of(pinned, "shift")["fallbacks"] == 0


def test_a_sum_in_no_fixed_order_is_no_race(play):
    tuned = play("sums", "tune")
    assert stats_of(tuned, "add_up")["choices"][0]["winner"] != "generic"
    totals = [float(each.stdout.split()[1]) for each in (tuned, play("sums", "off"))]
    assert totals[0] == pytest.approx(totals[1], rel=1e-6)

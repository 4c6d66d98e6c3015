"""Launches on copies, and the candidates that need them. See sources/rehearsals.c."""

from types import SimpleNamespace

import pytest
from toolchains import run_program

FOLD_WINS = "generic 1000 n= 600"
CAP_WINS = "generic 1000 n=None 2000 registers=128 300 n= 600"
TABLE_WINS = "generic 1000 table= 100 n= 600"


@pytest.fixture
def play(fake_toolkit):
    def play(durations, launches=3000, scenario="repeats", **variables):
        variables = {"PROTEUS_JIT": "auto", "PROTEUS_PYTHON": fake_toolkit / "python", **variables}
        outcome = run_program(
            fake_toolkit / "rehearsals",
            scenario,
            DURATIONS=durations,
            LAUNCHES=launches,
            **variables,
        )
        last, on_copies, overlaps = outcome.stdout.splitlines()
        kernel = outcome.stats["kernels"]["stepping"]
        return SimpleNamespace(
            last=last,
            on_copies=int(on_copies),
            overlaps=int(overlaps),
            kernel=kernel,
            choice=kernel["choices"][0],
            stats=outcome.stats,
            stderr=outcome.stderr,
        )

    return play


def test_a_candidate_is_compared_once_before_it_leads(play):
    run = play(FOLD_WINS)
    assert run.choice["winner"] == "folded"
    assert run.on_copies == 2 * run.stats["compiles"]
    again = play(FOLD_WINS, 1)
    assert again.last.startswith("n=3") and again.on_copies == 0


def test_a_fold_that_is_ahead_but_has_not_won_yet_is_said_to_be_measured(play, tmp_path):
    def reason_after(launches):
        for result in tmp_path.rglob("*.pjv"):
            result.unlink()
        return play(FOLD_WINS, launches, IS_PROVED=1, PROTEUS_CACHE_DIR=tmp_path).choice["reason"]

    assert "takes 60%" in reason_after(3000)
    said = "`folded` is still being measured, and so far takes 60% of the generic kernel's time"
    assert said in map(reason_after, range(10, 80, 2))


def test_code_that_is_proved_needs_no_comparison(play):
    run = play(FOLD_WINS, IS_PROVED=1)
    assert (run.choice["winner"], run.on_copies) == ("folded", 0)


@pytest.mark.parametrize("mode", ["auto", "tune"])
@pytest.mark.parametrize("race", ["n=3", "registers=128"])
def test_one_difference_keeps_the_kernel_generic_for_good(play, mode, race):
    run = play(CAP_WINS, RACE=race, PROTEUS_JIT=mode)
    assert (run.last, run.choice["winner"], run.choice["settled"]) == ("generic", "generic", True)
    assert "differs" in str(run.kernel) and run.kernel["fallback_reasons"]["race"] > 0
    again = play(CAP_WINS, 100, RACE=race)
    assert (again.last, again.on_copies) == ("generic", 0)


@pytest.mark.parametrize("mode", ["auto", "tune"])
def test_a_kernel_that_cannot_be_checked_stays_generic_and_says_why(play, mode):
    run = play(FOLD_WINS, OBSTACLE="prints", PROTEUS_JIT=mode)
    assert (run.last, run.on_copies, run.choice["settled"]) == ("generic", 0, True)
    assert "cannot be checked since it prints" in run.stderr


@pytest.mark.parametrize("mode", ["auto", "tune"])
def test_copies_take_only_a_share_of_the_free_memory(play, mode):
    run = play(FOLD_WINS, scenario="short_of_memory", PROTEUS_JIT=mode)
    assert (run.last, run.on_copies) == ("generic", 0)


def test_the_programs_own_allocation_gets_the_memory_of_the_copies(play):
    assert play(FOLD_WINS, scenario="allocations").choice["winner"] == "folded"


def test_one_launch_is_enough_to_tune(play):
    run = play(CAP_WINS, 1, PROTEUS_JIT="tune")
    assert (run.choice["winner"], run.choice["settled"]) == ("registers=128", True)
    seconds = run.choice["seconds"]
    assert (seconds["generic"], seconds["registers=128"]) == pytest.approx((1e-3, 3e-4), rel=1e-3)
    again = play(CAP_WINS, 1)
    assert again.last.endswith("registers=128") and again.on_copies == again.stats["compiles"] == 0


def test_a_variation_that_takes_far_longer_to_build_than_the_fold_is_given_up(play):
    run = play(CAP_WINS, 1, PROTEUS_JIT="tune", SLOW_TUNING="unroll=more")
    assert (run.choice["winner"], run.choice["settled"], run.stderr) == ("registers=128", True, "")
    assert run.choice["outcomes"]["unroll=more"] == "excluded"


@pytest.mark.parametrize("mode", ["auto", "tune"])
def test_a_table_is_folded_with_no_annotation(play, mode):
    assert "table=1,0,0,0" in play(TABLE_WINS, HINTS="HAS_TABLES", PROTEUS_JIT=mode).last
    again = play(TABLE_WINS, 1, HINTS="HAS_TABLES")
    assert "table=1,0,0,0" in again.last and again.stats["compiles"] == 0
    assert "table=1,0,0,0" in play(TABLE_WINS, 1, "behind_other_work", HINTS="HAS_TABLES").last


def test_a_table_that_has_changed_is_folded_again(play):
    assert "table=7,0,0,0" in play(TABLE_WINS, 200, "one_change", HINTS="HAS_TABLES").last


@pytest.mark.parametrize("scenario", ["many_changes", "restless_table"])
def test_a_table_that_keeps_changing_is_left_in_memory(play, scenario):
    run = play(TABLE_WINS, 500, scenario, HINTS="HAS_TABLES")
    assert run.last.startswith("n=3") and "table=" not in run.last


def test_remapped_code_serves_only_its_grid_and_arrays_that_are_apart(play):
    durations = "generic 1000 warps= 200 n= 600"
    assert "warps=" in play(durations, 1, "other_launches", HINTS="MAY_RESIZE").last


@pytest.mark.parametrize("mode", ["auto", "tune"])
@pytest.mark.parametrize(("microseconds", "wins"), [(3, True), (6, False)])
def test_a_short_kernel_overlaps_with_the_next_if_that_pays(play, mode, microseconds, wins):
    durations = f"generic 5 overlap {microseconds} n= 5"
    run = play(durations, 100_000, HINTS="MAY_OVERLAP", PROTEUS_JIT=mode)
    assert run.choice["winner"] == ("overlap" if wins else "generic")
    assert run.overlaps > 10_000 if wins else 0 < run.overlaps < 2000

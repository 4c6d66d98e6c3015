"""`auto` for CUDA programs, on a fake GPU where each test says how long each kernel takes."""

from dataclasses import dataclass

import pytest
from toolchains import run_program

FOLD_WINS = "generic 1000 n= 600"
FOLD_LOSES = "generic 1000 n= 2000"
CAP_WINS = "generic 1000 n=None 2000 registers=128 700 n= 2000"


@dataclass
class Run:
    first: str
    last: str
    microseconds: int
    events: int
    synchronizes: bool
    stats: dict
    stderr: str

    @property
    def choice(self):
        (kernel,) = self.stats["kernels"].values()
        return kernel["choices"][0]


@pytest.fixture
def play(fake_toolkit):
    def play(durations, launches=3000, scenario="repeats", **variables):
        variables = {"PROTEUS_JIT": "auto", "PROTEUS_PYTHON": fake_toolkit / "python", **variables}
        outcome = run_program(
            fake_toolkit / "launches", scenario, DURATIONS=durations, LAUNCHES=launches, **variables
        )
        first, last, *numbers = outcome.stdout.splitlines()
        return Run(first, last, *map(int, numbers), outcome.stats, outcome.stderr)

    return play


def test_a_faster_fold_takes_over_with_no_wait_for_the_gpu(play):
    run = play(FOLD_WINS)
    assert run.first == "generic" and run.last.endswith("plain") and not run.synchronizes
    seconds = run.choice.pop("seconds")
    assert run.choice.items() >= {"constants": "n=3", "settled": True, "winner": "folded"}.items()
    assert (seconds["generic"], seconds["folded"]) == pytest.approx((1e-3, 6e-4), rel=1e-3)
    assert run.stats["unsettled"] == 0


def test_slower_candidates_cost_little_and_the_next_run_only_its_checks(play):
    cold = play(FOLD_LOSES)
    assert cold.last == "generic" and cold.microseconds < 1.02 * 3000 * 1000
    warm = play(FOLD_LOSES)
    assert warm.microseconds == 3000 * 1000
    assert warm.events == 2 * 5 * 2  # around five launches, after each of its first two seconds
    assert warm.stats["compiles"] == warm.stats["disk_hits"] == 0


def test_a_register_cap_can_win_where_the_fold_loses(play):
    assert play(CAP_WINS).choice["winner"] == "registers=128"
    assert "n=3" in (last := play(CAP_WINS, 1).last) and last.endswith("registers=128")


def test_a_tuning_result_holds_for_one_model_of_gpu(play):
    play(FOLD_WINS)
    assert play(FOLD_WINS, 1).events == 0
    assert play(FOLD_LOSES, MODEL="Another").choice["winner"] == "generic"
    assert play(FOLD_WINS, 1).choice["winner"] == "folded"


def test_a_key_that_follows_many_fleeting_ones_finds_its_tuning_result_at_its_second_launch(play):
    play(FOLD_WINS)
    run = play(FOLD_WINS, 2, "late_key")
    assert run.first == "generic" and run.last.startswith("n=3 ")


def test_a_damaged_tuning_result_is_measured_again(play, cache_dir):
    play(FOLD_WINS)
    for path in cache_dir.glob("*/*.pjv"):
        path.write_bytes(path.read_bytes()[:-1])
    run = play(FOLD_WINS)
    assert run.first == "generic" and run.choice["winner"] == "folded"


@pytest.mark.parametrize("scenario", ["repeats", "reset"])
def test_a_kernel_that_is_launched_once_a_run_settles_over_a_few(play, scenario):
    runs = [play("generic 500000 n= 300000", 1, scenario) for _ in range(10)]
    assert [run.choice["winner"] for run in runs[4:]] == ["folded"] * 6
    assert runs[-1].choice["settled"] and runs[-1].events == 0


def test_a_program_that_queues_all_its_launches_settles_over_a_few_runs(play):
    runs = [play(FOLD_WINS, 200, "queued") for _ in range(3)]
    assert runs[-1].first.endswith("plain")


def test_a_captured_launch_is_not_timed(play):
    run = play(FOLD_WINS, 300, "captured")
    assert (run.last, run.events) == ("generic", 2)  # those of the launch before the capture


def test_an_annotated_array_is_read_once_and_not_for_each_launch(play):
    run = play("generic 1000 weights= 500", 300, "tables")
    assert "weights=0,0,0" in run.last and not run.synchronizes


def test_a_shape_that_keeps_changing_is_left_out_and_the_values_stay(fake_toolkit):
    variables = {"PROTEUS_JIT": "auto", "PROTEUS_PYTHON": fake_toolkit / "python"}
    outcome = run_program(fake_toolkit / "launches", "shapes", DURATIONS=FOLD_WINS, **variables)
    assert outcome.stats["compiles"] <= 16 and not outcome.stderr


def test_a_candidate_that_crashes_its_worker_costs_a_warning(play):
    run = play(CAP_WINS, FATAL_TUNING="unroll=more")
    (warning,) = run.stderr.splitlines()
    assert "scale goes without the candidate unroll=more" in warning and "as arranged" in warning
    assert run.choice["winner"] == "registers=128"


def test_tuning_tries_what_a_short_run_could_not_repay(play):
    assert play(CAP_WINS, 100).choice["winner"] == "generic"
    assert play(CAP_WINS, 100, PROTEUS_JIT="tune").choice["winner"] == "registers=128"
    assert play(CAP_WINS, 1).last.endswith("registers=128")


@pytest.mark.parametrize("mode", ["auto", "always"])
@pytest.mark.parametrize(
    ("pins", "text"),
    [
        ("generic", "generic"),
        ("generic,scale:registers=64+unswitch", "n=3 block=256,1,1"),
        ("scale:fold=shape,other:generic", "n=None block=256,1,1"),
    ],
)
def test_a_pinned_candidate_runs_from_the_first_launch_untimed(play, mode, pins, text):
    run = play(FOLD_LOSES, 100, PROTEUS_JIT=mode, PROTEUS_CANDIDATE=pins)
    assert run.first == run.last and run.last.startswith(text) and run.events == 0
    assert run.last.endswith("registers=64+unswitch") == ("unswitch" in pins)

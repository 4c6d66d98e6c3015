"""What the stats say of a CUDA program's kernels, on a fake GPU with times that a test sets."""

import pytest
from stats_schema import checked
from toolchains import run_program


@pytest.fixture
def play(fake_toolkit):
    def play(durations, launches=3000, scenario="repeats", **variables):
        variables = {"PROTEUS_JIT": "auto", "PROTEUS_PYTHON": fake_toolkit / "python", **variables}
        outcome = run_program(
            fake_toolkit / "launches", scenario, DURATIONS=durations, LAUNCHES=launches, **variables
        )
        return checked(outcome.stats)

    return play


def test_a_winner_has_its_times_its_launches_and_its_gain_net_of_compiling(play):
    stats = play("generic 1000 n= 600")
    kernel = stats["kernels"]["scale"]
    folded, (choice,) = kernel["specializations"][0], kernel["choices"]
    assert (folded["candidate"], folded["block"]) == ("folded", [256, 1, 1])
    assert (folded["seconds"], folded["generic_seconds"]) == pytest.approx((6e-4, 1e-3), rel=1e-3)
    assert folded["saved_seconds"] == pytest.approx(folded["launches"] * 4e-4 - 0.01, rel=1e-2)
    specialized = sum(each["launches"] for each in kernel["specializations"])
    assert specialized + sum(kernel["fallback_reasons"].values()) == kernel["launches"] == 3000
    gain = stats["saved_seconds"] + stats["compile_seconds"]
    assert gain == pytest.approx(specialized * 4e-4, rel=1e-2)
    assert (choice["outcomes"]["generic"], choice["outcomes"]["folded"]) == ("slower", "winner")
    assert choice["reason"].startswith("it takes 60% of the generic kernel's time")
    (settled,) = (event for event in stats["events"] if event["kind"] == "settled")
    assert settled["text"] == f"folded for n=3: {choice['reason']}"


def test_the_arguments_of_the_first_launches_are_noted(play):
    kernel = play("generic 1000 n= 600", 300)["kernels"]["scale"]
    seen = {"name": "n", "kind": "integer", "first": "3", "values": 1, "watched": 256}
    assert (kernel["language"], kernel["arguments"]) == ("c++", [seen | {"folded_by": "n"}])


def test_each_fallback_has_its_reason(play):
    def reasons(*arguments, **variables):
        return play(*arguments, **variables)["kernels"]["scale"]["fallback_reasons"]

    losing = "generic 1000 n= 2000"
    assert reasons(losing, 50, PROTEUS_CANDIDATE="generic") == {"pinned": 50}
    assert "failed" in reasons(losing, 50, FATAL_TUNING="", MODEL="Another")
    assert {"measuring", "lost"} <= reasons(losing).keys()
    assert reasons(losing) == {"lost": 3000}


def test_a_launch_that_cannot_be_specialized_says_so(play):
    kernels = play("", scenario="unmatched", PROTEUS_JIT="auto")["kernels"]
    assert kernels["mismatched"]["fallback_reasons"].keys() == {"unsuitable"}

"""What the wrappers of CUDA's launch functions pass on. sources/launches.c checks each launch."""

import pytest
from toolchains import run, run_program


@pytest.fixture
def play(fake_toolkit):
    def play(scenario, warnings=(), **variables):
        """Returns the launches, compiles and fallbacks."""
        outcome = run_program(
            fake_toolkit / "launches", scenario, PROTEUS_PYTHON=fake_toolkit / "python", **variables
        )
        for line, expected in zip(outcome.stderr.splitlines(), warnings, strict=True):
            assert line.startswith("proteus: warning: ") and expected in line
        return tuple(outcome.stats[name] for name in ("launches", "compiles", "fallbacks"))

    return play


def test_the_key_holds_the_values_the_block_and_the_axes_of_the_grid_that_are_read(play):
    assert play("keys") == (6, 4, 0)


def test_every_form_of_launch_keeps_its_arguments_and_stream(play):
    assert play("forms") == (9, 2, 0)


def test_a_specialization_is_launched_with_its_own_geometry(play):
    pinned = {"PROTEUS_JIT": "auto", "PROTEUS_CANDIDATE": "folded"}
    assert play("geometry", ["CUDA refused to launch"], **pinned)[1] == 1


def test_each_gpu_gets_the_code_that_matches_its_generic_kernel(play):
    warning = "filter runs unspecialized: CUDA runs its build for compute_80"
    assert play("gpus", [warning]) == (7, 3, 2)


def test_device_variables_are_found_again_on_each_gpu_and_after_a_reset(play):
    assert play("variables") == (4, 2, 0)


def test_a_kernel_that_cannot_be_matched_stays_generic_with_one_warning(play):
    reasons = ["parameter 1 has 8 bytes", "variable unknown cannot be found", "several files"]
    assert play("unmatched", reasons) == (6, 0, 6)


def test_attributes_of_the_generic_kernel_hold_for_its_specializations(play):
    assert play("attributes") == (13, 2, 2)


def test_an_invalid_launch_compiles_nothing_and_its_error_stays_pending(play):
    assert play("errors") == (5, 1, 4)


def test_code_that_cuda_refuses_gives_way_to_the_generic_kernel(play, fake_toolkit):
    reasons = ["cuLibraryLoadData failed", "CUDA refused to launch"]
    assert play("refusals", reasons, PROTEUS_JIT="auto", PROTEUS_CANDIDATE="folded") == (3, 2, 3)
    variables = {"PROTEUS_JIT": "always", "PROTEUS_PYTHON": fake_toolkit / "python"}
    failed = run(fake_toolkit / "launches", "refusals", check=False, **variables)
    assert failed.returncode == 1 and failed.stderr.startswith("proteus: error: ")


def test_without_a_gpu_the_launch_itself_says_so(play):
    assert play("no_gpu") == (1, 0, 1)


def test_a_cooperative_grid_that_only_the_generic_kernel_fits_runs_that(play):
    assert play("cooperative") == (4, 1, 3)


def test_a_device_array_is_read_in_its_streams_order_and_only_within_its_allocation(play):
    assert play("arrays") == (5, 3, 0)


def test_an_array_is_not_folded_where_the_kernel_writes_to_its_allocation(play):
    assert play("overlaps") == (6, 1, 4)


def test_a_grid_that_may_wait_stays_as_resident_as_the_generic_kernels(play):
    assert play("residency") == (6, 2, 3)


def test_only_an_executable_graph_holds_specializations(play):
    assert play("graphs") == (4, 2, 2)


def test_a_load_is_put_off_until_a_capture_has_ended(play):
    assert play("beside_a_capture") == (4, 2, 1)


@pytest.mark.parametrize("mode", ["always", "auto"])
def test_nothing_waits_for_a_kernel_that_waits_for_the_program(play, mode):
    assert play("waiter", PROTEUS_JIT=mode, DURATIONS="generic 1000 = 500")[2] >= 100


def test_threads_with_no_context_yet_share_their_compiles(play):
    assert play("threads") == (8000, 10, 0)

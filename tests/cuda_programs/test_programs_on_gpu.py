"""The CUDA test programs print what their plain builds print, and run specialized code."""

import sys

import pytest
from cuda_builds import PROGRAMS
from toolchains import run, run_program

pytestmark = pytest.mark.gpu

# The first has no annotation, CUDA refuses to launch the second, and the third finds on the GPU
# that its table has changed.
GENERIC = {"plain namesake", "past the launch bounds", "jit_array rewritten"}


def sections(outcome, kind):
    lines = (line.partition(" ") for line in outcome.stderr.splitlines())
    return {name for word, _, name in lines if word == kind}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_prints_what_its_plain_build_prints(for_this_gpu, name):
    program, plain = for_this_gpu(name)
    expected = run(plain)
    assert not sections(expected, "folded")
    failed = [line for line in expected.stdout.splitlines() if ": errors 0 0," not in line]
    assert all("errors" not in line or "launch bounds" in line for line in failed)

    cold = run_program(program, PROTEUS_PYTHON=sys.executable)
    # No worker can start, so the second run must find everything on disk.
    warm = run_program(program, PROTEUS_PYTHON="/bin/false")
    for outcome in (cold, warm):
        assert outcome.stdout == expected.stdout
        assert "proteus:" not in outcome.stderr
        assert sections(outcome, "folded") == sections(expected, "generic") - GENERIC
    assert cold.stats["compiles"] > 0
    assert warm.stats["compiles"] == 0
    assert warm.stats["disk_hits"] > 0
    assert warm.stats["launches"] == cold.stats["launches"]


@pytest.mark.parametrize("compiler", ["clang", "nvcc"])
def test_switched_off_it_runs_the_generic_kernels(for_this_gpu, compiler):
    program, plain = for_this_gpu(f"features-{compiler}")
    outcome = run_program(program, PROTEUS_JIT="off")
    assert outcome.stdout == run(plain).stdout
    assert not sections(outcome, "folded")
    assert outcome.stats["compiles"] == 0


@pytest.mark.parametrize("compiler", ["clang", "nvcc"])
def test_a_failed_assertion_is_reported(for_this_gpu, compiler):
    program, _ = for_this_gpu(f"features-{compiler}")
    outcome = run_program(program, "assert", PROTEUS_PYTHON=sys.executable)
    assert "a failed assertion gives cudaErrorAssert" in outcome.stdout
    assert "n > 0" in outcome.stderr
    assert "variables.h" in outcome.stderr
    assert outcome.stats["compiles"] == 1


@pytest.mark.parametrize("compiler", ["clang", "nvcc"])
def test_a_folded_address_is_read_through(for_this_gpu, compiler):
    program, _ = for_this_gpu(f"features-{compiler}")
    outcome = run_program(program, "address", PROTEUS_PYTHON=sys.executable)
    assert outcome.stdout.startswith("address: errors 0 0, values 42 0 ")
    assert outcome.stats["compiles"] == 1
    assert outcome.stats["fallbacks"] == 0

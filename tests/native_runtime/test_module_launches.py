"""Modules for CUDA, on the fake driver. See sources/modules.cpp."""

import sys
from pathlib import Path

import pytest
from toolchains import proteus_cc, require, run_program


@pytest.fixture(scope="module")
def program(fake_toolkit, cuda_home):
    source, path = Path(__file__).with_name("sources") / "modules.cpp", fake_toolkit / "modules"
    libraries = [fake_toolkit / "libcuda.so.1", f"-Wl,-rpath,{fake_toolkit}"]
    flags = ["-Wall", "-Werror", f"-I{cuda_home}/include"]
    assert not proteus_cc(require("g++"), *flags, source, *libraries, "-o", path).stderr
    return path


@pytest.fixture
def play(program, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "factor.h").write_text("#define FACTOR 2\n")

    def play(scenario, **variables):
        variables = {"PROTEUS_PYTHON": program.with_name("python"), **variables}
        return run_program(program, scenario, cwd=tmp_path, **variables)

    return play


def test_a_kernel_is_specialized_for_each_gpu_and_thread_and_shares_its_variables(play):
    outcome = play("devices")
    assert outcome.stdout.splitlines() == [
        "n=3 block=32,2,1 grid=4,None,None sm_90 from sm_90 plain: 3 by cuLaunchKernel on 0, 0",
        "1",
        "n=5 block=32,1,1 grid=4,None,None sm_90 from sm_90 plain: 5 by cuLaunchKernel on 0, 60000",
        "n=3 block=32,1,1 grid=4,None,None sm_80 from sm_80 plain: 3 by cuLaunchKernel on a1, 0",
        "error 9",
    ]
    assert not outcome.stderr and outcome.stats["kernels"]["tally"]["launches"] == 4


def test_a_warm_run_compiles_nothing_until_a_header_changes_or_is_hidden(play, tmp_path):
    def compiles(**variables):
        return play("kernel", PROTEUS_JIT="off", **variables).stats["compiles"]

    assert compiles() == 1
    assert compiles(PROTEUS_PYTHON="/no/python") == 0
    (tmp_path / "include" / "factor.h").write_text("#define FACTOR 3\n")
    assert compiles() == 1
    (tmp_path / "factor.h").write_text("#error the nearer header\n")
    assert "the nearer header" in play("kernel").stdout


@pytest.mark.parametrize(
    ("parts", "job"),
    [
        ("ARGS", "n=None block=32,2,1 grid=4,None,None sm_90 from sm_90 no_values:"),
        ("DIMS", "n=3 block=32,2,1 grid=None,None,None sm_90 from sm_90 no_dims:"),
        ("LAUNCH_BOUNDS", "n=3 block=32,2,1 grid=4,None,None sm_90 from sm_90 no_bounds:"),
        (
            "DIMS LAUNCH_BOUNDS",
            "n=3 block=None grid=None,None,None sm_90 from sm_90 no_dims+no_bounds:",
        ),
    ],
)
def test_a_part_that_is_switched_off_is_not_folded(play, program, parts, job):
    variables = {f"PROTEUS_SPECIALIZE_{part}": 0 for part in parts.split()}
    outcome = play("kernel", PROTEUS_CACHE_DIR=program.with_name("parts"), **variables)
    assert outcome.stdout.startswith(job)


def test_an_instance_converts_numbers_deduces_types_and_refuses_another_pointer(play):
    outcome = play("instances")
    converted, deduced, refused = outcome.stdout.splitlines()
    assert converted.startswith(f"value={-0x40000000} block=8,1,1") and ": c0000000 " in converted
    assert ": 3fc00000 " in deduced
    assert "argument 2 of `void fill<2, float>(float, const float *)`" in refused
    assert outcome.stats["kernels"]["fill<2, float>"]["launches"] == 2


def test_a_kernel_that_synchronizes_its_grid_is_launched_so(play):
    assert "by cuLaunchCooperativeKernel" in play("cooperative", PROTEUS_JIT="off").stdout


@pytest.mark.parametrize("scenario", ["kernel", "ir"])
def test_the_real_compiler_specializes_source_and_ir(play, scenario):
    outcome = play(scenario, PROTEUS_PYTHON=sys.executable, PROTEUS_TRACE_OUTPUT="ir-dump")
    assert (outcome.stats["compiles"], outcome.stats["fallbacks"]) == (2, 0)
    assert "@pj_entry" in outcome.stderr and "warning" not in outcome.stderr
    assert "store i32" in outcome.stderr and "nctaid" not in outcome.stderr


def test_errors_have_the_compilers_words_and_name_the_other_target(play):
    assert '<source>(1): error: identifier "nothing" is undefined' in play("cuda").stdout
    assert 'is for "hip", and this process uses CUDA' in play("hip").stdout

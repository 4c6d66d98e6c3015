"""`proteus-cc --auto`."""

from pathlib import Path

import pytest
from cuda_builds import Builder, embedded_kernels
from toolchains import PROTEUS_CC, proteus_cc, run_program

SOURCES = Path(__file__).with_name("sources")


def folded(outcome):
    kernels = outcome.stats["kernels"].items()
    return {name: [c["constants"] for c in kernel["choices"]] for name, kernel in kernels}


def test_host_functions_fold_what_matters_and_stays_the_same(clang, tmp_path):
    command = [clang, "-O2", SOURCES / "unannotated.c", "-o", tmp_path / "program"]
    proteus_cc("--auto", *command)
    plain = run_program(tmp_path / "program")
    assert plain.stats is None  # it has no kernel, and so no runtime

    assert not proteus_cc("--auto=all", *command).stderr
    watched = run_program(tmp_path / "program", PROTEUS_JIT="auto")
    assert folded(watched) == {
        "residues": ["modulus=7"],
        "area": ["g.width=30, g.height=20, g.stride=3"],
    }
    assert (watched.stdout, watched.stderr, watched.stats["compiles"]) == (plain.stdout, "", 0)
    forced = run_program(tmp_path / "program")
    assert (forced.stdout, forced.stats["memory_hits"]) == (plain.stdout, 44)


@pytest.mark.parametrize("flags", [[], ["-rdc=true"]], ids=["whole", "relocatable"])
def test_a_kernel_gets_guessed_folds_unless_it_has_an_annotation(tmp_path, flags):
    builder = Builder(tmp_path)
    words = [*builder.nvcc, *flags, SOURCES / "unannotated.cu", "-o", "program"]
    assert not builder.run(*PROTEUS_CC, "--auto", *words, *builder.link_flags(builder.nvcc))
    codes = [kernel.code for kernel in embedded_kernels(tmp_path / "program")]
    assert {code.name: (code.is_guessed, [f.name for f in code.folds]) for code in codes} == {
        "blur": (True, ["window.radius", "n"]),
        "fill": (False, ["value"]),
    }


@pytest.mark.gpu
def test_an_unannotated_kernel_is_measured_on_a_gpu(nvcc, tmp_path):
    program = tmp_path / "program"
    proteus_cc("--auto", nvcc, "-arch=native", SOURCES / "unannotated.cu", "-o", program)
    outcome = run_program(program, PROTEUS_JIT="tune")
    assert (outcome.stdout, outcome.stderr) == ("350\n", "")
    assert folded(outcome)["blur"] == ["window.radius=2, n=65536"]
    assert outcome.stats["kernels"]["blur"]["compiles"] >= 1

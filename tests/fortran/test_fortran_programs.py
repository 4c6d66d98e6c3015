"""Marked Fortran prints what its plain build prints, and specialized code does the work."""

import re
import struct
from collections import defaultdict
from pathlib import Path

import pytest
from toolchains import proteus_cc, require, run, run_program

from aot_plugin.installation import FORTRAN_MODULE
from proteus_py.cache import entries


def compiles(outcome):
    return {name: counts["compiles"] for name, counts in outcome.stats["kernels"].items()}


def specializations(cache):
    """The optimized entry points of each procedure, as one text."""
    found = defaultdict(str)
    for path in cache.glob("*/*.pjc"):
        compiled, name, *_ = entries.decode(path.read_bytes(), path.stem, entries.CODE)
        body = re.search(r"^define .*?@pj_entry[^\n]*(.*?)^}", compiled.ir, re.DOTALL | re.M)
        found[name.rpartition("::")[2]] += body[1]
    return found


def spelled(number):
    """As LLVM prints a double."""
    is_short = float(f"{number:e}") == number
    return f"{number:e}" if is_short else f"0x{struct.pack('>d', number).hex().upper()}"


def test_every_kind_of_value_is_folded_and_no_bit_changes(flang, programs, cache_dir):
    files = [programs / name for name in ("settings.f90", "procedures.F90", "legacy.f", "main.f90")]
    run(flang, "-O2", FORTRAN_MODULE, *files, "-o", "plain")
    assert proteus_cc(flang, "-O2", "-g", "-DFOLD_WEIGHTS", *files, "-o", "app").stderr == ""
    expected = run("./plain").stdout

    cold = run_program("./app")
    assert (cold.stdout, cold.stderr, cold.stats["fallbacks"]) == (expected, "", 0)
    assert list(compiles(cold).values()) == [2] * 12
    code = specializations(cache_dir)
    # Each number is known only at run time.
    for name, number in {
        "by_reference": 5000000410.0,
        "with_optional": 1.25,
        "polynomial": 1.75,
        "explicit": 0.125,
        "assumed": 0.375,
        "bound": 2.5,
        "by_value": 1 / 7,
        "contained": 2 / 7,
        "legacy": 1 / 7,
    }.items():
        assert spelled(number) in code[name], name
    assert spelled(0.9092974268256817) in code["polynomial"]  # sin(2), in the allocatable table
    assert "ret i32 120" in code["factorial"]
    assert "ret double 0x" in code["interoperable"]
    assert not re.search(r"\bbr |select", code["with_optional"])
    assert re.search(r"add (nsw )?i32 %\w+, -7", code["keeps_state"])

    warm = run_program("./app", PROTEUS_PYTHON="/bin/false")
    assert (warm.stdout, warm.stats["disk_hits"], warm.stats["fallbacks"]) == (expected, 24, 0)
    off = run_program("./app", PROTEUS_JIT="off")
    assert (off.stdout, off.stats["disk_hits"]) == (expected, 0)


def test_what_may_change_is_left_to_run_time_with_a_warning(flang, programs):
    source, other = programs / "unsafe.f90", "elsewhere.o"
    run(require("cc"), "-c", programs / "elsewhere.c")
    run(flang, FORTRAN_MODULE, source, other, "-o", "plain")
    said = proteus_cc(flang, source, other, "-o", "app").stderr.splitlines()

    expected = [
        (number, words)
        for number, line in enumerate(source.read_text().splitlines(), 1)
        if (remark := re.search(r"proteus.jit.* ! (.*)", line))
        for words in remark[1].split("; ")
    ]
    warnings = [re.fullmatch(rf"{re.escape(str(source))}:(\d+): warning: (.*)", w) for w in said]
    warnings.sort(key=lambda warning: int(warning[1]))
    for warning, (number, words) in zip(warnings, expected, strict=True):
        assert int(warning[1]) == number and words in warning[2]

    outcome = run_program("./app")
    assert (outcome.stdout, outcome.stats["fallbacks"]) == (run("./plain").stdout, 0)
    assert set(compiles(outcome).values()) == {1}


def test_an_overriding_binding_and_a_submodule_are_specialized(flang, programs, cache_dir):
    flags = "-fdefault-integer-8", "-fdefault-real-8"
    assert proteus_cc(flang, *flags, programs / "bindings.f90", "-o", "app").stderr == ""
    assert run_program("./app").stdout.split() == ["607", "12321"]
    code = specializations(cache_dir)
    assert "ret i64 607" in code["area"] and "i64 12321" in code["label"]


def test_openmp_threads_share_a_specialization_and_its_loops(flang, openmp, programs, cache_dir):
    source = programs / "threads.f90"
    run(flang, openmp, source, "-o", "plain")
    said = proteus_cc(flang, openmp, source, "-o", "app").stderr
    assert re.findall(r"warning: (\S+) is not folded", said) == ["'phase'", "'own'"]
    outcome = run_program("./app", OMP_WAIT_POLICY="passive")
    assert outcome.stdout == run("./plain").stdout
    assert list(compiles(outcome).values()) == [1] * 4
    assert ", 7919" in specializations(cache_dir)["share"]


@pytest.mark.parametrize("tool", ["make", "cmake"])
def test_a_project_of_c_and_fortran_is_specialized_in_both(flang, clang, programs, command, tool):
    if tool == "make":
        compilers = f"FC={command} {flang}", f"CC={command} {clang}"
        run(require("make"), "-f", programs / "Makefile", f"SOURCES={programs}", *compilers)
    else:
        cmake, folder = require("cmake"), proteus_cc("--cmake-dir").stdout.strip()
        require("ninja")
        settings = {"CMAKE_Fortran_COMPILER": flang, "CMAKE_C_COMPILER": clang}
        settings |= {"proteus_DIR": folder, "PROTEUS_CC": command}
        run(cmake, "-GNinja", "-S", programs, "-B.", *(f"-D{k}={v}" for k, v in settings.items()))
        assert "warning" not in run(cmake, "--build", ".").stdout
    outcome = run_program("./mixed")
    assert outcome.stdout == "315\n415\n"
    assert compiles(outcome) == {"solver::solve": 1, "solver::ordered": 2, "tripled": 1}


def test_a_moved_and_edited_source_finds_its_specialization(flang):
    source = """subroutine show(n)
      integer, intent(in) :: n
      !$proteus jit(n)
      print *, n**2
    end subroutine
    call show(4)
    """
    for name, rest in (("first.f90", "end"), ("second.f90", "print *\nend")):
        Path(name).write_text(source + rest)
        proteus_cc(flang, name, "-o", "app")
        outcome = run_program("./app")
        assert outcome.stdout.split() == ["16"]
    assert (outcome.stats["disk_hits"], outcome.stats["compiles"]) == (1, 0)


def test_a_file_that_stays_generic_links_without_the_module(flang):
    Path("a.f90").write_text("use proteus\ncall proteus_jit(1)\nprint *, 7\nend")
    said = proteus_cc(flang, "-save-temps", "-fno-integrated-as", "a.f90", "-o", "app").stderr
    assert said.startswith("a.f90:1: warning: the marked procedures of this file stay generic")
    assert run("./app").stdout.split() == ["7"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("!$proteus jit(n", "a.f90:2: error: cannot read the directive 'jit(n'"),
        ("!$proteus jit(n)\nn = = 1", "a.f90:3:3: error: "),
    ],
)
def test_an_error_has_its_line_and_leaves_no_object(flang, body, message):
    Path("a.f90").write_text(f"subroutine s(n)\n{body}\nend")
    Path("a.o").write_text("from an earlier build")
    result = proteus_cc(flang, "-c", "a.f90", check=False)
    assert result.returncode == 1 and message in result.stderr
    assert not Path("a.o").exists()


def test_the_module_file_is_what_flang_makes_of_its_source(flang):
    run(flang, "-fsyntax-only", proteus_cc("--fortran-module").stdout.strip())
    assert Path("proteus.mod").read_bytes() == Path(FORTRAN_MODULE).with_suffix(".mod").read_bytes()

"""CppJitModule and LLVMIRJitModule for the host. See sources/host.cpp."""

import os
import shutil
import time
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from toolchains import proteus_cc, require, run, run_program, script

SOURCES = Path(__file__).with_name("sources")
NO_PYTHON = {"PROTEUS_PYTHON": "/no/python"}
IR = """
define double @scaled(i32 %n, double %x) {
  %wide = sitofp i32 %n to double
  %product = fmul double %wide, %x
  ret double %product
}
"""


@pytest.fixture(scope="module")
def program(clangxx, tmp_path_factory):
    """gcc builds it, so its types are spelled otherwise than the module's."""
    path = tmp_path_factory.mktemp("modules") / "host"
    flags = ["-std=c++11", "-Wall", "-Wextra", "-rdynamic"]
    assert not proteus_cc(require("g++"), *flags, SOURCES / "host.cpp", "-o", path).stderr
    return path


def test_functions_share_the_modules_state_and_a_warm_run_needs_no_python(program):
    expected = ["constructed", "1042", "8 9", "1.5 4", "thrown", "4 5", "1234567"]
    expected += ["folded 1", "destroyed"]
    # The program knows the Python that built it.
    cold = run_program(program, "functions", PATH="/usr/bin:/bin")
    assert (cold.stdout.splitlines(), cold.stderr) == (expected, "")
    assert cold.stats["kernels"]["bump_own"]["launches"] == 3 and not cold.stats["fallbacks"]
    warm = run_program(program, "functions", **NO_PYTHON)
    assert (warm.stdout, warm.stderr) == (cold.stdout, "")
    assert (warm.stats["compiles"], warm.stats["disk_hits"]) == (0, cold.stats["compiles"])
    generic = run_program(program, "functions", PROTEUS_JIT="off", **NO_PYTHON)
    assert generic.stdout == cold.stdout.replace("folded 1", "folded 0")


def test_an_instance_is_built_once_for_all_threads_and_takes_what_a_call_would(program):
    outcome = run_program(program, "instances", PROTEUS_JIT="off")
    assert (outcome.stdout, outcome.stderr) == ("343 8 1\n8\n", "")
    cube = outcome.stats["kernels"]["power<3, double>"]
    assert (cube["launches"], cube["compiles"]) == (9, 1)
    assert "inner::add_to<true, float>" in outcome.stats["kernels"]


def test_an_instance_gets_arguments_as_a_call_does_and_keeps_its_text_and_variables(program):
    outcome = run_program(program, "passing", PROTEUS_JIT="off", MALLOC_PERTURB_=1)
    assert (outcome.stdout, outcome.stderr) == ("2 1\n7\n", "")


@pytest.mark.parametrize("flags", ["-L . -l own", "libown.so"])
def test_a_library_is_named_as_for_a_link(program, clang, tmp_path, flags):
    library = "int own(void) { return 9; }"
    run(clang, "-shared", "-xc", "-", "-o", tmp_path / "libown.so", input=library)
    (tmp_path / "value.h").write_text('extern "C" int own();\n#define VALUE own()\n')
    outcome = run_program(
        program, "included", "-I.", *flags.split(), cwd=tmp_path, PROTEUS_JIT="off"
    )
    assert (outcome.stdout, outcome.stderr) == ("9\n", "")


def test_each_mistake_is_an_exception_that_says_what_is_wrong(program):
    expected = [
        'must be "host", "cuda" or "hip", not "cpu"',
        "<source>:2:18: error: use of undeclared identifier 'nothing'",
        "no function `second`; it has first",
        "`double first(const double *, short)` takes 2 arguments, and is given 1",
        "is `const double *`, and is given as `float*`; they lead to 8 and 4 bytes",
        "is `const double *`, and is given as `double**`",
        "is `short`, and is given as `int`; they have 2 and 4 bytes",
        "with the result `float`",
        "use getFunction and run",
        "no known conversion from 'const char *' to 'double'",
        "Pair&&`; they lead to 4 and 16 bytes",
        "uses `absent`, which nothing defines",
        "cannot be used while its own constructors run",
        "error: expected type",
        "it is for nvptx64-nvidia-cuda",
    ]
    messages = run_program(program, "errors").stdout.split("\n--\n")[:-1]
    for message, part in zip(messages, expected, strict=True):
        assert part in message


@pytest.mark.parametrize("as_bitcode", [False, True])
def test_ir_runs_with_no_clang(program, tmp_path, as_bitcode):
    path = tmp_path / "module"
    path.write_bytes(llvm.parse_assembly(IR).as_bitcode() if as_bitcode else IR.encode())
    outcome = run_program(program, "ir", path, PROTEUS_CLANG="/no/clang")
    assert outcome.stdout.startswith("1.5\nproteus: argument 1 of `double scaled(i32, double)`")
    assert (outcome.stats["compiles"], outcome.stats["fallbacks"]) == (2, 0)


def write(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#define VALUE ({value})\n")
    time.sleep(0.02)  # a build does not trust a file that is as new as it is


def test_code_is_built_again_when_and_only_when_something_that_it_read_differs(
    program, clang, tmp_path
):
    def outcome(*flags, cwd=tmp_path / "work", **variables):
        got = run_program(program, "included", *flags, cwd=cwd, PROTEUS_JIT="off", **variables)
        return *map(int, got.stdout.split()), got.stats["compiles"]

    (tmp_path / "work").mkdir()
    far, near = tmp_path / "far" / "value.h", tmp_path / "near" / "value.h"
    flags = f"-I{near.parent}", f"-I{far.parent}"
    write(far, 1)
    assert outcome(*flags) == (1, 1)
    write(far, 2)
    assert outcome(*flags) == (2, 1)
    write(far, 1)
    assert outcome(*flags, cwd=tmp_path, **NO_PYTHON) == (1, 0)
    write(near, "3 + EXTRA")
    assert outcome(*flags, "-DEXTRA=10") == (13, 1)
    with pytest.raises(pytest.fail.Exception, match="undeclared identifier 'EXTRA'"):
        outcome(*flags)

    shutil.rmtree(near.parent)
    write(tmp_path / "other" / "value.h", 4)
    assert outcome(*flags, THEN_IN=tmp_path / "other") == (1, 4, 1)
    assert outcome(*flags, CPATH=tmp_path) == (1, 1)
    (tmp_path / "bin").mkdir()
    script(tmp_path / "bin" / "clang-22", f'exec "{clang}" "$@"')
    assert outcome(*flags, PATH=f"{tmp_path}/bin:{os.environ['PATH']}") == (1, 1)
    assert outcome(*flags, PATH="/no/compiler") == (1, 0)


def test_forbid_compile_covers_modules(program):
    outcome = run_program(program, "instances", check=False, PROTEUS_FORBID_COMPILE=1)
    assert "power<3, double> is not in the cache" in outcome.stderr

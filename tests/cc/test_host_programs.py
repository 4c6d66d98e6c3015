"""Annotated programs print what their plain builds print, and specialized code does the work."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest
from toolchains import INCLUDE, PROTEUS_CC, proteus_cc, require, run, run_program, script

PROGRAMS = Path(__file__).with_name("programs")


def compiles(outcome):
    return {name: counts["compiles"] for name, counts in outcome.stats["kernels"].items()}


def check_cold_and_warm(program, expected, tmp_path):
    """Returns the cold run. Starting Python leaves a mark, which the warm one must not."""
    trap = script(tmp_path / "python", f'touch "{tmp_path}/started"\nexec "{sys.executable}" "$@"')
    cold = run_program(program, PROTEUS_PYTHON=trap)
    assert (cold.stdout, cold.stderr) == (expected, "")
    assert cold.stats["fallbacks"] == 0

    (tmp_path / "started").unlink()
    warm = run_program(program, PROTEUS_PYTHON=trap)
    assert (warm.stdout, warm.stderr) == (expected, "")
    assert (warm.stats["compiles"], warm.stats["fallbacks"]) == (0, 0)
    assert warm.stats["disk_hits"] == cold.stats["compiles"] + cold.stats["disk_hits"]
    assert not (tmp_path / "started").exists()
    return cold


def build_both(compiler, source, flags, tmp_path):
    """Returns the program, and what its plain build prints."""
    run(compiler, source, *flags, "-I", INCLUDE, "-o", tmp_path / "plain")
    assert proteus_cc(compiler, source, *flags, "-o", tmp_path / "app").stderr == ""
    return tmp_path / "app", run(tmp_path / "plain").stdout


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_c_program_folds_every_kind_of_value(clang, tmp_path, level):
    program, expected = build_both(clang, PROGRAMS / "values.c", [level, "-lm"], tmp_path)
    cold = check_cold_and_warm(program, expected, tmp_path)
    once = ("follow", "spread", "rotate", "sum_of_squares", "fails", "leave", "sorts")
    counts = compiles(cold)
    assert counts.pop("factorial") >= 1
    assert counts == {
        **dict.fromkeys(once, 1),
        "integers": 2,
        "floats": 3,
        "choose": 2,
        "share": 2,
    }

    off = run_program(program, PROTEUS_JIT="off")
    assert (off.stdout, off.stats["compiles"], off.stats["disk_hits"]) == (expected, 0, 0)


def test_a_cpp_program_keeps_its_exceptions_closures_and_threads(clangxx, tmp_path):
    flags = ["-O2", "-std=c++17", "-Wall", "-pthread"]
    program, expected = build_both(clangxx, PROGRAMS / "features.cpp", flags, tmp_path)
    cold = check_cold_and_warm(program, expected, tmp_path)
    counts = compiles(cold)
    once = ("total_area", "checked", "recover", "repeat", "early")
    named = {
        **dict.fromkeys((*once, "physics::power<int>", "physics::power<double>"), 1),
        **dict.fromkeys(("filter", "evaluate", "accumulate"), 2),
    }
    assert {name: counts.pop(name) for name in named} == named
    assert list(counts.values()) == [2]  # the lambda's two factors
    assert cold.stats["kernels"]["accumulate"]["launches"] == 6000


def test_an_integer_too_large_for_a_half_is_infinite_once_its_shift_is_known(clang, tmp_path):
    (tmp_path / "app.c").write_text("""
        #include <stdio.h>
        typedef int ints __attribute__((vector_size(16)));
        typedef float floats __attribute__((vector_size(16)));
        typedef _Float16 halves __attribute__((vector_size(8)));
        __attribute__((annotate("jit", 1))) void show(int shift, int n) {
            unsigned wide = (n & 3) << shift;
            halves all = __builtin_convertvector((ints){n & 1, n & 3} << shift, halves);
            printf("%g %g %g %g\\n", (double)(_Float16)wide, (double)(_Float16)(float)wide,
                   (double)(_Float16)(double)wide, __builtin_convertvector(all, floats)[n & 1]);
        }
        int main(int count, char **words) { show(28, count), show(4, count); }
    """)
    proteus_cc(clang, "app.c", cwd=tmp_path)
    outcome = run_program(tmp_path / "a.out")
    assert (outcome.stdout, compiles(outcome)) == ("inf inf inf inf\n16 16 16 16\n", {"show": 2})


def test_a_computed_length_folds_exactly_that_many_elements(clang, tmp_path):
    (tmp_path / "app.c").write_text("""
        #include <proteus/JitInterface.h>
        #include <stdio.h>
        int sum(const int *w, int r, unsigned char columns) {
            proteus_jit_array(w, (2 * r + 1) * (columns - 1));
            return w[0] + w[5] + w[6];
        }
        int main(void) {
            int w[7] = {1};
            printf("%d ", sum(w, 1, 3));
            w[6] = 20; /* past the end, so the code is the same */
            printf("%d ", sum(w, 1, 3));
            w[5] = 300;
            printf("%d ", sum(w, 1, 3));
            printf("%d %d", sum(w, 1, 0), sum(w, -1, 3)); /* one more, with nothing folded */
        }
    """)
    assert proteus_cc(clang, "-O2", "app.c", cwd=tmp_path).stderr == ""
    outcome = run_program(tmp_path / "a.out")
    assert (outcome.stdout, compiles(outcome)) == ("1 21 321 321 321", {"sum": 3})


def test_the_code_that_runs_is_not_the_executables(clang, tmp_path):
    (tmp_path / "app.c").write_text("""
        #include <stdio.h>
        extern char __executable_start, etext;
        static int called_from_executable(void) {
            char *caller = __builtin_return_address(0);
            return &__executable_start <= caller && caller < &etext;
        }
        __attribute__((annotate("jit", 1))) int ask(int n, int (*volatile question)(void)) {
            return n * question();
        }
        int main(void) { printf("%d", ask(7, called_from_executable)); }
    """)
    proteus_cc(clang, "-O2", "app.c", cwd=tmp_path)
    assert run_program(tmp_path / "a.out").stdout == "0"
    assert run_program(tmp_path / "a.out", PROTEUS_JIT="off").stdout == "7"


def test_an_edit_recompiles_only_the_functions_that_it_changes(clangxx, tmp_path):
    source = """
        extern "C" int printf(const char *, ...);
        #define JIT __attribute__((annotate("jit", 1)))
        // top
        static int helper(int x) { return x + 1; }
        JIT int edited(int n) { return n * 2; }
        JIT int caller(int n) { return helper(n); }
        JIT int untouched(int n) { return printf("%d ", [=] { return n; }()); }
        int main() { printf("%d %d %d", edited(5), caller(5), untouched(5)); }
    """
    (tmp_path / "first.cpp").write_text(source)
    proteus_cc(clangxx, "-O2", "first.cpp", cwd=tmp_path)
    assert compiles(run_program(tmp_path / "a.out")) == {"edited": 1, "caller": 1, "untouched": 1}

    added = '\n\nint added() { return [] { return printf("new"); }(); }'
    source = source.replace("n * 2", "n * 3").replace("x + 1", "x + 2").replace("// top", added)
    (tmp_path / "moved.cpp").write_text(source)
    proteus_cc(clangxx, "-O2", "-g", "moved.cpp", cwd=tmp_path)
    outcome = run_program(tmp_path / "a.out")
    assert outcome.stdout == "5 15 7 2"
    assert compiles(outcome) == {"edited": 1, "caller": 1, "untouched": 0}


@pytest.fixture
def project(tmp_path):
    """A program with a static and a shared library, and what it prints."""
    folder = shutil.copytree(PROGRAMS / "project", tmp_path / "my project")
    return folder, "23\n1006\n39\n1022\n36\n"


def test_make_builds_static_and_shared_libraries_and_knows_when_they_are_stale(
    clang, project, tmp_path
):
    folder, expected = project
    make = [require("make"), "-j2", f"CC={shlex.join([*PROTEUS_CC, clang])}"]
    assert run(*make, cwd=folder).stderr == ""
    cold = check_cold_and_warm(folder / "app", expected, tmp_path)
    assert cold.stats["kernels"]["scale"]["launches"] == 4

    assert run(*make, "--question", cwd=folder, check=False).returncode == 0
    assert "static.c" in run(*make, "--dry-run", "--what-if=parts.h", cwd=folder).stdout

    generic = run_program(folder / "app", PROTEUS_JIT="off")
    assert generic.stdout == expected


@pytest.fixture
def command(tmp_path):
    """proteus-cc as pip installs it, beside the CMake package."""
    path = tmp_path / "pre fix" / "bin" / "proteus-cc"
    path.parent.mkdir(parents=True)
    script(path, f'exec {shlex.join(PROTEUS_CC)} "$@"')
    package = proteus_cc("--cmake-dir").stdout.strip()
    shutil.copytree(package, path.parent.parent / "share" / "cmake" / "proteus")
    return path


def test_cmake_finds_the_package_and_add_proteus_specializes_a_target(
    clang, project, command, tmp_path
):
    folder, expected = project
    cmake, build = require("cmake"), tmp_path / "build dir"
    settings = [f"-DCMAKE_PREFIX_PATH={command.parent.parent}", "-DCMAKE_BUILD_TYPE=Release"]
    settings += [f"-DCMAKE_MAKE_PROGRAM={require('ninja')}"]
    variables = {"CC": clang, "CMAKE_NINJA_FORCE_RESPONSE_FILE": 1}
    assert run(cmake, "-GNinja", "-S", folder, "-B", build, *settings, **variables).stderr == ""
    run(cmake, "--build", build)
    cold = check_cold_and_warm(build / "app", expected, tmp_path)
    assert cold.stats["kernels"]["scale"]["launches"] == 4
    assert "no work to do" in run(cmake, "--build", build).stdout


def test_cmake_takes_proteus_cc_for_the_compiler_that_it_wraps(clang, command, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.18)
        project(probe C)
        include(CheckIncludeFile)
        check_include_file(proteus/runtime.h FOUND)
        check_include_file(absent.h ABSENT)
        message(NOTICE "${CMAKE_C_COMPILER_ID} ${CMAKE_SIZEOF_VOID_P} ${FOUND} [${ABSENT}]")
    """)
    require("make")
    compiler = f"-DCMAKE_C_COMPILER={command};{clang}"
    result = run(require("cmake"), "-S", tmp_path, "-B", tmp_path / "build", compiler)
    assert result.stderr == "Clang 8 1 []\n"

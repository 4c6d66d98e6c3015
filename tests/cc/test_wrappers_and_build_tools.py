"""proteus-cc in front of programs that start a compiler: wrappers, launchers and build tools."""

import os
import shlex
import signal
import subprocess
import sys
import time

import pytest
from toolchains import PROTEUS_CC, ROOT, proteus_cc, require, run, run_program, script

from aot_plugin.toolchain.names import known_name

BUNDLE = b"proteus-py bundle"
SCALE = '__attribute__((annotate("jit", 1))) int scale(int n, int x) { return n * x; }\n'
APP = f"""\
#include <proteus/runtime.h>
int printf(const char *, ...);
{SCALE}
int main(void) {{ printf("%d\\n", scale(FACTOR, 7)); }}
"""
KERNEL = "__global__ void fill(int n, int *out) { for (int i = 0; i < n; i++) out[i] = i / n; }\n"
# Like nvcc_wrapper, it takes a host compiler's flags and reads C++ as CUDA.
CUDA_WRAPPER = """\
for word; do case $word in
    *.cpp) line="$line -x cu $word";;
    -W*|-f*) line="$line -Xcompiler $word";;
    *) line="$line $word";;
esac; done
{nvcc} -arch=sm_90 $line"""
# Like kokkos_launch_compiler, it puts its first argument in place of one compiler.
SWITCH = 'new=$1 old=$2; shift 2; [ "$1" = "$old" ] || exec "$@"; shift; "$new" "$@"'


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.c").write_text(APP)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    yield
    assert os.listdir(tmp_path / "temporary") == []


@pytest.fixture(scope="module")
def specializes(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")

    def check(*command):
        outcome = run_program(*command, PROTEUS_CACHE_DIR=cache)
        assert (outcome.stdout, outcome.stderr) == ("42\n", "")
        counts = outcome.stats["kernels"]["scale"]
        assert (counts["compiles"] + counts["disk_hits"], counts["fallbacks"]) == (1, 0)

    return check


def test_mpich_compiles_and_links_through_a_second_wrapper(clang, tmp_path, specializes):
    inner = script(tmp_path / "inner", f'{clang} -DFACTOR=6 "$@"')
    for line in (["-c", "app.c"], ["app.o"]):
        assert proteus_cc(require("mpicc"), *line, MPICH_CC=inner).stderr == ""
    specializes("./a.out")
    shown = proteus_cc(require("mpicc"), "-show")
    assert (shown.stdout, shown.stderr) == (run(require("mpicc"), "-show").stdout, "")


@pytest.mark.parametrize(
    "start",
    [
        'execvp("clang-22", words)',
        "execve(CLANG, words, environ)",
        'execlp("clang-22", "clang-22", words[1], words[2], words[3], NULL)',
        "posix_spawn(&child, CLANG, 0, 0, words, environ); wait(0)",
        'posix_spawnp(&child, "clang-22", 0, 0, words, environ); wait(0)',
    ],
)
def test_a_wrapper_that_is_a_binary_may_start_its_compiler_in_any_way(clang, tmp_path, start):
    (tmp_path / "wrapper.c").write_text(f"""
        #include <spawn.h>
        #include <sys/wait.h>
        #include <unistd.h>
        extern char **environ;
        int main(int count, char **given) {{
            char *words[] = {{"clang-22", "-DFACTOR=6", given[1], given[2], 0}};
            pid_t child;
            {start};
        }}
    """)
    run("gcc", f'-DCLANG="{clang}"', "wrapper.c", "-o", "wrapper")
    result = proteus_cc("--auto", "./wrapper", "-E", "app.c")
    assert result.stderr == ""
    assert "scale(6, 7)" in result.stdout
    assert "proteus/runtime.h" in result.stdout


def test_a_compiler_with_a_name_of_its_own_is_not_taken_for_a_wrapper(tmp_path):
    (tmp_path / "echo.c").write_text(
        "int puts(const char *);\nint main(int n, char **words) { while (*++words) puts(*words); }"
    )
    run("gcc", "echo.c", "-o", "unheard-of")
    result = proteus_cc("./unheard-of", "a.o", "-o", "app")
    assert ("libproteus.a" in result.stdout, result.stderr) == (True, "")


def test_each_name_is_read_alike_by_python_and_by_the_interceptor(tmp_path):
    compilers = ["cc", "x86_64-linux-gnu-g++-12", "clang-22.1", "flang-new-19", "nvcc"]
    for name in [*compilers, "nvcc_wrapper", "nvcc-wrapper", "mpicc", "clang-tidy", "gcc-ar-12"]:
        assert bool(known_name(name)) == (name in compilers)
        script(tmp_path / name, f'echo {name} "$@"')
    line = "for name in ./*; do [ -f $name -a -x $name ] && $name -E app.c; done; true"
    lines = proteus_cc("sh", "-c", line).stdout.splitlines()
    # A script named cc is a wrapper in its turn, and this one starts nothing.
    assert {line.split()[0] for line in lines if "-DPROTEUS_CC" in line} == set(compilers[1:])


def test_a_compiler_cache_comes_to_stand_between_proteus_cc_and_the_compiler(clang, tmp_path):
    ccache = script(tmp_path / "ccache", 'echo "$@" >> launched; [ $1 = -s ] || exec "$@"')
    wrapper = script(tmp_path / "wrapper", f'exec {clang} "$@"')
    (tmp_path / "plain.c").write_text("int other;")
    proteus_cc(ccache, wrapper, "-c", "plain.c")
    proteus_cc("sh", "-c", f"./ccache {clang} -c plain.c; ./ccache -s")
    first, second, third = (tmp_path / "launched").read_text().splitlines()
    assert first == second
    assert first.startswith(clang) and "-DPROTEUS_CC" in first
    assert third == "-s"


def test_make_needs_no_change_and_a_build_that_does_nothing_says_so(clang, tmp_path, specializes):
    (tmp_path / "Makefile").write_text("app: app.o\n")
    line = [require("make"), "-j2", f"CC={clang}", "CFLAGS=-DFACTOR=6"]
    assert proteus_cc(*line).stderr == ""
    specializes("./app")
    assert "started no compiler that proteus-cc could see" in proteus_cc(*line).stderr


def test_a_wrapper_keeps_its_status_and_its_compiler_gets_the_users_environment(tmp_path):
    script(tmp_path / "gcc", "env | grep -e ^_PROTEUS -e ^LD_PRELOAD; exit 7")
    result = proteus_cc("env", "./gcc", "-v", check=False, LD_PRELOAD="libm.so.6")
    assert (result.returncode, result.stdout, result.stderr) == (7, "LD_PRELOAD=libm.so.6\n", "")


def test_a_wrapper_is_given_time_to_stop(tmp_path):
    text = "trap 'touch stopped; exit 1' TERM; touch started; while :; do sleep 0.01; done"
    wrapper = script(tmp_path / "wrapper", text)
    process = subprocess.Popen([*PROTEUS_CC, wrapper], env={**os.environ, "PYTHONPATH": ROOT})
    while not os.path.exists("started") and process.poll() is None:
        time.sleep(0.01)
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM
    assert os.path.exists("stopped")


def test_setup_py_builds_an_extension_that_specializes(clang, tmp_path, specializes):
    pytest.importorskip("setuptools")
    (tmp_path / "scale.c").write_text(SCALE)
    (tmp_path / "setup.py").write_text(
        "from setuptools import Extension, setup\n"
        "setup(name='scale', ext_modules=[Extension('scale', ['scale.c'])])"
    )
    # As in pip's isolated builds, the environment breaks any Python that heeds it.
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden" / "aot_plugin.py").write_text("raise ImportError")
    line = ["env", "PYTHONPATH=hidden", sys.executable, "setup.py", "build_ext", "--inplace"]
    proteus_cc(*line, CC=clang)
    (library,) = tmp_path.glob("scale*.so")
    call = f"import ctypes; print(ctypes.CDLL({str(library)!r}).scale(6, 7))"
    specializes(sys.executable, "-c", call)


def test_nvcc_is_found_behind_a_launcher_and_a_wrapper(nvcc, tmp_path):
    (tmp_path / "app.cpp").write_text(KERNEL + "int main() {}")
    wrapper = script(tmp_path / "nvcc_wrapper", CUDA_WRAPPER.format(nvcc=nvcc))
    launcher = [script(tmp_path / "launch", SWITCH), wrapper, "g++", "g++"]
    assert proteus_cc("--auto", *launcher, "-Wall", "-fPIC", "-c", "app.cpp").stderr == ""
    assert proteus_cc("--auto", *launcher, "app.o").stderr == ""
    assert "fill" in run(sys.executable, "-m", "proteus_py", "inspect", "a.out").stdout
    assert proteus_cc(*launcher[:-1], "ar", "qc", "libapp.a", "app.o").stderr == ""


def test_nvcc_is_found_as_pytorch_starts_it(nvcc, tmp_path):
    (tmp_path / "fill.cu").write_text(KERNEL)
    (tmp_path / "build.ninja").write_text(
        f"rule cuda\n  depfile = $out.d\n  deps = gcc\n  command = {nvcc} -MD -MF $out.d "
        "--expt-relaxed-constexpr --compiler-options ''\"'\"'-fPIC'\"'\"'' -c $in -o $out "
        "'-DABI=\"_gcc\"' -gencode=arch=compute_90,code=sm_90\nbuild fill.o: cuda fill.cu\n"
    )
    result = proteus_cc("--auto", require("ninja"))
    assert (len(result.stdout.splitlines()), result.stderr) == (1, "")
    assert BUNDLE in (tmp_path / "fill.o").read_bytes()
    assert "no work to do" in run("ninja").stdout


@pytest.mark.parametrize("way", ["add_proteus", "launchers"])
def test_cmake_reaches_the_compiler_that_really_runs(clang, tmp_path, specializes, way):
    command = script(tmp_path / "proteus-cc", f'exec {shlex.join(PROTEUS_CC)} "$@"')
    wrapper = script(tmp_path / "wrapper", f'exec {clang} -DFACTOR=6 "$@"')
    switch = f"{script(tmp_path / 'launch', SWITCH)} {wrapper} ${{CMAKE_C_COMPILER}}"
    lines = ["cmake_minimum_required(VERSION 3.21)", "project(app C)", "add_executable(app app.c)"]
    settings = ["-DCMAKE_C_COMPILER_FORCED=ON", f"-DPROTEUS_CC={command}"]
    if way == "add_proteus":
        for rule in ("COMPILE", "LINK"):
            lines.append(f'set_property(GLOBAL PROPERTY RULE_LAUNCH_{rule} "{switch}")')
        lines += ["find_package(proteus CONFIG REQUIRED)", "add_proteus(app)"]
        settings += ["-DCMAKE_C_COMPILER=gcc", f"-Dproteus_DIR={ROOT}/aot_plugin/cmake"]
    else:
        settings += [f"-DCMAKE_C_{kind}_LAUNCHER={command}" for kind in ("COMPILER", "LINKER")]
        settings += [f"-DCMAKE_C_COMPILER={wrapper}"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    run(require("cmake"), "-GNinja", "-S.", "-Bbuild", *settings)
    assert "warning" not in run("ninja", "-Cbuild").stdout
    specializes("build/app")

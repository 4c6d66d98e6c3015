"""The headers, CMake names and variables that LLNL Proteus's users have in their files."""

import shlex
import sys

import pytest
from toolchains import PROTEUS_CC, proteus_cc, require, run, run_program, script

PROGRAM = """
#include <proteus/Init.h>
#include <proteus/JitInterface.h>
#include <stdio.h>

int first(int *v, int n) {
    proteus::jit_arg(n);
    proteus::jit_array<int *>(v, 2);
    assert(n > 0);
    return 10 * __builtin_constant_p(v[1]) + __builtin_constant_p(std::move(n));
}

int second(const long *v) {
    proteus::jit_array<const long>(v, 1);
    return __builtin_constant_p(v[0]);
}

int main() {
    static_assert(std::is_same<std::uint8_t, unsigned char>::value, "");
    int v[] = {1, 2}, n = std::strlen(std::string("abc").c_str());
    long w = 4;
    proteus::init();
    printf("%d %d ", first(v, n), second(&w));
    proteus::disable();
    printf("%d", first(v, n));
    proteus::finalize();
}
"""


@pytest.fixture(scope="module")
def play(clangxx, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spellings")
    proteus_cc(clangxx, "-x", "c++", "-", "-o", folder / "program", input=PROGRAM)
    cache = {"PROTEUS_CACHE_DIR": folder / "cache"}
    return lambda **options: run_program(folder / "program", **cache, **options)


def test_the_headers_and_both_spellings_of_an_array_fold(play):
    outcome = play()
    assert (outcome.stdout, outcome.stderr) == ("11 1 0", "")
    assert play(PROTEUS_SPECIALIZE_ARGS=0).stdout == "0 0 0"


def test_each_topic_of_the_trace_prints_its_own_lines(play):
    play()
    lines = play(PROTEUS_TRACE_OUTPUT="cache-stats;specialization").stderr.splitlines()
    assert lines[0].startswith("proteus: specialization: first(n=3, v=<8 bytes")
    assert lines[2:] == ["proteus: cache-stats: memory hits 0, disk hits 2, compiles 0"]
    assert play(PROTEUS_TRACE_OUTPUT="kernel-trace").stderr.splitlines() == [
        "proteus: kernel-trace: first: launches 2, generic 0, builds 1",
        "proteus: kernel-trace: second: launches 1, generic 0, builds 1",
    ]
    assert "ret i32 11" in play(PROTEUS_TRACE_OUTPUT="ir-dump").stderr
    assert "must be some of 'specialization'" in play(PROTEUS_TRACE_OUTPUT="ir").stderr


def test_the_ir_and_the_time_trace_go_to_files(play, tmp_path):
    play(cwd=tmp_path, PROTEUS_DUMP_LLVM_IR=1, PROTEUS_TIME_TRACE_FILE="trace.json")
    (dumped,) = tmp_path.glob(".proteus-dump/first-*.ll")
    assert "ret i32 11" in dumped.read_text()
    assert '"traceEvents"' in (tmp_path / "trace.json").read_text()


def test_an_unknown_variable_gets_one_warning_in_programs_and_in_python(play):
    variables = {"PROTEUS_CACHE_DIRS": "x", "PROTEUS_EMPTY": "", "PROTEUS_CPU_THREADS": 1}
    variables |= {"PROTEUS_SPECIALIZE_DIMS": 1, "PROTEUS_CLANG": "clang-22"}
    warning = (
        "PROTEUS_CACHE_DIRS is not a setting, and is ignored; the nearest is PROTEUS_CACHE_DIR"
    )
    assert play(**variables).stderr == f"proteus: warning: {warning}\n"
    text = "import proteus_py as pj; pj.config.jit; print(pj.config.compile_threads)"
    result = run(sys.executable, "-W", "always", "-c", text, PROTEUS_ASYNC_THREADS=7, **variables)
    assert result.stdout == "7\n" and result.stderr.count("Warning") == 1
    assert f"ProteusWarning: {warning}\n" in result.stderr


def test_our_own_variable_outranks_its_alias():
    text = "import proteus_py as pj; print(pj.config.compile_threads)"
    variables = {"PROTEUS_ASYNC_THREADS": 7, "PROTEUS_COMPILE_THREADS": 3}
    assert run(sys.executable, "-c", text, **variables).stdout == "3\n"


@pytest.mark.parametrize(
    ("flags", "defined"),
    [("-x cuda --cuda-host-only -nocudainc", "CUDA"), ("-x hip -nogpuinc", "HIP"), ("-x c++", "")],
)
def test_the_header_says_which_gpu_a_file_is_for(clangxx, flags, defined):
    words = [*flags.split(), "-nogpulib", "-nostdinc++", "-E", "-dM", "-"]
    text = "#include <proteus/JitInterface.h>"
    macros = proteus_cc(clangxx, *words, input=text).stdout
    found = {name for name in ("CUDA", "HIP") if f"#define PROTEUS_ENABLE_{name} 1" in macros}
    assert found == {defined} - {""}


@pytest.mark.parametrize(
    "flags", ["-x cuda -nocudainc --offload-arch=sm_80", "-x hip -nogpuinc", "-xc++ -ffreestanding"]
)
def test_the_header_leaves_out_the_standard_ones_where_they_may_not_compile(clangxx, flags):
    words = [f"-D__{name}__=__attribute__(({name}))" for name in ("host", "device", "shared")]
    words += [*flags.split(), "-nogpulib", "-w", "-fsyntax-only", "-"]
    proteus_cc(clangxx, *words, input="#include <proteus/JitInterface.h>\nint std;")


def test_the_header_keeps_a_programs_own_assert(clangxx):
    text = "#define assert(x) 7\n#include <proteus/JitInterface.h>\nassert(0)"
    assert proteus_cc(clangxx, "-xc++", "-E", "-", input=text).stdout.split()[-1] == "7"


def test_cmake_has_the_target_its_macros_and_the_option(cuda_home, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.18)
        project(moved C)
        find_package(proteus CONFIG REQUIRED)
        add_executable(linked linked.c)
        target_link_libraries(linked PRIVATE proteus)
        add_library(forced OBJECT forced.c)
        add_proteus(forced FORCE_JIT_ANNOTATE_ALL)
        find_package(CUDAToolkit REQUIRED)
    """)
    (tmp_path / "linked.c").write_text("""
        #include <proteus/runtime.h>
        #include <stdio.h>
        #if !PROTEUS_ENABLE_CUDA || PROTEUS_ENABLE_HIP || PROTEUS_AUTO
        #error
        #endif
        int main(void) { return !proteus_wait(0) || puts(PROTEUS_BUILT_BY) < 0; }
    """)
    (tmp_path / "forced.c").write_text("int is_forced[PROTEUS_AUTO * PROTEUS_CC];")
    command = script(tmp_path / "proteus-cc", f'exec {shlex.join(PROTEUS_CC)} "$@"')
    settings = [f"-Dproteus_DIR={proteus_cc('--cmake-dir').stdout.strip()}"]
    settings += [f"-DPROTEUS_CC={command}", f"-DCUDAToolkit_ROOT={cuda_home}"]
    require("make")
    run(require("cmake"), "-S", tmp_path, "-B", tmp_path / "build", *settings)
    run(require("cmake"), "--build", tmp_path / "build")
    assert run(tmp_path / "build" / "linked").stdout == f"{sys.executable}\n"

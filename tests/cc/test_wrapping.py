"""proteus-cc in front of the commands that people and build systems issue."""

import os
import sys

import pytest
from toolchains import INCLUDE, PROTEUS_CC, proteus_cc, require, run, run_program, script

import proteus_py as pj
from aot_plugin.sources.preprocessing import shows_annotation
from aot_plugin.toolchain.command import Input

ANNOTATED = """\
int printf(const char *, ...);

__attribute__((annotate("jit", 1))) int scale(int n, int x) { return n * x; }
int main(void) { printf("%d\\n", scale(6, 7)); }
"""
PLAIN = "int other(void) { return 1; }\n"


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.c").write_text(ANNOTATED)
    (tmp_path / "plain.c").write_text(PLAIN)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    yield
    assert os.listdir(tmp_path / "temporary") == []


@pytest.fixture(scope="module")
def specializes(tmp_path_factory):
    """The programs here share a cache, since most have the same function."""
    cache = tmp_path_factory.mktemp("cache")

    def check(program="./a.out"):
        outcome = run_program(program, PROTEUS_CACHE_DIR=cache)
        assert (outcome.stdout, outcome.stderr) == ("42\n", "")
        counts = outcome.stats["kernels"]["scale"]
        assert (counts["compiles"] + counts["disk_hits"], counts["fallbacks"]) == (1, 0)

    return check


def test_a_file_with_no_annotation_gives_the_same_bytes_and_loads_no_library(clang, tmp_path):
    (tmp_path / "main.cpp").write_text("#include <proteus/JitInterface.h>\nint main() {}\n")
    run(clang, "-g", "-isystem", INCLUDE, "-c", "main.cpp", "-o", "expected.o")
    imports = proteus_cc(clang, "-g", "-c", "main.cpp", PYTHONPROFILEIMPORTTIME=1).stderr
    assert (tmp_path / "main.o").read_bytes() == (tmp_path / "expected.o").read_bytes()
    assert "aot_plugin.driver.wrapper" in imports
    assert not any(name in imports for name in ("numpy", "llvmlite", "msgpack"))

    run(clang, "main.o", "-o", "expected")
    proteus_cc(clang, "main.o")
    assert run("nm", "a.out").stdout == run("nm", "expected").stdout


@pytest.mark.parametrize(
    "line",
    [
        "--version",
        "-dumpmachine",
        "-E -P app.c",
        "-fsyntax-only app.c",
        "-c missing.c",
        "app.c -o",
        "",
    ],
)
def test_what_makes_no_code_passes_through(clang, line):
    wrapped, plain = (run(*p, clang, *line.split(), check=False) for p in (PROTEUS_CC, ()))
    assert (wrapped.returncode, wrapped.stdout) == (plain.returncode, plain.stdout)
    assert wrapped.stderr == plain.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "-O0",
        "-O2 -flto",
        "-O2 -g -gsplit-dwarf -fno-integrated-as -static",
        "-Os -save-temps -fno-pic -no-pie -ffunction-sections -Wl,--gc-sections",
    ],
)
def test_one_command_compiles_several_sources_and_links(clang, specializes, flags):
    result = proteus_cc(clang, "-Wall", "-Werror", *flags.split(), "plain.c", "app.c")
    assert "proteus-cc" not in result.stderr
    specializes()


def test_side_files_are_those_of_a_plain_build(clang, tmp_path, specializes):
    (tmp_path / "a header.h").write_text("")
    flags = ["-c", "-O2", "-MMD", "-MP", "-g", "-gsplit-dwarf", "-include", "a header.h"]
    line = [clang, *flags, "-fstack-usage", "-MJ", "entry.json", "../app.c", "../plain.c", "-I.."]
    for name, prefix in (("expected", ()), ("wrapped", PROTEUS_CC)):
        (tmp_path / name).mkdir()
        run(*prefix, *line, cwd=name)
    assert sorted(os.listdir("wrapped")) == sorted(os.listdir("expected"))
    assert (tmp_path / "wrapped/app.d").read_text() == (tmp_path / "expected/app.d").read_text()
    proteus_cc("gcc", "wrapped/app.o", "wrapped/plain.o")
    specializes()


def test_debug_info_is_there_only_if_asked_for(clang, tmp_path):
    def sections(*flags):
        proteus_cc(clang, "-O1", "-c", "app.c", *flags)
        return run("readelf", "--sections", "--debug-dump=info", "app.o").stdout

    assert ".debug_" not in sections()
    assert "DW_TAG_formal_parameter" in sections("-g")
    assert ".debug_line" in sections("-gline-tables-only")
    assert ".debug_" not in sections("-fstack-usage")
    assert "app.c:4:main" in (tmp_path / "app.su").read_text()


def test_a_build_is_reproducible(clang, tmp_path):
    for name in ("first.o", "second.o"):
        proteus_cc(clang, "-O2", "-g", "-c", "app.c", "-o", name)
    assert (tmp_path / "first.o").read_bytes() == (tmp_path / "second.o").read_bytes()


def test_a_source_from_stdin_goes_to_assembly_on_stdout(clang, tmp_path, specializes):
    result = proteus_cc(clang, "-O2", "-S", "-x", "c", "-", "-o", "-", input=ANNOTATED)
    (tmp_path / "app.txt").write_text(result.stdout)
    proteus_cc(clang, "-x", "assembler", "app.txt")
    specializes()
    assert "other:" in proteus_cc(clang, "-S", "-xc", "-", "-o-", input=PLAIN).stdout


def test_a_source_saved_on_windows_under_an_awkward_name_works(clang, tmp_path, specializes):
    folder = tmp_path / 'größe $HOME "x"'
    folder.mkdir()
    text = "\ufeff" + ANNOTATED.replace("int n,", "int größe,").replace("n * x", "größe * x")
    (folder / "计算 a.c").write_bytes(text.replace("\n", "\r\n").encode() + b"// caf\xe9\r\n")
    (tmp_path / "flags").write_text(f"-O2 -w\r\n'{folder}/计算 a.c'\r\n-o 'my app'", "utf-8")
    assert proteus_cc(clang, "@flags", LC_ALL="C").stderr == ""
    specializes("./my app")


@pytest.mark.parametrize("flags", [(), ("-fstack-usage",)])
def test_a_string_or_a_path_that_looks_like_ir_is_left_alone(clang, tmp_path, specializes, flags):
    text = "a, !dbg !12, emissionKind: FullDebug, b"
    (tmp_path / '3.5".c').write_text(f'{ANNOTATED}const char *text = "{text}";')
    assert proteus_cc(clang, "-O2", *flags, '3.5".c').stderr == ""
    assert text.encode() in (tmp_path / "a.out").read_bytes()
    specializes()


def test_an_annotation_from_a_precompiled_header_or_a_flag_counts(clang, tmp_path, specializes):
    declarations, main = ANNOTATED.split("int main")
    (tmp_path / "all.h").write_text(declarations.replace('annotate("jit", 1)', "MARK"))
    (tmp_path / "main.c").write_text("int main" + main)
    flags = ["-O2", '-DMARK=annotate("jit", 1)']
    proteus_cc(clang, *flags, "all.h", "-o", "all.pch")
    proteus_cc(clang, *flags, "-include-pch", "all.pch", "main.c")
    specializes()


def test_a_link_without_proteus_cc_takes_the_printed_flags(clang, tmp_path, specializes):
    ccache = script(tmp_path / "ccache", 'echo "$1" >> launched; exec "$@"')
    proteus_cc(ccache, clang, "-O2", "-c", "app.c")
    proteus_cc(ccache, clang, "-O2", "-c", "plain.c")
    assert (tmp_path / "launched").read_text() == f"{clang}\n"
    proteus_cc(clang, "-r", "app.o", "plain.o", "-o", "both.o")
    run("sh", "-c", f"gcc both.o {proteus_cc('--libs').stdout}")
    specializes()


def test_a_program_that_links_without_libm_still_does(clang, tmp_path, specializes):
    square = ANNOTATED.replace("n * x", "pow(x, 2.0) - n - 1")
    (tmp_path / "app.c").write_text(f"double pow(double, double);\n{square}")
    run(clang, "-O2", "app.c")
    proteus_cc(clang, "-O2", "app.c")
    specializes()


def test_a_program_with_no_annotation_can_switch_off_its_library(clangxx, tmp_path):
    (tmp_path / "main.cpp").write_text("""
        #include <proteus/JitInterface.h>
        extern "C" int scale(int, int);
        int main() {
            proteus::disable();
            int generic = scale(5, 7);
            proteus::enable();
            return generic + scale(6, 7) != 77;
        }
    """)
    proteus_cc(clangxx, "-O2", "-fPIC", "-shared", "-Dmain=unused", "-xc", "app.c", "-o", "app.so")
    for wrapper in (PROTEUS_CC, ()):
        run(*wrapper, clangxx, "-I", INCLUDE, "main.cpp", "./app.so")
        stats = run_program("./a.out").stats
        assert (stats["launches"], stats["compiles"] + stats["disk_hits"]) == (2, 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#include <a.h>\n#if A\n#endif\n/* # */ MARK void f(int n);", True),
        ("void f(int n) { char c = '\"'; proteus::jit_arg(n); }", True),
        ('// MARK\n/*\nMARK */ const char *s = "proteus::jit_arg(";', False),
        ("#define JIT \\\r\n MARK\r\n", False),
        ("\ufeff#ifdef A\n # if B\n # endif\nMARK\n#endif", False),
    ],
)
def test_only_a_plain_annotation_spares_the_preprocessor(tmp_path, text, expected):
    source = tmp_path / "some.cpp"
    source.write_bytes(text.replace("MARK", '__attribute__((annotate("jit", 1)))').encode())
    assert shows_annotation(Input(str(source), "c++")) is expected


def test_a_program_that_needs_no_libm_links_without_it(clang, tmp_path):
    (tmp_path / "square.c").write_text("""
        double pow(double, double);
        __attribute__((annotate("jit", 1))) double f(int n, double x) { return n * pow(x, 2); }
        int main(int count, char **words) { return f(3, count + 1) != 12; }
    """)
    line = [clang, "-O2", "-fno-math-errno", "square.c"]
    run(*line)
    proteus_cc(*line)
    assert run_program("./a.out").stats["compiles"] == 1


def test_the_compilers_diagnostics_come_once_and_as_they_are(clang, tmp_path):
    for body, status in (("int unused;", 0), ("undeclared();", 1)):
        (tmp_path / "bad.c").write_text(f"{ANNOTATED}void f(void) {{ {body} }}\n")
        line = [clang, "-Wall", "-Wimaginary", "-lm", "-c", "bad.c"]
        plain, wrapped = (run(*prefix, *line, check=False) for prefix in ((), PROTEUS_CC))
        assert (wrapped.returncode, wrapped.stderr) == (status, plain.stderr)
        assert (tmp_path / "bad.o").exists() == (status == 0)
    refused = proteus_cc(clang, "--no-such-flag", "app.c", check=False)
    assert (refused.returncode, refused.stderr.count("unknown argument")) == (1, 1)


def test_a_wrong_annotation_is_one_error_with_its_place(clang, tmp_path):
    (tmp_path / "app.c").write_text(ANNOTATED.replace('"jit", 1', '"jit", 3'))
    (tmp_path / "app.o").write_text("stale")
    result = proteus_cc(clang, "-c", "app.c", check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("app.c:3: error: ")
    assert result.stderr.count("\n") == 1
    assert not (tmp_path / "app.o").exists()


def test_gcc_builds_generic_code_with_one_warning():
    result = proteus_cc(require("gcc"), "-Werror", "plain.c", "app.c")
    assert result.stderr.startswith(
        "app.c:3: warning: the annotated code of this file stays generic"
    )
    assert "choose clang" in result.stderr and "MPICH_CXX" in result.stderr
    assert result.stderr.count("\n") == 1
    assert run("./a.out").stdout == "42\n"


@pytest.mark.parametrize(
    "flag", ["-fsanitize=address", "--coverage", "-fprofile-generate", "--target=riscv64-linux-gnu"]
)
def test_instrumented_or_foreign_code_stays_generic_with_one_warning(clang, tmp_path, flag):
    assert proteus_cc(clang, flag, "-c", "app.c").stderr.count("app.c:3: warning") == 1
    assert b"proteus_dispatch" not in (tmp_path / "app.o").read_bytes()


def test_a_fault_in_extraction_costs_a_warning_and_not_the_build(clang):
    broken = "import aot_plugin.extraction.functions as f; f.extract = lambda *_, **_options: [][0]"
    main = "import aot_plugin.__main__"
    result = run(sys.executable, "-c", f"{broken}; {main}", clang, "app.c")
    assert result.stderr.startswith("app.c:3: warning: ")
    assert "IndexError" in result.stderr
    assert run("./a.out").stdout == "42\n"


def test_a_shared_library_links_as_libtool_does_it(clang, specializes):
    proteus_cc(clang, "-O2", "-fPIC", "-c", "app.c")
    first, last = (
        run(clang, f"-print-file-name=crt{n}S.o").stdout.strip() for n in ("begin", "end")
    )
    line = ["-shared", "-nostdlib", first, "app.o", "-lc", last, "-Wl,-z,defs", "-o", "libapp.so"]
    proteus_cc(clang, *line)
    run(clang, "./libapp.so")
    specializes()


def test_a_clang_that_is_too_new_is_one_error_and_only_for_annotated_files(clang, tmp_path):
    rename = 'sed "s/version 22/version 23/" log >&2'
    newer = script(tmp_path / "clang-23", f'{clang} "$@" 2>log; status=$?; {rename}; exit $status')
    proteus_cc(newer, "-c", "plain.c")
    result = proteus_cc(newer, "-c", "app.c", check=False)
    assert result.returncode == 1
    assert result.stderr.startswith(f"app.c:3: error: {newer} is clang 23, which is too new")
    assert result.stderr.count("\n") == 1


def test_a_missing_compiler_is_one_error():
    result = proteus_cc("clang-0", "-c", "app.c", check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("proteus-cc: error: the compiler clang-0 is not on the PATH")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("#!/bin/sh\necho 'libz.so is missing' >&2; exit 127", "` fails: libz.so is missing"),
        ("#!/bin/sh\necho gcc 12", "clang-22 is not clang; use clang 22"),
        ("no program", "clang-22 does not start: Exec format error"),
    ],
)
def test_a_clang_that_does_not_work_is_one_error_with_its_reason(text, reason, tmp_path):
    script(tmp_path / "clang-22", "").write_text(text)
    words = [sys.executable, "-m", "aot_plugin", "--bundle", "app.pjb", "app.c"]
    result = run(*words, check=False, PATH=tmp_path)
    assert result.returncode == 1
    assert result.stderr.endswith(f"{reason}\n") and result.stderr.count("\n") == 1


def test_with_no_clang_on_the_path_the_error_says_what_to_install():
    words = [sys.executable, "-m", "aot_plugin", "--bundle", "app.pjb", "app.c"]
    result = run(*words, check=False, PATH="")
    assert result.returncode == 1
    assert result.stderr.startswith("app.c:1: error: annotated code needs clang")
    assert "Install clang-22" in result.stderr


@pytest.mark.parametrize("start", ["proteus-cc --auto=all", "--auto=all proteus-cc"])
def test_proteus_cc_may_stand_in_front_of_itself(clang, start):
    assert "PROTEUS_AUTO 2" in proteus_cc(*start.split(), clang, "-E", "-dM", "plain.c").stdout


@pytest.mark.parametrize("line", ["--auto", "--auto=yes cc", "--auto --bundle app.pjb app.c"])
def test_a_misplaced_auto_is_shown_its_place(line):
    result = proteus_cc(*line.split(), check=False)
    assert result.returncode == 1
    assert "stands right before the compiler" in result.stderr


def test_proteus_cc_tells_of_itself():
    assert proteus_cc("--version").stdout == f"proteus-cc {pj.__version__}\n"
    assert proteus_cc("--include-dir").stdout == f"{INCLUDE}\n"
    assert "the compiler comes first" in proteus_cc("-c", "app.c", check=False).stderr
    assert proteus_cc(check=False).stderr.startswith("usage: proteus-cc")

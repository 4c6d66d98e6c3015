"""A load gives what a build would give now, and builds only if that may differ."""

import os
from pathlib import Path

import numpy as np
import pytest
from toolchains import require, run, script

import proteus_py as pj
from proteus_py.loading import sources

FUNCTION = '\n__attribute__((annotate("jit"))) int value(void) { return K; }\n'
TESTED = "#if __has_include({})\n#define K 2\n#else\n#define K 1\n#endif"
FORTRAN = "integer function value()\n{}\n!$proteus jit\nvalue = k\nend\n"


@pytest.fixture(autouse=True)
def builds(tmp_path, monkeypatch):
    """Has an item for each run of the AOT step."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    runs, real = [], sources._run
    monkeypatch.setattr(sources, "_run", lambda *words: runs.append(words) or real(*words))
    return runs


@pytest.fixture
def flang():
    return require("flang-22")


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(f"{text}\n")


@pytest.mark.parametrize(
    ("start", "flags", "changed"),
    [
        ("#include <k.h>", "-Iabsent/inner -Iold", "absent/inner/k.h"),
        ('#include "k.h"', "-Iold", "source/k.h"),
        ("#include NAME", "-DNAME=<old/k.h> -Ifirst -I.", "first/old/k.h"),
        ("", "-include k.h -Iold", "k.h"),
        (TESTED.format("<deep/new.h>"), "-Iold", "old/deep/new.h"),
        ("#define S(x) #x\n#define H(x) S(x.h)\n" + TESTED.format("H(new)"), "-Iold", "old/new.h"),
    ],
)
def test_a_header_that_appears_is_found(clang, builds, start, flags, changed):
    write("old/k.h", "#define K 1")
    write("source/a.c", start + FUNCTION)
    values = [pj.load("source/a.c", flags=flags.split()).value() for _ in range(2)]
    write(changed, "#define K 2")
    assert (*values, pj.load("source/a.c", flags=flags.split()).value()) == (1, 1, 2)
    assert len(builds) == 2


def test_a_string_follows_its_headers_the_environment_and_response_files(
    clang, builds, monkeypatch
):
    def value(*flags):
        source = f"#include <stdlib.h>\n#include <k.h>{FUNCTION}"
        return pj.load(source=source, language="c", flags=flags).value()

    for number in (1, 2):
        write(f"{number}/k.h", f"#define K {number}")
        monkeypatch.setenv("CPATH", str(number))
        assert value() == number
    write("2/k.h", "#define K 3")
    assert value() == 3
    write("unrelated.txt", "")
    Path("2/k.h").touch()
    assert (value(), len(builds)) == (3, 3)
    write("outer", "@inner")
    for folder, expected in (("1", 1), ("2", 3)):
        write("inner", f"-I{folder}")
        assert value("@outer") == expected


def test_another_compiler_builds_again_and_none_need_be_there(clang, monkeypatch):
    write("a.c", FUNCTION)
    monkeypatch.setenv("PROTEUS_CLANG", os.path.abspath("clang"))
    for number in (1, 20):
        script(Path("clang"), f'exec {clang} -DK={number} "$@"')
        assert pj.load("a.c").value() == number
    os.remove("clang")
    assert pj.load("a.c").value() == 20


def test_a_header_that_is_edited_during_the_build_is_read_again(clang, monkeypatch):
    write("a.c", f'#include "k.h"{FUNCTION}')
    write("k.h", "#define K 1")
    write("next.h", "#define K 2")
    edit = 'case "$*" in *-emit-llvm*) [ -f next.h ] && mv next.h k.h;; esac; exit 0'
    monkeypatch.setenv("PROTEUS_CLANG", str(script(Path.cwd() / "clang", f'{clang} "$@"; {edit}')))
    assert [pj.load("a.c").value() for _ in range(2)] == [1, 2]


def test_a_link_input_follows_its_headers(clang, builds):
    write("second/k.h", "#define K 1")
    write("k.c", "#include <k.h>\nint linked(void) { return K; }")
    source = f'extern "C" int linked();\n#define K linked(){FUNCTION}'
    link = pj.Source(Path("k.c"), flags=["-Ifirst", "-Isecond"])
    assert [pj.load(source=source, link=link).value() for _ in range(2)] == [1, 1]
    write("first/k.h", "#define K 2")
    assert (pj.load(source=source, link=link).value(), len(builds)) == (2, 3)


def test_fortran_follows_its_modules_and_included_files(flang, builds):
    def define(folder, number):
        write(f"{folder}/m.f90", f"module constants\ninteger, parameter :: j = {number}\nend")
        run(flang, "-fsyntax-only", "m.f90", cwd=folder)

    def value():
        return pj.load("a.f90", flags=["-Ifirst", "-I", "second"]).value()

    write("a.f90", FORTRAN.format("use &\n Constants\ninclude 'k.inc'"))
    write("second/k.inc", "parameter (k = j)")
    define("second", 1)
    assert (value(), value(), len(builds)) == (1, 1, 1)
    for folder, number in (("second", 2), ("first", 3)):
        define(folder, number)
        assert value() == number
    write("first/k.inc", "parameter (k = -j)")
    assert value() == -3


def test_an_old_module_file_does_not_hide_the_source_of_the_module(flang):
    write("m.f90", "module constants\ninteger, parameter :: k = 1\nend")
    run(flang, "-fsyntax-only", "m.f90")
    write("m.f90", "module constants\ninteger, parameter :: k = 2\nend")
    write("a.f90", FORTRAN.format("use constants"))
    with pytest.raises(pj.CompileError, match=r"constants\.mod: error: .* delete it"):
        pj.load("a.f90", flags=["m.f90"])
    write("old/constants.mod", Path("constants.mod").read_text())
    os.remove("constants.mod")
    assert pj.load("a.f90", flags=["-Iold", "m.f90"]).value() == 2


def ptx_of(source, **options):
    kernel = '\n__global__ __attribute__((annotate("jit"))) void k(int *x) { *x = 7000 + K; }'
    loaded = pj.load(source=source + kernel, **options)
    return loaded.k.compile(np.zeros(1, np.int32), target="sm_90").ptx


@pytest.mark.parametrize(
    "source",
    [
        '#define NAME "new.h" // why\n' + TESTED.format("NAME"),
        "#define NAME GIVEN\n" + TESTED.format(" NAME "),
        '#include "has.h"\n' + TESTED.replace("__has_include", "HAS").format("<new.h>"),
        "#if __has_include(GIVEN)\n#include GIVEN\n#else\n#define K 1\n#endif",
    ],
)
def test_nvrtc_finds_a_header_that_a_macro_names(source):
    write("has.h", "#ifdef __has_include\n#define HAS(x) __has_include(x)\n#endif")
    options = {"compiler": "nvrtc", "flags": ["-Iinclude", "-DGIVEN=<new.h>"]}
    assert "7001" in ptx_of(source, **options)
    write("include/new.h", "#define K 2")
    assert "7002" in ptx_of(source, **options)


@pytest.mark.parametrize(
    "start",
    ["#define S(x) #x\n#define NAME S(new.h)", '#define NAME "a"\n#undef NAME\n#define NAME "b"'],
)
def test_nvrtc_refuses_a_test_that_it_cannot_answer_only_where_that_is_reached(start):
    with pytest.raises(pj.CompileError, match="give __has_include the header's name"):
        ptx_of(f"{start}\n{TESTED.format('NAME')}", compiler="nvrtc")
    skipped = f"{start}\n#if 0\n{TESTED.format('NAME')}\n#endif\n#define K 3"
    assert "7003" in ptx_of(skipped, compiler="nvrtc")


def test_clang_builds_cuda_for_a_supported_gpu_and_follows_its_headers(clang, nvcc):
    source = '#ifdef __CUDA_ARCH__\n#include "device.h"\n#else\n#define K 0\n#endif'
    for number in (1, 2):
        write("device.h", f"#define K (__CUDA_ARCH__ >= 750) * {number}")
        assert f"700{number}" in ptx_of(source, compiler="clang")

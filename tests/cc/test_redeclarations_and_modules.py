"""Annotations that clang leaves out of its IR, or that the preprocessor does not show."""

from pathlib import Path

import numpy as np
import pytest
from toolchains import proteus_cc, run, run_program

import proteus_py as pj

JIT = '__attribute__((annotate("jit", 1)))'
TEMPLATE = "template <class T> JIT T scale(int by, T x) { return by * x; }\n"
INLINE = "static inline JIT int scale(int by, int x) { return by * x; }\n"
MAIN = "int main(int count, char **words) { return scale(count, 7) != 7; }\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def specialized(tmp_path_factory):
    """The names of the functions of a.out that ran specialized."""
    cache = tmp_path_factory.mktemp("cache")

    def names():
        kernels = run_program("./a.out", PROTEUS_CACHE_DIR=cache).stats["kernels"]
        return {name for name, counts in kernels.items() if not counts["fallbacks"]}

    return names


def write(name, text):
    Path(name).write_text(text.replace("JIT", JIT))


REDECLARED = """
static int late(int), middle(int), both(int, int);
JIT static int both(int, int);
template <class T> T generic(T);
struct Box {
    int member(int), operator()(int);
    int all(int a) { return member(a) + (*this)(a); }
};
static int early(int a) { return late(a) + middle(a) + both(a, 1) + generic(a) + Box().all(a); }
JIT static int middle(int);
static int middle(int a) { return a; }
JIT
static int
late(int a) { if (a > 9 && late(a - 1)) { return 0; } return a; }
__attribute__((annotate("jit", 2))) static int both(int a, int b) { return a * b; }
template <class T> [[clang::annotate("jit", "{\\"arg\\":1}")]] T generic(T a) { return a; }
JIT inline int Box::member(int a) { return a; }
JIT inline int Box::operator()(int a) { return a; }
static int late(int a, int b) { return a - b; }
static int of_parameter(JIT int a) { return 0; }
int main(int count, char **) { return early(count) + late(1, 1) + of_parameter(1) != 6; }
"""


def test_an_annotation_after_a_prototype_counts(clangxx, specialized):
    write("app.cpp", REDECLARED)
    assert proteus_cc(clangxx, "-O2", "app.cpp").stderr == ""
    members = {"Box::member", "Box::operator()"}
    assert specialized() == {"late", "middle", "both", "generic<int>", *members}
    assert pj.load("app.cpp").both.compile(3, 4).constants == {"a": 3, "b": 4}


@pytest.mark.parametrize(
    "definitions",
    [
        'enum { N = 1 }; [[clang::annotate("jit", N + 0)]] static int f(int a) { return a; }',
        "JIT static int f(int a) { return a; } static int f(long a) { return a; }",
    ],
)
def test_one_that_cannot_be_restored_is_a_warning(clangxx, definitions):
    early = "static int f(int); static int g(int a) { return f(a); }"
    write("app.cpp", f"{early}\n{definitions}\nint main() {{ return g(0); }}")
    said = proteus_cc(clangxx, "app.cpp").stderr
    assert said.startswith("app.cpp:2: warning: f stays generic, because clang dropped")


def test_an_instance_from_another_file_is_not_inlined_generic(clangxx, specialized):
    template = TEMPLATE.replace("JIT", "JIT inline")
    write("scale.cpp", f"{template}template int scale(int, int);")
    write("app.cpp", f"{template}extern template int scale(int, int);\n{MAIN}")
    proteus_cc(clangxx, "-O2", "app.cpp", "scale.cpp")
    assert specialized() == {"scale<int>"}


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        (TEMPLATE, ["-c m.cppm -fmodule-output=m.pcm", "-fmodule-file=m=m.pcm m.o app.cpp"]),
        (
            f"template <class T> T scale(int, T); export {TEMPLATE}",
            ["--precompile m.cppm", "-fprebuilt-module-path=. m.pcm app.cpp"],
        ),
        (
            "JIT int scale(int by, int x) { return by * x; }",
            ["--precompile m.cppm", "-c m.pcm", "-fmodule-file=m=m.pcm m.o app.cpp"],
        ),
        (
            "inline int scale(int by, int x) { proteus::jit_arg(by); return by * x; }",
            ["-c m.cppm -fmodule-output=m.pcm", "-fmodule-file=m=m.pcm m.o app.cpp"],
        ),
    ],
)
def test_an_annotation_in_a_module_counts(clangxx, specialized, code, lines):
    header = "#include <proteus/JitInterface.h>\n" if "proteus" in code else ""
    write("m.cppm", f"module;\n{header}export module m;\nexport {code}")
    write("app.cpp", f"import m;\n{MAIN}")
    for line in lines:
        assert proteus_cc(clangxx, "-std=c++20", "-O2", *line.split()).stderr == ""
    assert specialized() in ({"scale"}, {"scale<int>"})


@pytest.mark.parametrize("is_indirect", [False, True])
def test_an_annotation_in_a_header_unit_counts(clangxx, specialized, is_indirect):
    write("scale.h", TEMPLATE)
    write("m.cppm", 'export module m;\nexport import "scale.h";\n')
    write("app.cpp", ("import m;\n" if is_indirect else 'import "scale.h";\n') + MAIN)
    start = [clangxx, "-std=c++20", "-O2", "-w"]
    run(*start, "-fmodule-header", "scale.h", "-o", "scale.pcm")
    run(*start, "-fmodule-file=scale.pcm", "--precompile", "m.cppm")
    files = ["-fmodule-file=m=m.pcm", "m.pcm"] if is_indirect else ["-fmodule-file=scale.pcm"]
    proteus_cc(*start, *files, "app.cpp")
    assert specialized() == {"scale<int>"}


@pytest.mark.parametrize("flags", ["-fmodules -fmodules-cache-path=modules", "-include scale.h"])
def test_an_annotation_in_a_header_counts_however_that_comes(clang, specialized, flags):
    write("scale.h", f"#pragma once\n{INLINE}")
    write("module.modulemap", 'module scale { header "scale.h" }')
    write("app.c", ('#include "scale.h"\n' if "-fmodules" in flags else "") + MAIN)
    assert proteus_cc(clang, "-O2", *flags.split(), "app.c").stderr == ""
    assert specialized() == {"scale"}


def test_a_precompiled_header_that_holds_the_code_counts(clangxx, specialized):
    write("scale.h", INLINE.removeprefix("static "))
    write("app.cpp", MAIN)
    proteus_cc(clangxx, "-O2", "-fpch-codegen", "-xc++-header", "scale.h", "-o", "scale.pch")
    proteus_cc(clangxx, "-O2", "-c", "scale.pch")
    proteus_cc(clangxx, "-O2", "-include-pch", "scale.pch", "app.cpp", "scale.o")
    assert specialized() == {"scale"}


def test_a_module_with_no_annotation_is_left_to_clang(clangxx):
    write("m.cppm", "export module m; export " + TEMPLATE.replace("JIT", ""))
    write("app.cpp", f"import m;\n{MAIN}")
    proteus_cc(clangxx, "-std=c++20", "--precompile", "m.cppm")
    line = [clangxx, "-std=c++20", "-fmodule-file=m=m.pcm", "m.pcm", "app.cpp"]
    assert "llvmlite" not in proteus_cc(*line, PYTHONPROFILEIMPORTTIME=1).stderr


def test_a_kernel_template_that_was_declared_before_counts(clang, nvcc):
    head = "template <class T> __global__ {} void fill(T a, T *x)"
    source = f"{head.format('')};\n{head.format(JIT)} {{ *x = a; }}"
    fill = pj.load(source=source, instantiate=["fill<int>"], compiler="clang").fill
    assert fill.compile(5, np.zeros(1, np.int32), target="sm_90").constants == {"a": 5}

"""Executables that name their link inputs at run time."""

import os
import re
import struct
import sys
import zlib
from pathlib import Path

import pytest
from cuda_builds import OPEN_PROGRAMS, SOURCES, Builder, embedded_kernels
from native_jobs import Worker
from toolchains import PROTEUS_CC, proteus_cc, run, run_program

import proteus_py as pj
from kernels.benchmarks.linking import PORTABLE_IR
from proteus_py.core.job import Fact, Job, Shape
from proteus_py.core.link_input import LinkInput

HOST = r"""
#include <proteus/link.h>
#include <string.h>

double func(double a, double b) PROTEUS_EXTERN

__attribute__((annotate("jit", 1))) double apply(double a, double b) { return func(a, b); }

int main(int count, char **words) {
    for (int i = 1; i < count; i++) {
        const char *word = words[i], *problem = NULL;
        if (!strcmp(word, "reset")) proteus_link_reset();
        else if (!strcmp(word, "call")) printf("%.1f\n", apply(2, 3));
        else if (!strcmp(word, "many")) {
            double total = 0;
            for (int a = 0; a < 2000; a++) total += apply(a, 1);
            printf("%.1f\n", total);
        } else if (strchr(word, '{')) problem = proteus_link_data(word, strlen(word));
        else problem = proteus_link_file(word);
        if (problem) puts(problem);
    }
}
"""
SUM = "define double @func(double %a, double %b) {\n%r = fadd double %a, %b\nret double %r\n}"


@pytest.fixture(scope="module")
def host(clang, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    (folder / "host.c").write_text(HOST)
    (folder / "pow.ll").write_text(PORTABLE_IR)
    (folder / "floats.ll").write_text(SUM.replace("double", "float"))
    assert not proteus_cc(clang, "-O2", "host.c", "-o", "host", cwd=folder).stderr
    return lambda *words, **options: run_program(folder / "host", *words, cwd=folder, **options)


@pytest.mark.parametrize("mode", ["always", "auto", "off"])
def test_a_host_function_calls_the_newest_input_in_every_mode(host, mode):
    outcome = host("pow.ll", "call", SUM, "call", "reset", "pow.ll", "call", PROTEUS_JIT=mode)
    assert (outcome.stdout.split(), outcome.stderr) == (["8.0", "5.0", "8.0"], "")
    assert (outcome.stats["compiles"], outcome.stats["fallbacks"]) == (2, 0)


def test_a_recording_warms_a_cache_for_the_same_contents(host, tmp_path):
    host("pow.ll", "call", PROTEUS_RECORD_DIR=tmp_path / "record", PROTEUS_USE_STORED_CACHE=0)
    assert pj.cache.warm(tmp_path / "record").compiled == 1
    warm = host(PORTABLE_IR, "call", PROTEUS_FORBID_COMPILE=1)
    assert (warm.stdout, warm.stats["disk_hits"]) == ("8.0\n", 1)


def test_a_value_that_keeps_changing_stops_being_folded(host):
    outcome = host(SUM, "many", PROTEUS_JIT="auto")
    assert float(outcome.stdout) == sum(range(1, 2001))
    assert outcome.stats["compiles"] == 17


@pytest.mark.parametrize(
    ("words", "mode", "said"),
    [
        ([], "auto", "apply calls `func`, which no link input defines"),
        (["floats.ll"], "auto", "but floats.ll defines func(float32, float32) -> float32"),
        ([], "off", "func is PROTEUS_EXTERN, and was called from code that is not specialized"),
    ],
)
def test_a_call_that_cannot_be_linked_ends_with_the_reason(host, words, mode, said):
    outcome = host(*words, "call", PROTEUS_JIT=mode, check=False)
    assert outcome.stdout == ""
    assert said in outcome.stderr


def test_a_file_that_cannot_be_read_is_reported_to_the_caller(host):
    assert host("missing.bc", ".").stdout.splitlines() == [
        "cannot link missing.bc: No such file or directory",
        "cannot link .: it is not a file",
    ]


@pytest.fixture(scope="module")
def builder(inputs, tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("device"), inputs[0].removeprefix("sm_"))


@pytest.fixture(scope="module")
def fake_cuda(builder):
    """The flags that link a program with it."""
    library, source = builder.folder / "libcuda.so.1", Path(__file__).with_name("fake_cudart.c")
    architecture = f"-DARCHITECTURE={builder.architecture}"
    run("cc", "-shared", "-fPIC", architecture, "-Wl,-soname,libcuda.so.1", source, "-o", library)
    return ["-L.", "-l:libcuda.so.1", "-Xlinker", f"-rpath={builder.folder}"]


@pytest.mark.parametrize(
    ("compiler", "mode", "value", "block"),
    [("nvcc", "auto", struct.pack("d", 3), (1, 1, 1)), ("clang", "off", None, None)],
    ids=["nvcc", "clang"],
)
def test_a_launch_runs_the_kernel_that_is_built_with_the_newest_input(
    builder, fake_cuda, inputs, compiler, mode, value, block
):
    words = [*builder.nvcc, "-cudart=none"] if compiler == "nvcc" else builder.clang
    ending = ["-o", compiler, *fake_cuda, *builder.link_flags(words)]
    assert builder.run(*PROTEUS_CC, *words, SOURCES / "power.cu", *ending) == ""
    (target, paths), (kernel,) = inputs, embedded_kernels(program := builder.folder / compiler)
    chosen, digests = [paths["func.ll"], paths["func.cubin"]], []
    with Worker(target) as worker:
        for path in chosen:
            link = (LinkInput("", path.read_bytes()),)
            job = Job(kernel.code, (Fact(value),), Shape(block), target, link=link)
            built = worker.compile(job)
            assert not re.search(r"\btrap;|vprintf", built.ptx)
            assert (".extern .func" in built.ptx) == (path.suffix == ".cubin")
            digests.append(str(zlib.adler32(built.binary)))
    outcome = run_program(program, *chosen, *chosen, PROTEUS_JIT=mode)
    assert (outcome.stdout.split()[::2], outcome.stderr) == (digests * 2, "")
    assert (outcome.stats["compiles"], outcome.stats["fallbacks"]) == (2, 0)
    refused = run_program(program, "missing.ll", check=False)
    assert "generic" not in refused.stdout
    assert "calls `func`, which no link input defines" in refused.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("name", OPEN_PROGRAMS)
@pytest.mark.parametrize("mode", ["auto", "off"])
def test_every_route_prints_eight_from_an_executable(request, inputs, name, mode):
    if folder := os.environ.get("TEST_CUDA_PROGRAMS"):
        program = Path(folder, name).absolute()
    else:
        program = request.getfixturevalue("builder").program(name).path
    paths = inputs[1].values()
    outcome = run_program(program, *paths, PROTEUS_JIT=mode, PROTEUS_PYTHON=sys.executable)
    assert outcome.stdout.split() == ["8.0"] * len(paths)
    assert "proteus:" not in outcome.stderr
    assert outcome.stats["compiles"] == len(paths)

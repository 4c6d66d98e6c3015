import json
import os
import random
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from toolchains import ROOT, proteus_cc, require, run, run_program

import proteus_py as pj
from proteus_py.cache.disk import disk_cache

BUNDLE = ROOT / "tests" / "loading" / "version1.pjb"
POWER = """
#include <stdio.h>
__attribute__((constructor)) static void start(void) { fclose(fopen("it-ran", "w")); }
__attribute__((annotate("jit", 1))) double power(int n, double x) {
    double p = 1;
    while (n--) p *= x;
    return p;
}
"""
MAIN = """
double power(int, double);
__attribute__((annotate("jit", 2))) long scaled(long x, long by) { return x * by; }
int main(void) { return power(3, 2) + power(5, 2) + scaled(1, -77) != -37; }
"""


@pytest.fixture(scope="module")
def built(clang, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    (folder / "power.c").write_text(POWER)
    (folder / "main.c").write_text(MAIN)
    proteus_cc(clang, "-O2", "-fPIC", "-c", "power.c", cwd=folder)
    proteus_cc(clang, "-shared", "power.o", "-o", "power.so", cwd=folder)
    proteus_cc(clang, "-O2", "-s", "main.c", "power.o", "-o", "app", cwd=folder)
    run("ar", "rc", "power.a", "power.o", cwd=folder)
    return folder


def scale(n, x):
    x[pj.grid(1)] *= n


@pytest.fixture
def entry():
    return pj.kernel(scale, specialize=["n"]).compile(7, np.zeros(4), block=64, target="sm_90")


def path_of(entry):
    return next(pj.config.cache_dir.rglob(f"{entry.key}.pjc"))


@pytest.mark.parametrize(
    ("name", "kind", "folds"),
    [
        ("power.o", "object file", {"power": ["n"]}),
        ("power.a", "archive", {"power": ["n"]}),
        ("power.so", "shared library", {"power": ["n"]}),
        ("app", "executable", {"power": ["n"], "scaled": ["by"]}),
    ],
)
def test_a_binary_lists_its_functions_without_running(
    built, command, monkeypatch, name, kind, folds
):
    monkeypatch.chdir(built)
    summary = json.loads(command("inspect", name, "--json").out)
    assert summary["kind"] == kind
    assert {item["name"]: item["folds"] for item in summary["items"]} == folds
    assert "power(int n, double x)" in command("inspect", name).out
    assert "fmul" in command("inspect", name, "--name", "pow", "--text").out
    assert not (built / "it-ran").exists()


def test_a_program_is_diffed_from_what_it_left_in_the_cache(built, command, tmp_path):
    assert "run it first" in command("inspect", built / "app", "--diff").err
    assert run_program(built / "app", cwd=tmp_path).stats["compiles"] == 3
    diffs = json.loads(command("inspect", built / "app", "--diff", "ir", "--json").out)
    by_title = {diff["titles"][1]: diff["operations"] for diff in diffs}
    assert set(by_title) == {"n=3", "n=5", "by=-77"}
    # The product with 1 stays, since in the plain build it quiets a signalling NaN.
    assert (by_title["n=3"]["fmul"][1], by_title["n=5"]["fmul"][1]) == (3, 5)
    assert by_title["n=3"]["br"][0] > 0 == by_title["n=3"]["br"][1]
    shown = command("inspect", built / "app", "--name", "scaled", "--diff", "unoptimized").out
    assert re.search(r"(?m)^\+.*-77", shown) and "power" not in shown


def test_a_bundle_of_the_first_release_is_listed_and_its_kernels_have_ptx(command):
    items = json.loads(command("inspect", BUNDLE, "--json").out)["items"]
    assert {item["name"] for item in items} == {n.partition("(")[0] for n in pj.load(BUNDLE)}
    assert items[0]["folds"] == ["radius", "weights"]
    assert ".entry" in command("inspect", BUNDLE, "--name", "saxpy", "--text", "ptx").out
    assert "define" in command("inspect", BUNDLE, "--name", "smooth", "--text").out
    assert "build --arch" in command("inspect", BUNDLE, "--name", "smooth", "--text", "ptx").err
    assert "it has smooth, " in command("inspect", BUNDLE, "--name", "absent").err


def test_a_precompiled_kernel_shows_its_ptx(command, tmp_path):
    source = tmp_path / "ahead.py"
    source.write_text(
        "import proteus_py as pj\n@pj.kernel\ndef fill(x: pj.Array[pj.f32, 1]):\n    x[0] = 1"
    )
    run("proteus-py", "build", source, "--arch", "sm_80", cwd=tmp_path)
    assert re.search("precompiled +sm_80", command("inspect", tmp_path / "ahead.pjb").out)
    assert ".target sm_80" in command("inspect", tmp_path / "ahead.pjb", "--text", "ptx").out


def test_an_entry_is_found_by_key_or_path_and_is_left_as_it_was(command, entry, tmp_path):
    os.utime(path_of(entry), (1, 1))
    copy = shutil.copy(path_of(entry), tmp_path / "renamed")
    for subject in entry.key[:5].upper(), entry.key, copy:
        found = json.loads(command("inspect", subject, "--json").out)
        assert (found["key"], found["name"], found["constants"]) == (entry.key, "scale", "n=7")
        assert (found["registers"], found["block"]) == (entry.registers, [64, 1, 1])
    assert re.search(r"target +sm_90", command("inspect", copy).out)
    assert command("inspect", copy, "--text").out == entry.ptx + "\n"
    assert command("inspect", copy, "--generic").out == entry.text(generic=True) + "\n"
    assert command("inspect", entry.key[:8], "--diff").out.endswith(f"{entry.diff()}\n")
    assert "the same" in command("inspect", copy, "--against", entry.key, "-y").out
    assert path_of(entry).stat().st_mtime == 1 and pj.cache.info().entries == 1


def test_a_key_that_fits_none_or_several_says_so(command, entry):
    for digit in "01":
        disk_cache().store("abc" + digit * 61, entry._compiled, "\033[2Jscale", "sm_90")
    disk_cache().store("fe" * 32, replace(entry._compiled, provenance=b""), "scale", "sm_90")
    assert "2 keys start with abc" in command("inspect", "abc").err
    assert "no entry's key starts with abc2" in command("inspect", "abc2").err
    assert "\\x1b[2Jscale" in command("inspect", "abc0").out
    assert command("inspect", "fefefe", "--text").out == entry.ptx + "\n"
    assert "does not say what it was compiled from" in command("inspect", "fefefe", "--diff").err


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        (b"", "is empty"),
        (b"hello", "is not a bundle, an executable"),
        (b'{"version": 1}', "proteus-py report"),
        (b"\x7fELF", "holds no annotated code"),
        (b"proteus-py entry 2\n", "upgrade"),
        (b"proteus-py entry 1\n", "damaged"),
        (BUNDLE.read_bytes()[:5000], "damaged"),
        (b"\x7fELF" + BUNDLE.read_bytes()[:5000], "cut short"),
    ],
    ids=range(8),
)
def test_a_foreign_or_damaged_file_gets_a_clear_error(command, tmp_path, contents, complaint):
    (tmp_path / "file").write_bytes(contents)
    result = command("inspect", tmp_path / "file")
    assert (result.status, result.out) == (1, "") and complaint in result.err


def test_what_is_no_file_or_has_no_annotations_gets_a_clear_error(command, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a plain file" in command("inspect", tmp_path / "pipe").err
    assert "is a folder" in command("inspect", tmp_path).err
    assert "No such file" in command("inspect", tmp_path / "absent").err
    assert "holds no annotated code" in command("inspect", require("ls")).err


def test_no_flipped_byte_goes_unnoticed(command, entry, tmp_path):
    choose = random.Random(2)
    for data in BUNDLE.read_bytes(), path_of(entry).read_bytes():
        for at in [*range(0, 130, 7), *choose.sample(range(len(data)), 10)]:
            (tmp_path / "file").write_bytes(data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :])
            assert command("inspect", tmp_path / "file").status == 1

"""`Specialization.text` and `.diff`."""

import random
import re

import numpy as np
import pytest
from toolchains import require

import proteus_py as pj
from proteus_py.inspection import alignment, disassembly
from proteus_py.inspection.comparison import compare

X = np.zeros(64, np.int64)


def divide(n, x, out):
    i = pj.grid(1)
    out[i] = x[i] // n + 12345


def built(target, n=8, **options):
    return pj.kernel(divide, specialize=["n"], **options).compile(n, X, X.copy(), target=target)


@pytest.fixture
def nvdisasm():
    return disassembly.find_nvdisasm() or require("nvdisasm")


@pytest.mark.parametrize(
    ("target", "stage", "division"),
    [("cpu", "ir", "sdiv"), ("sm_90", "ir", "sdiv"), ("sm_90", "ptx", "div")],
)
def test_a_diff_shows_the_division_that_folding_removed(target, stage, division):
    diff = built(target).diff(stage)
    before, after = diff.operations[division]
    assert diff and before > 0 == after
    assert any(division in line for line in diff.removed)
    assert any("12345" in row.after for row in diff.rows if not row.changed)
    assert re.search(rf"(?m)^-.*{division}", str(diff)) and "+++ n=8" in str(diff)


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_the_generic_side_is_the_code_that_runs_with_the_jit_off(target):
    special = built(target)
    texts = special.text("ir", generic=True), special.text(generic=True)
    assert (pj.stats().compiles, pj.cache.info().entries) == (1, 1)
    generic = built(target, jit="off")
    assert texts == (generic.ir, generic.ptx or generic.ir)
    assert special.text("ir") == special.ir != generic.ir
    assert not generic.diff()


def test_the_unoptimized_ir_has_the_constant_and_still_the_division():
    special = built("sm_90", 4242)
    assert "sdiv" in special.text("unoptimized") and "sdiv i64" not in built("sm_90").ir
    assert any("4242" in line for line in special.diff("unoptimized").added)


def test_sass_loses_the_reciprocal_of_a_division(nvdisasm):
    diff = built("sm_90").diff("sass")
    assert diff.operations["MUFU"][0] > 0 == diff.operations["MUFU"][1]
    assert "NOP" not in diff.operations and "/*" not in str(diff)


def test_a_cpu_has_assembly():
    require("llvm-objdump-22", "llvm-objdump")
    diff = built("cpu").diff("assembly")
    assert any("div" in line for line in diff.removed)
    assert not re.search(r"R_X86|\t,", built("cpu").text("assembly").replace("\t\tR_X86", ""))


def test_an_amd_gpu_has_assembly():
    require("llvm-objdump-22"), require("ld.lld-22", "ld.lld")
    diff = built("gfx90a").diff("assembly")
    assert diff.operations["s_endpgm"] == (1, 1) and any("rcp" in line for line in diff.removed)


def test_a_kernel_of_nvrtc_has_every_stage():
    source = '__attribute__((annotate("jit", 1))) __global__ void k(int n, int *x) { *x /= n; }'
    special = pj.load(source=source, compiler="nvrtc").k.compile(8, X.view("i"), target="sm_90")
    assert special.diff().operations["div"] == (1, 0)
    assert "sdiv" in special.text("unoptimized")


def test_two_specializations_differ_in_their_constant_alone():
    diff = built("sm_90", 8).diff(against=built("sm_90", 32))
    assert diff.titles == ("n=32", "n=8")
    (before,), (after,) = diff.removed, diff.added
    assert re.fullmatch(r"(.*), 5;", before)[1] == re.fullmatch(r"(.*), 3;", after)[1]


def test_what_cannot_be_shown_is_refused_with_a_remedy(monkeypatch):
    with pytest.raises(pj.ConfigError, match="has no stage 'ptx'; it has unoptimized, ir, assem"):
        built("cpu").diff("ptx")
    with pytest.raises(pj.ConfigError, match="must be a Specialization"):
        built("cpu").diff(against="generic")
    monkeypatch.setattr(disassembly, "find_nvdisasm", lambda: None)
    with pytest.raises(pj.CompileError, match="pip install nvidia-cuda-nvdisasm"):
        built("sm_90").text("sass")


@pytest.mark.parametrize(
    ("stage", "name", "line"),
    [
        ("ptx", "%r{}", "\tadd.s32 \t{}, {}, {};"),
        ("ir", "%t.{}", "  {} = add i32 {}, {}, !dbg !7"),
        ("sass", "R{}", "  /*00{2}*/  IADD3 {0}, {1}, {2} ;"),
    ],
)
def test_one_removed_line_is_the_whole_diff_though_all_later_numbers_shift(stage, name, line):
    def text(steps):
        lines = [line.format(name.format(n + 1), name.format(n), k) for n, k in enumerate(steps)]
        return "\n".join(["define void @f(i32 %t.0) {", *lines, "}"])

    diff = compare(text(range(30)), text([k for k in range(30) if k != 4]), stage, ("a", "b"))
    assert (len(diff.removed), diff.added) == (1, [])
    assert diff.removed[0].rstrip(";").endswith(", 4")
    if stage != "sass":  # whose registers are the machine's
        assert all(row.before == row.after for row in diff.rows[-20:])


def test_the_alignment_is_a_longest_common_subsequence(monkeypatch):
    choose = random.Random(1)
    for _ in range(200):
        left, right = (choose.choices("abcd", k=choose.randrange(20)) for _ in range(2))
        row = [0] * (len(right) + 1)
        for a in left:
            above, row = row, [0]
            for j, b in enumerate(right):
                row.append(above[j] + 1 if a == b else max(above[j + 1], row[j]))
        assert len(alignment.matching(left, right)) == row[-1]
        with monkeypatch.context() as small:
            small.setattr(alignment, "_MOST_CELLS", 30)
            halved = alignment.matching(left, right)
        for pairs in alignment.matching(left, right), halved:
            assert all(left[i] == right[j] for i, j in pairs)
            assert all(list(side) == sorted(set(side)) for side in zip(*pairs, strict=True))


def test_a_diff_suits_a_terminal_and_a_notebook():
    diff = compare("\tmov <b>;\n" + "\tret;\n" * 20, "\tret;\n" * 20, "ptx", ("<i>", "b"))
    assert "17 lines alike" in str(diff) and "alike" not in diff.unified(context=None)
    assert "\033[31m-  mov" in diff.unified(color=True) and "\033" not in repr(diff)
    assert re.search(r"(?m)^  mov <b>; +<$", diff.side_by_side(width=60))
    assert "mov &lt;b&gt;" in diff._repr_html_() and "<i>" not in diff._repr_html_()

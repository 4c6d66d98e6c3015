"""What the code for a GPU looks like. None of this needs a GPU."""

import re

import numpy as np
import pytest

import proteus_py as pj
from kernels import classics, filter2d
from proteus_py.compiler.backends.nvptx import envelope, jitlink
from proteus_py.compiler.backends.nvptx.errata import avoid_errata
from proteus_py.compiler.backends.nvptx.jitlink import JitLink
from proteus_py.compiler.targets import PTX_VERSIONS
from proteus_py.compiler.toolchain import cuda_tools
from proteus_py.core.link_input import LTO_IR, LinkInput

WIDE_ORDER = r"\b(?:min|max|setp\.\w+)\.[sub]64\b"
X = np.zeros(4096, np.float32)


def loops(ptx):
    """The text from each label to the last branch back to it."""
    found = [
        ptx[label.end() : end]
        for label in re.finditer(r"^(\$L\w+):", ptx, re.MULTILINE)
        if (end := ptx.rfind(f"{label[1]};")) > label.end()
    ]
    assert found
    return "\n".join(found)


@pytest.mark.parametrize("folded", [[], ["radius"], ["radius", "image.shape"]])
@pytest.mark.parametrize("radius", [4, 40])
def test_the_filter_clamps_and_counts_in_32_bits(radius, folded):
    image = np.zeros((64, 64), np.float32)
    kernel = pj.kernel(filter2d.filter2d.py_func, specialize=folded)
    arguments = (radius, filter2d.star(radius), image, image.copy())
    ptx = kernel.compile(*arguments, count=(64, 64), target="sm_90").ptx
    assert re.search(r"\b(min|max)\.[\w.]*32\b", ptx)
    assert not re.findall(WIDE_ORDER, ptx)


def test_the_histogram_converts_and_clamps_in_32_bits():
    counts = np.zeros(classics.BINS, np.int32)
    inner = loops(classics.histogram.compile(X, counts, grid=8, block=256, target="sm_90").ptx)
    assert "cvt.rzi.s32.f32" in inner
    assert not re.findall(WIDE_ORDER, inner)


def test_a_value_that_may_be_large_keeps_its_64_bits():
    @pj.kernel
    def clamp(x):
        x[pj.grid(1)] = min(x[pj.grid(1)], 5)

    assert re.search(WIDE_ORDER, clamp.compile(np.zeros(4, np.int64), target="sm_90").ptx)


@pytest.mark.parametrize(
    ("store", "conversions"),
    [
        ("st.global.b8 \t[%rd1], %r2;", ["cvt.u16.u32 low0, %r2"]),
        ("st.shared.b8 \t[%r1+4], %rs2;", ["cvt.u32.u16 low0, %rs2"]),
        ("st.global.b32 \t[%rd1], %rd2;", ["cvt.u32.u64 low0, %rd2"]),
        ("st.v2.b16 \t[%rd1], {%r2, %r3};", ["cvt.u16.u32 low0, %r2", "cvt.u16.u32 low1, %r3"]),
        ("st.global.b32 \t[%rd1], %r2;", []),
        ("st.global.b16 \t[%rd1], %rs2;", []),
        ("st.global.b64 \t[%rd1], %rd2;", []),
    ],
)
def test_only_a_store_that_truncates_goes_through_an_integer(store, conversions):
    rewritten = avoid_errata(f"\t{store}")
    assert re.findall(r"cvt[^;]*", rewritten) == conversions
    address, stored = rewritten[rewritten.index("st.") :].split("], ")
    assert store.startswith(address)
    assert ("%" not in stored) if conversions else (rewritten == f"\t{store}")


def test_a_compiled_kernel_stores_no_register_wider_than_the_store():
    @pj.kernel
    def low_bytes(x, out):
        out[pj.grid(1)] = pj.u8(x[pj.grid(1)] // 3)

    ptx = low_bytes.compile(np.zeros(4, np.int64), np.zeros(4, np.uint8), target="sm_90").ptx
    assert re.findall(r"st\.global\.[bu]8\s+\[.*\], (%?[a-z]+)", ptx) == ["low"]


def test_a_kernel_that_divides_is_assembled_as_a_whole_program():
    @pj.kernel
    def divide(x, y):
        y[pj.grid(1)] /= x[pj.grid(1)]

    compiled = divide.compile(X, X.copy(), target="sm_90")
    relocatable = JitLink(cuda_tools()[0]).link(compiled.ptx, "sm_90")
    # A function that is called under the ABI has a section of its own.
    section = b".text.__cuda_sm"
    assert section in relocatable.cubin
    assert section not in compiled.binary
    assert compiled.registers < relocatable.registers


def test_fusing_a_difference_does_not_repeat_a_division():
    @pj.kernel(fuse=True)
    def scale(x, y):
        y[0], y[1] = 3 / x[0] * x[1], x[3] - 3 / x[0] * x[2]

    assert scale.compile(X, X.copy(), target="sm_90").ptx.count("div.rn") == 1


def test_the_block_size_becomes_launch_bounds():
    ptx = classics.daxpy.compile(2.0, X, X.copy(), grid=4, block=(32, 4), target="sm_90").ptx
    assert ".maxntid 32, 4, 1" in ptx


@pytest.mark.parametrize("name", PTX_VERSIONS)
def test_every_target_builds_a_cubin(name):
    compiled = classics.reduction.compile(X, X.copy(), grid=4, block=256, target=name)
    assert f".target {name}\n" in compiled.ptx
    assert compiled.binary.startswith(b"\x7fELF")
    assert compiled.registers > 0


@pytest.mark.parametrize("target", ["sm_90a", "sm_120"])
def test_a_linker_that_is_older_than_libnvvm_makes_the_same_cubin(monkeypatch, target):
    @pj.kernel
    def divide(x, y):
        y[pj.grid(1)] /= x[pj.grid(1)]

    compiled, make = divide.compile(X, X.copy(), target=target), envelope.envelope

    def of_a_later_release(*arguments):
        made = make(*arguments)
        return made[:5] + b"\xf0\x02\xf0" + made[8:]

    for module in (envelope, jitlink):
        monkeypatch.setattr(module, "envelope", of_a_later_release)
    with pytest.raises(pj.CompileError, match=jitlink.TOO_NEW):
        refused = of_a_later_release(envelope.load_nvvm(cuda_tools()[1]), compiled.ptx, target)
        JitLink(*cuda_tools()).link_inputs([LinkInput(LTO_IR, refused)], target)
    assert JitLink(*cuda_tools()).link(compiled.ptx, target).cubin == compiled.binary

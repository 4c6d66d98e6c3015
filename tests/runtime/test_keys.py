"""Which launches share a specialization, and which never do."""

import dataclasses
import enum
import re
import struct
from typing import NamedTuple

import numpy as np
import pytest

import proteus_py as pj


def put(value, out):
    out[0] = value


def scale(x, out):
    i = pj.grid(1)
    out[i] = 2 * x[i]


def ran(kernel):
    return [code for code in kernel.specializations if code.launches]


def test_a_constant_is_keyed_by_its_type_and_bits(target):
    kernel, out = pj.kernel(put, specialize="value"), np.empty(1)
    values = [1, 1.0, True, np.float32(1), np.int32(1), 0.0, -0.0, float("nan")]
    for value in values * 2:
        target.launch(kernel, 1, 1, value, out)
        assert np.isnan(out[0]) if value != value else out.tobytes() == struct.pack("d", value)
    assert [repr(code.constants["value"]) for code in ran(kernel)] == list(map(repr, values))
    assert [code.launches for code in ran(kernel)] == [2] * len(values)


def test_a_value_that_is_not_named_is_not_in_the_key(target):
    kernel, out = pj.kernel(put), np.empty(1)
    for value in (1.0, -0.0, 3.5):
        target.launch(kernel, 1, 1, value, out)
        assert out[0] == value
    assert [(code.constants, code.launches) for code in ran(kernel)] == [({}, 3)]


def test_composites_are_keyed_by_their_items():
    class Pair(NamedTuple):
        a: int
        b: float

    @dataclasses.dataclass(frozen=True)
    class Frozen:
        a: int
        b: float

    @pj.function(specialize="p")
    def whole(p):
        return p.a + p.b

    @pj.function(specialize="p.a")
    def half(p):
        return p.a + p.b

    values = [Pair(1, 2.0), Pair(1, 2.0), Pair(1, 3.0), Frozen(1, 2.0), Frozen(1, 2.0)]
    assert list(map(whole, values)) == list(map(half, values)) == [3, 3, 4, 3, 3]
    assert [code.constants["p"] for code in whole.specializations][:2] == values[1:3]
    assert {code.constants["p.a"] for code in half.specializations} == {1}
    assert half.specializations[0].launches >= 3


def test_a_string_and_an_equal_member_of_an_enum_are_told_apart():
    class Mode(enum.StrEnum):
        FAST = "fast"

    @pj.function
    def is_member(mode):
        return mode is Mode.FAST

    assert [is_member("fast"), is_member(Mode.FAST), is_member("fast")] == [False, True, False]


def test_a_launch_size_is_in_the_key_only_if_the_kernel_reads_it(target):
    @pj.kernel
    def sizes(out):
        out[0], out[1] = pj.grid_dim.x, pj.block_dim.x

    blind, one, out = pj.kernel(put), pj.kernel(scale), np.zeros(64)
    for grid, block in [(1, 32), (2, 32), ((2, 3), 32), (2, 8)]:
        target.launch(blind, grid, block, 1.0, out)
        target.launch(sizes, grid, block, out)
        assert tuple(out[:2]) == (np.ravel(grid)[0], block)
    for count in (1, 50, 64):
        target.forall(one, count, np.ones(64), out)
    assert [(code.grid, code.block) for code in ran(blind)] == [((None, None, None), None)]
    assert [(code.grid[0], code.block[0]) for code in ran(sizes)] == [(1, 32), (2, 32), (2, 8)]
    assert len(ran(one)) == 1


def test_a_folded_block_sets_the_launch_bounds():
    x = np.ones(4)
    folded = pj.kernel(scale).compile(x, x.copy(), block=96, target="sm_90")
    generic = pj.kernel(scale, jit="off").compile(x, x.copy(), block=96, target="sm_90")
    assert re.search(r"\.(max|req)ntid 96\b", folded.ptx)
    assert "%ntid.x" in generic.ptx
    assert "%ntid.x" not in folded.ptx


def test_alignment_unit_stride_and_overlap_are_specialized_unasked(target):
    kernel, memory = pj.kernel(scale), np.arange(100.0)
    memory = memory[memory.ctypes.data % 16 // 8 :]
    out = np.zeros(8)
    views = [memory[:8], memory[2:10], memory[1:9], memory[:16:2], memory[:32:4], memory[14::-2]]
    for x in views:
        target.launch(kernel, 1, 8, x, out)
        np.testing.assert_array_equal(out, 2 * x)
    target.launch(kernel, 1, 8, out, out)
    np.testing.assert_array_equal(out, 4 * views[-1])
    assert [code.launches for code in ran(kernel)] == [2, 1, 3, 1]

    aligned, unaligned, strided, overlapping = (
        re.search(r"^define .*", kernel.compile(x, out, target="sm_90").ir, re.M)[0]
        for x in (views[0], views[2], views[3], out)
    )
    assert (aligned.count("align 16"), unaligned.count("align 16")) == (2, 1)
    assert "x_strides" in strided
    assert "x_strides" not in aligned
    assert "noalias" in aligned
    assert "noalias" not in overlapping


@pytest.mark.parametrize("jit", ["always", "off"])
def test_a_folded_array_is_keyed_by_its_contents(target, jit):
    kernel, out = pj.kernel(scale, specialize="x", jit=jit), np.zeros(3)
    table = np.array([1.0, 2.0, 3.0])
    target.launch(kernel, 1, 3, table, out)
    table[1] = 5
    for x in (table, table.copy(), np.array([3.0, 5.0, 1.0])[::-1]):
        target.launch(kernel, 1, 3, x, out)
        assert out.tolist() == [2, 10, 6]
    if jit == "always":
        assert [c.constants["x"].tolist() for c in ran(kernel)] == [[1, 2, 3], [1, 5, 3]]
    else:
        assert all(code.constants == {} for code in ran(kernel))


def test_a_folded_shape_covers_the_strides_and_not_the_contents(target):
    kernel, out = pj.kernel(scale, specialize="x.shape"), np.zeros(4)
    for x in (np.ones(4), np.arange(4.0), np.ones(5), np.arange(8.0)[::2], np.arange(12.0)[::3]):
        target.launch(kernel, 1, 4, x, out)
        np.testing.assert_array_equal(out, 2 * x[:4])
    assert [(code.constants["x.shape"], code.launches) for code in ran(kernel)] == [
        *[((4,), 2), ((5,), 1), ((4,), 1), ((4,), 1)]
    ]


def test_an_int_keeps_its_value_on_both_sides_of_the_limit_for_32_bits(target):
    kernel, out = pj.kernel(put), np.zeros(1, np.int64)
    for bits in (27, 30, 31, 32, 62):
        for value in ((1 << bits) - 1, 1 << bits, 1 - (1 << bits), -(1 << bits)):
            target.launch(kernel, 1, 1, value, out)
            assert out[0] == value


def test_options_and_targets_have_keys_of_their_own():
    x = np.ones(4)
    keys = [pj.kernel(scale).compile(x, x, target=t).key for t in ("cpu", "sm_80", "sm_90")]
    keys += [pj.kernel(scale, **{name: True}).compile(x, x).key for name in ("fastmath", "debug")]
    assert len(set(keys)) == 5
    assert pj.kernel(scale).compile(x, x, target="sm_90").key == keys[2]


def test_compile_makes_the_code_that_the_launch_then_runs():
    kernel, out = pj.kernel(put, specialize="value"), np.zeros(1)
    code = kernel.compile(7, out, grid=1, block=1)
    assert (out[0], code.launches, code.target, code.ptx) == (0, 0, "cpu", None)
    kernel[1, 1](7, out)
    assert (out[0], code.launches, kernel.specializations) == (7, 1, [code])
    cubin = kernel.compile(7, out, target="sm_90")
    assert ".target sm_90" in cubin.ptx
    assert cubin.registers > 0 < cubin.compile_seconds
    assert (cubin.spill_bytes, cubin.shared_bytes, cubin.constants) == (0, 0, {"value": 7})

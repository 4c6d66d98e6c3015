"""What Python kernels become for AMD's GPUs, by LLVM's disassembler and the metadata."""

import math
import os
import re
import shutil
import struct

import numpy as np
import pytest

import proteus_py as pj
from proteus_py.compiler import toolchain
from proteus_py.compiler.backends.amdgpu import rocm as finding
from proteus_py.compiler.targets import best_for

X = np.ones(256, np.float32)


def literal(number):
    return hex(struct.unpack("I", struct.pack("f", number))[0])


@pj.kernel(specialize=["scale", "weights"])
def smooth(scale, weights, x, out):
    tile, t = pj.shared_array(pj.block_dim.x + 2, np.float32), pj.thread_idx.x
    tile[t] = x[pj.grid(1)]
    pj.sync_threads()
    total = np.float32(0)
    for k in range(3):
        total += weights[k] * tile[t + k]
    out[pj.grid(1)] = scale * total


def smooth_for(target, scale=1.75):
    weights = np.array([0.3, 0.6, 0.7], np.float32)
    return smooth.compile(np.float32(scale), weights, X, X.copy(), grid=2, block=126, target=target)


@pytest.mark.parametrize("target", ["gfx90a", "gfx942"])
def test_constants_and_the_block_are_folded_into_a_code_object(target, opened):
    built = smooth_for(target)
    code = opened(built)
    assert code["target"] == f"amdgcn-amd-amdhsa--{target}"  # for either setting of each feature
    assert (code["wavefront_size"], code["max_flat_workgroup_size"]) == (64, 126)
    assert code["group_segment_fixed_size"] == built.shared_bytes == 512
    assert (code["vgpr_count"], built.spill_bytes, built.ptx) == (built.registers, 0, None)
    assert code["private_segment_fixed_size"] == 0 and not code.undefined
    text = code.instructions
    assert all(literal(number) in text for number in (1.75, 0.3, 0.6, 0.7))
    assert "s_barrier" in text and not re.search("fma|v_mad_f|v_mac|_f64|flat_", text)


def test_features_name_the_same_code_and_the_disk_cache_keeps_it():
    first = smooth_for("gfx90a:sramecc+:xnack-")
    assert first.target == "gfx90a" and first is smooth_for("gfx90a")
    pj.configure(disk_cache=False)
    pj.configure(disk_cache=True)
    again = smooth_for("gfx90a:xnack+")
    assert (again.origin, again.binary) == ("disk", first.binary)


@pytest.mark.parametrize("target", ["gfx1100", "gfx942:turbo+", "sm_90:xnack+"])
def test_another_target_is_refused_with_those_that_there_are(target):
    with pytest.raises(pj.CompileError, match=r"unknown target .*gfx90a, gfx942"):
        smooth_for(target)


def test_precompiled_code_serves_only_its_own_architecture():
    built = ["sm_80", "gfx90a"]
    gpus = ["gfx90a", "gfx942", "sm_90", "sm_75"]
    assert [best_for(built, gpu) for gpu in gpus] == ["gfx90a", None, "sm_80", None]


def test_a_constant_argument_of_a_math_function_meets_the_same_instruction(opened):
    """LLVM would compute it exactly, which the GPU does not."""

    @pj.kernel(specialize="a")
    def grow(a, out):
        out[0], out[1] = math.exp(a), math.log1p(a) + math.asinh(a) + math.cbrt(a)

    built = grow.compile(np.float32(1.3), X, grid=1, block=1, target="gfx942")
    assert "v_exp_f32" in opened(built).instructions


def test_fast_math_takes_the_approximate_instructions(opened):
    def wave(x):
        i = pj.grid(1)
        x[i] = math.sin(x[i]) / x[0] + pj.rsqrt(x[1]) + math.tan(x[2]) ** x[3]

    built = pj.kernel(wave, fastmath=True).compile(X, grid=1, block=64, target="gfx942")
    used = set(re.findall(r"v_([a-z_]+)_f32", opened(built).instructions))
    assert {"sin", "cos", "rcp", "rsq", "log", "exp"} <= used and "div_scale" not in used


def test_atomics_halves_local_arrays_and_logs_need_nothing_from_outside(opened):
    @pj.kernel(debug=True)
    def mixed(halves, counts, sums):
        i, own = pj.grid(1), pj.local_array(300, np.float64)
        for k in range(counts[0]):
            own[k] = sums[k]
        pj.atomic.add(halves, i, own[counts[1]])
        pj.atomic.max(counts, 2, i)
        pj.thread_fence()
        pj.atomic.add(sums, 0, math.atan2(halves[0], i))
        print("thread", i)

    arrays = np.ones(4, np.float16), np.ones(4, np.int32), np.ones(4)
    code = opened(mixed.compile(*arrays, grid=1, block=4, target="gfx942"))
    assert code["private_segment_fixed_size"] >= 2400 and not code.undefined
    text = code.instructions
    wanted = "global_atomic_add_f64", "global_atomic_smax", "buffer_wbl2 sc1", "v_cvt_f16_f32"
    assert all(word in text for word in wanted) and "s_trap" not in text


def test_a_cap_on_registers_holds():
    @pj.kernel
    def churn(rounds, x):
        state = pj.local_array(40, np.float64)
        for j in range(40):
            state[j] = x[pj.grid(1) + j]
        for _ in range(rounds):
            for j in range(40):
                state[j] *= state[39 - j]
        for j in range(40):
            x[pj.grid(1) + j] = state[j]

    def built():
        return churn.compile(5, np.ones(200), grid=1, block=64, target="gfx942")

    free = built()
    pj.configure(candidate="registers=64")
    assert built().registers <= 64 < free.registers and built().spill_bytes > free.spill_bytes


def test_too_much_shared_memory_is_refused():
    @pj.kernel
    def greedy(x):
        x[0] = pj.shared_array(9000, np.float64)[1]

    with pytest.raises(pj.CompileError, match=r"72000 bytes of shared arrays.* 65536"):
        greedy.compile(X, grid=1, block=1, target="gfx90a")


@pytest.fixture
def look_again():
    def forget():
        for cached in toolchain.toolchain, toolchain.tools, toolchain.fingerprints:
            cached.cache_clear()
        finding.libraries_folder.cache_clear()
        finding.linker_for.cache_clear()

    forget()
    yield forget
    forget()


def test_rocm_path_chooses_the_libraries_and_they_are_in_the_key(
    rocm, look_again, tmp_path, monkeypatch
):
    usual = toolchain.toolchain("gfx942")
    for name in "HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    look_again()
    with pytest.raises(pj.CompileError, match=r"device libraries.* none in .*rocm.*set ROCM_PATH"):
        toolchain.toolchain("gfx942")

    folder = tmp_path / "rocm/amdgcn/bitcode"
    shutil.copytree(os.path.dirname(rocm[1]), folder)
    assert toolchain.toolchain("gfx942") == usual
    contents = (folder / "ocml.bc").read_bytes()
    (folder / "ocml.bc").write_bytes(contents[:5000] + bytes(len(contents) - 5000))
    look_again()
    assert toolchain.toolchain("gfx942") != usual

    @pj.kernel
    def sine(x):
        x[0] = math.sin(x[0])

    with pytest.raises(pj.CompileError, match=r"cannot read .*ocml.bc"):
        sine.compile(X, grid=1, block=1, target="gfx942")


def test_a_missing_linker_is_named(look_again, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(pj.CompileError, match=r"needs LLVM's linker, ld.lld; .*install lld"):
        toolchain.toolchain("gfx942")


def test_fast_math_leaves_no_call_of_a_library_function_or_a_register():
    def wave(x):
        x[pj.grid(1)] = math.tanh(x[0]) + math.sin(np.float64(x[1])) + math.lgamma(x[2])

    built = pj.kernel(wave, fastmath=True, jit="off").compile(X, count=256, target="gfx942")
    assert re.findall(r"^define .*?@([\w.]+)", built.ir, re.MULTILINE) == ["pj_wave"]


def test_linked_ir_that_names_no_target_may_have_a_stack(opened):
    @pj.extern
    def pick(a: pj.f32, i: pj.i32) -> pj.f32: ...

    source = """define float @pick(float %a, i32 %i) {
        %1 = alloca [2 x float], align 4
        call void @llvm.lifetime.start.p0(ptr %1)
        store float %a, ptr %1
        %second = getelementptr float, ptr %1, i32 1
        store float 77.0, ptr %second
        %chosen = getelementptr float, ptr %1, i32 %i
        %r = load float, ptr %chosen
        ret float %r
    }"""

    @pj.kernel(link=pj.Source(source), specialize="i")
    def use(i, x):
        x[0] = pick(x[1], i)

    built = use.compile(np.int32(1), X, grid=1, block=1, target="gfx90a")
    assert literal(77) in opened(built).instructions

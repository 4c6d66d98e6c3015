"""The answers of code for AMD's GPUs, short of its machine code: the optimized IR runs on the CPU,
with the arguments that the fake HIP received, where the code object says that they are."""

import ctypes
import math
import re

import numpy as np
import pytest
from amd_gpus import SOURCES
from toolchains import run

import proteus_py as pj
from proteus_py import warp
from proteus_py.ir import parse_module

pytestmark = pytest.mark.own_process


def for_this_cpu(ir, offsets):
    ir = re.sub(r"(?m)^(target|attributes) .*|amdgpu_kernel| #\d+| syncscope\(.*?\)", "", ir)
    ir = re.sub(r",? addrspace\(\d\)|, !noalias.addrspace !\d+| byref\(.*?\)", "", ir)
    ir = re.sub(r"@llvm\.amdgcn\.([\w.]+)", lambda name: "@" + name[1].replace(".", "_"), ir)
    ir = ir.replace("addrspacecast", "bitcast").replace('"=s,0,s"', '"=r,0,r"')
    ir = ir.replace("external global [0 x i8]", "global [1024 x i8] zeroinitializer")
    entry = re.search(r"define .*(@pj_\w+)\(", ir)
    types = [each.type.text for each in parse_module(ir).function(entry[1][1:]).parameters]
    loads, operands = "", []
    for type_, at in zip(types, offsets, strict=False):
        loads += f"%at{at} = getelementptr i8, ptr %all, i64 {at}\n"
        loads += f"%a{at} = load {type_}, ptr %at{at}, align 1\n"
        operands.append(f"{type_} %a{at}")
    call = f"call void {entry[1]}({', '.join(operands)})"
    return f"{ir}\ndefine void @kernel(ptr %all) {{\n{loads}{call}\nret void\n}}"


@pytest.fixture
def emulate(hip, clang, opened, tmp_path):
    def emulate(kernel):
        (launch,), code = hip.calls("launch"), kernel.specializations[-1]
        source, library = tmp_path / "kernel.ll", tmp_path / f"{code.key}.so"
        source.write_text(for_this_cpu(code.ir, [at for at, _, _ in opened(code).arguments]))
        run(clang, "-w", "-shared", "-fPIC", source, SOURCES / "wavefronts.c", "-lm", "-o", library)
        sizes = [(ctypes.c_int * 3)(*size) for size in (launch.grid, launch.block)]
        ctypes.CDLL(str(library)).launch(bytes.fromhex(launch.parameters), *sizes, launch.shared)

    return emulate


@pj.kernel(jit="off")  # so that the launch's shape is read at run time
def survey(values, out):
    t = pj.thread_idx.x + pj.block_dim.x * pj.thread_idx.y
    i = t + pj.block_dim.x * pj.block_dim.y * pj.block_idx.y
    v, mirror = values[i], pj.shared_array(None, np.int64)
    mirror[t] = v
    count = pj.sync_threads_count(v > 2)
    moved = warp.shuffle(v, v + 30), warp.shuffle_up(v, 3), warp.shuffle_down(v, 5)
    polls = warp.ballot(v > 1), warp.match_any(v), warp.any(v == 7), warp.active_mask() != 0
    places = warp.lane(), pj.grid_dim.y, mirror[len(mirror) - 1 - t]
    out[i] = (*moved, warp.shuffle_xor(v, 17), *polls, count, pj.sync_threads_count(v < 1), *places)


@pj.kernel(specialize="c")
def functions(c, x, out):
    i = pj.grid(1)
    v = x[i]
    assert v < 9, "too high"
    out[i] = math.exp(v), math.log(v), math.sin(v), math.erf(v), v**c, math.atan2(v, c)


def test_two_warps_share_a_wavefront_and_math_and_failures_are_right(emulate):
    values = np.random.default_rng(0).integers(0, 6, 256)
    values[70] = 7
    expected = np.zeros((256, 13), np.int64)
    survey[(1, 2), (16, 8), None, 1024](values, expected)
    given, out = pj.to_device(values), pj.to_device(0 * expected)
    survey[(1, 2), (16, 8), None, 1024](given, out)
    emulate(survey)
    np.testing.assert_array_equal(out.to_host(), expected)

    for dtype in np.float32, np.float64:
        x = np.append(np.linspace(0.1, 8, 63), 9).astype(dtype)
        given, out = pj.to_device(x), pj.to_device(np.zeros((64, 6), dtype))
        functions[1, 64](dtype(1.5), given, out)
        emulate(functions)
        with pytest.raises(pj.LaunchError, match=r"hipErrorAssert: .*`v < 9` failed: too high"):
            pj.synchronize()
        v = x[:-1].astype(float)
        exact = [np.exp(v), np.log(v), np.sin(v), [*map(math.erf, v)], v**1.5, np.arctan2(v, 1.5)]
        result = out.to_host()  # the GPU goes on working, and so did the other lanes
        np.testing.assert_allclose(result[:-1].T, exact, rtol=4 * np.finfo(dtype).eps)
        assert not result[-1].any()

"""`pj.load` of kernels that have only LTO IR."""

import re

import numpy as np
import pytest
from toolchains import run

import proteus_py as pj
from proteus_py.inspection.disassembly import find_nvdisasm

X, Y = np.zeros(64, np.float32), np.zeros(64, np.float32)
PLAIN = """
struct Pair { short a; float b; };
extern "C" __global__ void pick(float a, bool costly, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = costly ? __sinf(x[i]) : a * x[i];
}
__global__ void typed(Pair p, unsigned n, const double *x, float *y) { *y = p.a * p.b + n + *x; }
"""


@pytest.fixture(scope="module")
def plain(lto_ir_of):
    return lto_ir_of(PLAIN)


def test_the_assembler_folds_numbers_branches_and_the_block(plain):
    if not find_nvdisasm():
        pytest.skip("needs nvdisasm")
    pick = pj.load(source=plain, specialize={"pick": [1, 2]}).pick
    folded = pick.compile(2.5, False, X, Y, block=96, target="sm_90").text("sass")
    assert re.search(r"FMUL .*, 2\.5", folded) and "0x60" in folded and "MUFU.SIN" not in folded
    pj.configure(jit="off")
    generic = pick.compile(2.5, False, X, Y, block=96, target="sm_90").text("sass")
    assert "2.5" not in generic and "MUFU.SIN" in generic


def test_arguments_are_checked_as_far_as_their_types_are_known(plain):
    lib, pair = pj.load(source=plain), (np.int16(1), np.float32(2))
    assert "unsigned int argument_2, const double *argument_3" in lib.typed.__doc__
    for kernel, arguments, words in [
        (lib.typed, (pair, 1, X, Y), r"declared as const double \*"),
        (lib.typed, (pair, -1, None, Y), "annotated as uint32"),
        (lib.typed, ((1, 2.0), 1, None, Y), "8 bytes, but .*a tuple of NumPy numbers"),
        (lib.typed, ((*pair, pair[1]), 1, None, Y), "8 bytes"),
        (lib.pick, (1.0, 0.5, X, Y), "`argument_2` is declared as an integer of 8 bits"),
        (lib.pick, (1.0, X, X, Y), "pass an integer"),
        (lib.pick, (1.0, True, X, np.broadcast_to(Y, 64)), "`argument_4` is read-only"),
    ]:
        with pytest.raises(pj.LaunchError, match=words):
            kernel.compile(*arguments, target="sm_90")
    code = lib.pick.compile(1.0, True, np.broadcast_to(X, 64), Y, target="sm_90")
    assert code.ptx.count(".entry") == 1


@pytest.mark.parametrize(("name", "flag"), [("a.ltoir", "--ltoir"), ("a.o", "-dc")])
def test_a_file_from_nvcc_loads_and_is_cached(nvcc, tmp_path, name, flag):
    (tmp_path / "a.cu").write_text(PLAIN)
    run(nvcc, "-arch=sm_80", "-dlto", flag, "-lineinfo", "a.cu", "-o", name, cwd=tmp_path)
    for _ in range(2):
        pick = pj.load(tmp_path / name, specialize={"pick": 1}).pick
        assert pick.compile(0.75, True, X, Y, target="sm_90").constants == {"argument_1": 0.75}
        pj.configure(forbid_compile=True)
    assert pj.stats().compiles == 1


def test_it_is_optimized_with_the_lto_ir_that_it_calls(lto_ir_of):
    declared = 'extern "C" __device__ float f(float a, float b)'
    kernel = lto_ir_of(declared + "; __global__ void k(float *x) { *x = f(x[1], x[2]); }")
    callee = lto_ir_of(declared + " { return a * b + a; }")
    for flags, operation in [([], "fma.rn.f32"), (["--fmad=false"], "mul.rn.f32")]:
        ptx = pj.load(source=kernel, link=[callee], flags=flags).k.compile(X, target="sm_90").ptx
        assert operation in ptx and "call" not in ptx


def test_what_cannot_run_is_reported(plain, lto_ir_of):
    for data, words in [
        (b"text", "is not LTO IR"),
        (plain[:4] + bytes([1, 64, 2, 93]) + plain[8:], "LTO IR of CUDA 12"),
        (plain[:8] + bytes(200), "damaged"),
        (plain[:100], "damaged|the compiler ended"),
        (lto_ir_of("__device__ int f() { return 1; }"), "has no kernel.*link="),
    ]:
        with pytest.raises(pj.CompileError, match=words):
            pj.load(source=data)
    with pytest.raises(pj.ConfigError, match="too late for -DN=4"):
        pj.load(source=plain, flags=["-DN=4"])
    with pytest.raises(pj.CompileError, match="built for sm_80; build its LTO IR for sm_75"):
        pj.load(source=plain).pick.compile(1.0, True, X, Y, target="sm_75")

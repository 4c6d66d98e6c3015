"""Linked device code that no compiler of ours would have written."""

import re

import numpy as np
import pytest
from toolchains import run

import proteus_py as pj
from kernels.benchmarks.linking import func, power
from proteus_py.compiler.linking.cubins import read_cubin

ARGUMENTS = 2.0, 3.0, np.zeros(1)
DEVICE = 'extern "C" __device__'


def in_ptx(body, before=""):
    return pj.Source(f""".version 8.0\n.target sm_80\n.address_size 64\n{before}
.visible .func (.param .b64 r) func(.param .b64 a, .param .b64 b) {{
    .reg .pred p; .reg .b32 %r1; .reg .b64 %rd1;
    ld.param.b64 %rd1, [a]; cvt.rn.f32.f64 %r1, %rd1; setp.gt.f32 p, %r1, 0.0;
{body}
    cvt.f64.f32 %rd1, %r1; st.param.b64 [r], %rd1; ret;
}}""")


def ptx_with(*inputs):
    return power.linked_with(*inputs).compile(*ARGUMENTS, target="sm_90").ptx


@pytest.mark.parametrize("name", ["ex2", "tanh"])
def test_an_approximation_of_a_folded_value_is_left_to_the_gpu(name):
    callee = in_ptx(f"@p {name}.approx.f32 %r1, %r1;")
    kernel = pj.kernel(power.__wrapped__, specialize="a", link=callee)
    taken, skipped = (kernel.compile(a, *ARGUMENTS[1:], target="sm_90") for a in (2.5, -2.5))
    assert f"MUFU.{name.upper()}" in taken.text("sass") and name not in skipped.ptx


def test_a_narrow_store_of_a_floats_bits_goes_through_an_integer():
    ptx = ptx_with(in_ptx("\tst.global.b16 [%rd1], %r1;"))
    assert re.search(r"cvt\.u16\.u32 (\w+), %r\d+; st\.global\.b16\s+\[%rd\d+\], \1;", ptx)


def test_a_function_may_have_the_name_of_an_instruction():
    ptx = ptx_with(in_ptx("call trap; @p trap;", ".func trap() { bar.sync 5; }"))
    assert re.findall(r"\btrap;|sync\s+5;", ptx.replace("\t", "")) == ["sync 5;", "trap;"]


def test_a_variable_with_a_first_value_is_refused_only_if_it_is_written():
    variable, address = ".global .f32 n = 1.0;", ".reg .b64 at; mov.u64 at, n;"
    one = str(np.float64(1).view(np.int64))
    assert one in ptx_with(in_ptx(f"{address} ld.global.f32 %r1, [at];", variable))
    for write in ("st.global.f32 [n], %r1;", f"{address} atom.global.add.f32 %r1, [at], %r1;"):
        with pytest.raises(pj.CompileError, match="needs the variable `n`"):
            ptx_with(in_ptx(write, variable))


@pytest.fixture(scope="module")
def cubin(nvcc, tmp_path_factory):
    source = tmp_path_factory.mktemp("cubin") / "many.cu"
    source.write_text(f"""
        __constant__ double scale, weights[] = {{1, 2}};
        __device__ double total;
        static __device__ __noinline__ double inner(double a) {{ return total += a; }}
        {DEVICE} double scaled(double a) {{ return a * scale; }}
        {DEVICE} double summed(double a) {{ return inner(a); }}
        {DEVICE} double func(double a, double b) {{ return weights[(int)a] * b; }}""")
    run(nvcc, "-arch=sm_90", "-rdc=true", "-cubin", source, cwd=source.parent)
    return source.with_suffix(".cubin")


@pytest.mark.parametrize(("symbol", "variable"), [("scaled", "scale"), ("summed", "total")])
def test_only_the_functions_of_a_cubin_that_reach_an_unset_variable_are_refused(
    cubin, symbol, variable
):
    @pj.extern(symbol=symbol, link=cubin)
    def f(a: float) -> float: ...

    with pytest.raises(pj.CompileError, match=f"many.cubin needs the variable `{variable}`"):
        pj.kernel(lambda: (f(1.0), None)[1]).compile(target="sm_90")
    assert ".extern .func" in ptx_with(cubin)


def test_two_cubins_that_define_one_name_are_refused(cubin):
    first = pj.function(lambda a: func(a, a), link=cubin)
    second = first.linked_with(cubin.read_bytes() + bytes(8))

    @pj.kernel
    def both(out):
        out[0] = first(1.0) + second(1.0)

    with pytest.raises(pj.CompileError, match=r"many.cubin and link\[0\].* both define"):
        both.compile(np.zeros(1), target="sm_90")


def test_dynamic_shared_memory_is_refused_where_the_kernels_arrays_lie():
    @pj.kernel(specialize="size")
    def tiled(size, out):
        tile = pj.shared_array(size, pj.f64)
        tile[pj.thread_idx.x] = 1.0
        out[0] = func(1.0, 2.0) + tile[0]

    body, array = "st.shared.f32 [own], %r1;", ".extern .shared .align 4 .b8 own[];"
    kernel = tiled.linked_with(in_ptx(body, array))
    assert kernel.compile(6144, np.zeros(1), target="sm_90").shared_bytes >= 48 << 10
    with pytest.raises(pj.CompileError, match="over 48 KiB of shared arrays"):
        kernel.compile(6145, np.zeros(1), target="sm_90")


def test_what_a_callee_writes_is_read_afresh():
    @pj.extern(link=pj.Source("__device__ void bump(double *x) { __syncthreads(); *x += 1; }"))
    def bump(x: pj.Array[pj.f64]) -> None: ...

    @pj.kernel
    def around(x, out):
        out[0] = x[0]
        bump(x)
        out[1] = x[0]

    ptx = around.compile(np.zeros(1), np.zeros(2), target="sm_90").ptx.partition(".entry")[2]
    assert re.findall(r"ld\.global(?:\.nc)?|\bbar", ptx) == ["ld.global", "bar", "ld.global"]


PASSED_ON = """
__device__ double count = 1, *held = &count;
__device__ const double table[] = {1, 5, 2};
__device__ __noinline__ double add(double *to, const double *from) { return *to += *from; }
__device__ __noinline__ double *same(double *p) { return p; }
struct Box { double *p[2]; };
__device__ __noinline__ double boxed(Box *box, int i) { return ++*box->p[i]; }
extern "C" __device__ double func(double a, double b) { BODY }
"""


@pytest.mark.parametrize(
    "body",
    [
        "return add(&count, &a);",
        "return ++*same(&count);",
        "return ++*held;",
        "Box box{{&count, &a}}; return boxed(&box, b);",
    ],
)
@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_a_write_is_found_wherever_the_address_goes(nvcc, tmp_path, body, kind):
    (tmp_path / "state.cu").write_text(PASSED_ON.replace("BODY", body))
    run(nvcc, "-arch=sm_90", "-rdc=true", f"-{kind}", "state.cu", cwd=tmp_path)
    with pytest.raises(pj.CompileError, match=r"needs the variable `(count|held)`"):
        ptx_with(tmp_path / f"state.{kind}")


def test_a_table_may_be_passed_to_a_function_that_writes_elsewhere(nvcc, tmp_path):
    body = "double sum[2] = {a, b}; return add(sum + (a > b), table + (int)b);"
    (tmp_path / "table.cu").write_text(PASSED_ON.replace("BODY", body))
    run(nvcc, "-arch=sm_90", "-rdc=true", "-ptx", "table.cu", cwd=tmp_path)
    assert re.search(r"\.global .*table", ptx_with(tmp_path / "table.ptx"))


@pytest.mark.parametrize("target", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize("use", ["n[i]", "n[i]++", "atomicAdd(n + i, 1)", "(atomicAdd(n, 1), 0)"])
def test_a_table_in_a_cubin_is_state_if_the_cubin_stores(nvcc, tmp_path, target, use):
    text = f"__device__ float n[] = {{1, 2}}; {DEVICE} float f(int i) {{ return {use}; }}"
    (tmp_path / "n.cu").write_text(text)
    run(nvcc, f"-arch={target}", "-rdc=true", "-cubin", "n.cu", cwd=tmp_path)
    assert ("f" in read_cubin((tmp_path / "n.cubin").read_bytes()).state) == (use != "n[i]")

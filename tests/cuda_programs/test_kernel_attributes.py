"""By every route, a specialization has the attributes that nvcc gives the kernel."""

import re
import sys

import numpy as np
import pytest
from cuda_builds import SOURCES, embedded_kernels
from native_jobs import Worker
from toolchains import PROTEUS_CC, run, run_program

import proteus_py as pj
from proteus_py.core.directives import read_directives, sizes_in, true_sizes, unknown_directive
from proteus_py.core.job import Fact, Job, Shape
from proteus_py.inspection.contents import read_file
from proteus_py.inspection.disassembly import find_nvdisasm
from proteus_py.ptx import parse_module

SOURCE = SOURCES / "attributes.cu"
NAMES = ["shaped", "shaped_alone", "paired", "any_cluster", "frugal", "bounded", "spilling"]


def directives_in_ptx(text):
    return {kernel.name: kernel.directives for kernel in parse_module(text).kernels}


def directives(text):
    return {name: sizes_in(operands) for name, operands in read_directives(text).items()}


@pytest.fixture(scope="module")
def declared(builder):
    builder.run(*builder.nvcc, "-ptx", SOURCE, "-o", "attributes.ptx")
    found = directives_in_ptx((builder.folder / "attributes.ptx").read_text())
    assert sorted(found) == sorted(NAMES) and all(found.values())
    return {name: directives(text) for name, text in found.items()}


@pytest.fixture(scope="module")
def worker():
    with Worker("sm_90") as worker:
        yield worker


def ptx_of(worker, code, tuning=""):
    job = Job(code, (Fact(b"\1\0\0\0"),), Shape((1, 1, 1), (4, 1, 1)), "sm_90", tuning=tuning)
    return worker.compile(job).ptx


def check(ptx, name, declared):
    (own,) = map(directives, directives_in_ptx(ptx).values())
    from_launch = {"maxntid": (1, 1, 1)} if name in ("paired", "any_cluster") else {}
    assert own == declared[name] | from_launch
    assert ("enable_smem_spilling" in ptx) == (name == "spilling")
    if name.startswith("shaped"):  # the launch's sizes are not the kernel's
        assert "%nctaid.x" in ptx and "%tid.x" in ptx and not re.search(r"\b101;", ptx)
    else:
        assert "%nctaid" not in ptx
    assert "%ntid" not in ptx


@pytest.fixture(scope="module")
def under_nvcc(builder):
    built = builder.program("attributes-nvcc")
    assert not built.messages
    return {kernel.code.name: kernel.code for kernel in embedded_kernels(built.path)}


@pytest.mark.parametrize("name", NAMES)
def test_under_nvcc(under_nvcc, worker, declared, name):
    check(ptx_of(worker, under_nvcc[name]), name, declared)


@pytest.mark.parametrize("name", ["frugal", "bounded"])
@pytest.mark.parametrize("tuning", ["registers=128", "blocks=1"])
def test_a_candidate_yields_to_what_is_declared(under_nvcc, worker, declared, name, tuning):
    check(ptx_of(worker, under_nvcc[name], tuning), name, declared)


def test_a_candidate_adds_what_is_not_declared(under_nvcc, worker):
    assert ".reqntid 32, 3, 1" in (ptx := ptx_of(worker, under_nvcc["shaped"], "registers=64"))
    assert ".maxnreg 64" in ptx


def test_a_kernel_that_the_link_completes(builder, worker, declared):
    (builder.folder / "apart.cu").write_text("__device__ int apart(int n) { return n; }")
    text = SOURCE.read_text().replace("out, step)", "out, apart(step))")
    text = text.replace("asm volatile(", "//").replace("static", "__device__ int apart(int);")
    built = builder.from_text("waiting", text, builder.nvcc, "-rdc=true", "apart.cu")
    codes = {kernel.code.name: kernel.code for kernel in embedded_kernels(built.path)}
    for name in ("shaped", "frugal"):
        check(ptx_of(worker, codes[name]), name, declared)


def test_where_nvcc_writes_no_ptx(builder, worker, declared):
    words = [builder.nvcc[0], "-gencode", "arch=compute_90,code=lto_90", "-dc", SOURCE]
    builder.run(*PROTEUS_CC, *words, "-o", "only_lto.o")
    codes = {code.name: code for code in read_file(str(builder.folder / "only_lto.o")).items}
    for name in NAMES:
        check(ptx_of(worker, codes[name]), name, declared)


@pytest.mark.parametrize("route", ["clang", "nvrtc", "lto"])
def test_loaded_kernels(builder, declared, route):
    if route == "lto":
        builder.run(*builder.nvcc, "-rdc=true", "-dlto", "-ltoir", SOURCE, "-o", "all.ltoir")
        kernels = pj.load(builder.folder / "all.ltoir")
    else:
        text = SOURCE.read_text().replace("#include <cstdio>", "").partition("#ifndef")[0]
        kernels = pj.load(source=text, compiler=route, flags=["--offload-arch=sm_90"])
    for name in NAMES:
        built = kernels[name].compile(1, np.zeros(4, "i"), grid=4, block=1, target="sm_90")
        check(built.ptx, name, declared)


MAPPED = """
struct alignas(64) Map { unsigned long long words[16]; };
__global__ __attribute__((annotate("jit", 1))) void mapped(int n, const __grid_constant__ Map map) {
    asm volatile("cp.async.bulk.prefetch.tensor.1d.L2.global [%0, {%1}];" :: "l"(&map), "r"(n));
}
"""


def test_a_grid_constant_stays_among_the_parameters(builder, worker):
    built = builder.from_text("mapped", MAPPED + "int main() {}", builder.nvcc)
    ptx = ptx_of(worker, embedded_kernels(built.path)[0].code)
    assert "cvta.param" in ptx and ".local" not in ptx


@pytest.mark.parametrize("compiler", ["clang", "nvrtc"])
def test_python_cannot_pass_a_tensor_map_by_value(builder, compiler):
    kernel = pj.load(source=MAPPED, compiler=compiler, flags=["--offload-arch=sm_90"])["mapped"]
    with pytest.raises(pj.CompileError, match="tensor map by value"):
        kernel.compile(1, (tuple(range(16)),), grid=1, block=1, target="sm_90")


def test_an_unknown_directive_leaves_the_launch_unfolded():
    text = '.maxntid 8\n.pragma "a.b";\n.somethingnew 2, 2'
    assert unknown_directive(text) == ".somethingnew"
    assert true_sizes(text, (8, 1, 1), (2, 1, 1)) == (None, (None,) * 3)


SMALL = """
__global__ __attribute__((annotate("jit", 1))) void small(int n, int *out) { *out = out[n]; }
int main() {}
"""


def test_the_cache_that_loads_go_through_is_the_one_that_ptxas_was_told(builder, worker):
    built = builder.from_text("uncached", SMALL, builder.nvcc, "-Xptxas", "-dlcm=cg")
    (kernel,) = embedded_kernels(built.path)
    job = Job(kernel.code, (Fact(b"\1\0\0\0"),), Shape((1, 1, 1)), "sm_90")
    (builder.folder / "uncached.cubin").write_bytes(worker.compile(job).binary)
    assert "LDG.E.STRONG.GPU" in run(find_nvdisasm(), builder.folder / "uncached.cubin").stdout


@pytest.mark.gpu
def test_they_run_as_under_plain_nvcc(for_this_gpu):
    program, plain = for_this_gpu("attributes-nvcc")
    expected = run(plain).stdout
    assert expected.startswith("error 0: 768 3203 ") and expected.count("error 0:") == 6
    outcome = run_program(program, PROTEUS_PYTHON=sys.executable)
    assert outcome.stdout == expected and "proteus:" not in outcome.stderr
    assert (outcome.stats["compiles"], outcome.stats["fallbacks"]) == (6, 0)


@pytest.mark.gpu
def test_loaded_kernels_run_with_them():
    kernels = pj.load(SOURCE, compiler="nvrtc")
    for name, threads, block, cluster in [("shaped", 768, 3203, 2031), ("paired", 4, 101, 2000)]:
        out = pj.to_device(np.zeros(4, "i"))
        kernels[name][4, 1](1, out)
        assert out.to_host()[[0, 1, 3]].tolist() == [threads, block, cluster]

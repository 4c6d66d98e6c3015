"""A kernel calls `func(a, b) = pow(a, b)`, which each kind of input defines."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from toolchains import run

import proteus_py as pj
from kernels.benchmarks.linking import (
    BUILDS,
    CALLEE,
    CALLER,
    PORTABLE_IR,
    func,
    power,
    registers_in_one_file,
)

FILES = ["func.ll", "func.cu", *BUILDS]
CALLED = ("func.fatbin", "func.cubin")


@pytest.fixture(scope="module")
def one_file(tmp_path_factory, inputs, nvcc):
    return registers_in_one_file(tmp_path_factory.mktemp("whole"), inputs[0], nvcc)


@pytest.fixture(params=["python", "nvrtc"])
def caller(request):
    return power if request.param == "python" else pj.load(source=CALLER, compiler="nvrtc").power


@pytest.mark.gpu
@pytest.mark.parametrize("name", FILES)
def test_every_route_gives_eight_on_a_gpu(caller, inputs, name):
    out = pj.to_device(np.zeros(1))
    kernel = caller.linked_with(inputs[1][name])
    kernel[1, 1](2.0, 3.0, out)
    assert str(out.to_host()[0]) == "8.0"
    assert kernel.specializations[0].launches == 1


@pytest.mark.parametrize("name", FILES)
def test_all_but_machine_code_costs_no_more_registers_than_one_file(caller, inputs, one_file, name):
    target, paths = inputs
    built = caller.linked_with(paths[name]).compile(2.0, 3.0, np.zeros(1), target=target)
    assert built.binary.startswith(b"\x7fELF")
    assert bool(re.search(r"\.extern \.func[^;]* func\b", built.ptx)) == (name in CALLED)
    assert "func$" not in built.ptx
    assert (built.registers <= one_file + 2) == (name not in CALLED)


@pytest.mark.parametrize("form", ["text", "bitcode"])
def test_ir_that_names_no_target_serves_all(target, form):
    ir = llvm.parse_assembly(PORTABLE_IR, llvm.create_context())
    out = np.zeros(1)
    kernel = power.linked_with(PORTABLE_IR.encode() if form == "text" else ir.as_bitcode())
    target.launch(kernel, 1, 1, 2, 3, out)
    assert str(out[0]) == "8.0"


def test_each_target_takes_the_inputs_that_are_for_it(clang):
    in_c = pj.Source("#include <math.h>\ndouble func(double a, double b) { return pow(a, b); }")
    kernel, out = power.linked_with(pj.Source(CALLEE), in_c), np.zeros(1)
    kernel[1, 1](2, 3, out)
    assert out[0] == 8.0
    assert "__internal_accurate_pow" in kernel.compile(2, 3, out, target="sm_90").ptx


def test_a_function_called_from_python_links_too():
    twice = pj.function(lambda a: 2 * func(a, 3), link=PORTABLE_IR.encode())
    assert twice(2) == 16.0


@pj.extern
def add(a: float, b: float) -> float: ...


@pj.kernel
def chained(a, b, out):
    out[0] = add(a, b)


# It has the name of an instruction, a table, and a call of the driver's.
MIDDLE = """
extern "C" __device__ double func(double, double);
__device__ const double offsets[] = {0.5, 1.5, 2.5};
__device__ double add(double a, double b) {
    if (a < 0) printf("negative\\n");
    return func(a, b) + offsets[(int)a];
}
"""


@pytest.mark.parametrize("name", ["func.ll", "func.ltoir", "func.cubin"])
def test_an_input_calls_one_of_another_kind(inputs, name):
    target, paths = inputs
    kernel = chained.linked_with(pj.Source(MIDDLE), paths[name])
    assert kernel.compile(2.0, 3.0, np.zeros(1), target=target).binary.startswith(b"\x7fELF")
    if pj.gpu_available():
        kernel[1, 1](2.0, 3.0, out := pj.to_device(np.zeros(1)))
        assert out.to_host()[0] == 10.5


def test_a_cubin_calls_back_into_source(inputs, nvcc, tmp_path):
    (tmp_path / "middle.cu").write_text("#include <cstdio>" + MIDDLE)
    run(nvcc, f"-arch={inputs[0]}", "-dc", "middle.cu", cwd=tmp_path)
    kernel = chained.linked_with(tmp_path / "middle.o", pj.Source(CALLEE))
    built = kernel.compile(2.0, 3.0, np.zeros(1), target=inputs[0])
    assert "__internal_accurate_pow" in built.text("sass")
    assert re.search(r"\.extern \.func[^;]* _Z3adddd", built.ptx)


@pytest.mark.parametrize("kind", ["-ptx", "-ltoir"])
def test_folded_values_reach_linked_code(nvcc, tmp_path, kind):
    (tmp_path / "add.cu").write_text("""extern "C" __device__ double add(double a, double b) {
        for (int i = 1; i < a; i++) b += b;
        return b;
    }""")
    more = ["-dlto"] * (kind == "-ltoir")
    run(nvcc, "-arch=sm_80", "-rdc=true", *more, kind, "add.cu", cwd=tmp_path)
    kernel = pj.kernel(chained.__wrapped__, specialize="a", link=tmp_path / f"add.{kind[1:]}")
    ptx = kernel.compile(4.0, 3.0, np.zeros(1), target="sm_90").ptx
    assert ptx.count("add.rn.f64") == 3 and not re.search("bra|call", ptx)


def test_linked_ptx_leaves_the_assembler_no_choice_of_roundings():
    source = pj.Source("__device__ double add(double a, double b) { return a * b; }")
    ptx = chained.linked_with(source).compile(2.0, 3.0, np.zeros(1), target="sm_90").ptx
    assert re.findall(r"\bmul\S*f64", ptx) == ["mul.rn.f64"]


@pytest.mark.parametrize("compiler", ["nvrtc", "clang"])
def test_a_loaded_kernel_may_have_the_placeholder_of_a_program(request, compiler):
    if compiler == "clang":
        request.getfixturevalue("clangxx")
    source = "#include <proteus/link.h>\n" + CALLER.replace(";", " PROTEUS_EXTERN", 1)
    kernel = pj.load(source=source, compiler=compiler, link=[PORTABLE_IR.encode()]).power
    ptx = kernel.compile(2.0, 3.0, np.zeros(1), target="sm_90").ptx
    assert "__internal_accurate_pow" in ptx
    assert "trap;" not in ptx
    other = kernel.linked_with(pj.Source(CALLEE.replace("pow(a, b)", "a * 0.75")))
    assert "0d3FE8000000000000" in other.compile(2.0, 3.0, np.zeros(1), target="sm_90").ptx

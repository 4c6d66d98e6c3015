"""Which loops are unrolled for a GPU."""

import numpy as np
import pytest

import proteus_py as pj
from kernels.baselines import cuda_c
from kernels.suite import rivals
from kernels.suite.catalog import CASES


@pytest.mark.parametrize("name", ["tracking", "integrals", "matrices"])
def test_nested_loops_over_tables_leave_no_table_behind(name):
    case = CASES[name](small=True)
    ptx = case.launches[0].compile(case.arguments, "sm_90").ptx
    assert "table" not in ptx
    assert name == "tracking" or ".local" not in ptx  # a sine has a local array of its own


@pj.kernel(specialize=["steps", "weights"])
def iterate(steps, weights, x):
    value = x[pj.grid(1)]
    for _ in range(steps):
        for weight in weights:
            value = value * value + weight
    x[pj.grid(1)] = value


@pytest.mark.parametrize(("count", "is_unrolled"), [(600, True), (12000, False)])
def test_a_table_is_unrolled_once_unless_it_is_huge(count, is_unrolled):
    weights = np.linspace(0.1, 0.2, count, dtype=np.float32)
    ptx = iterate.compile(3, weights, np.zeros(256, np.float32), target="sm_90").ptx
    assert ("table" not in ptx) == is_unrolled
    assert ptx.count("mul.rn.f32") == count if is_unrolled else ptx.count("mul.rn.f32") < 100


@pytest.mark.parametrize("name", ["tracking", "integrals", "matrices"])
def test_annotated_cuda_has_its_tables_unrolled_as_python_does(name, clangxx, nvcc):
    case = CASES[name](small=True)
    text, kernel = case.source.read_text(), (launch := case.launches[0]).kernel.__name__
    flags = ["--offload-arch=sm_90"]
    loaded = pj.load(source=rivals.annotated_source(case), compiler="clang", flags=flags)
    python = launch.compile(case.arguments, "sm_90")
    arguments = cuda_c.bind(text, kernel, case.arguments).values()
    cuda = loaded[kernel].compile(*arguments, grid=launch.grid, block=launch.block, target="sm_90")
    assert cuda.constants.keys() >= set(case.tables)
    assert cuda.stack_bytes <= python.stack_bytes <= 40  # libdevice's sine takes that much
    assert cuda.ptx.count("ld.global") == python.ptx.count("ld.global")

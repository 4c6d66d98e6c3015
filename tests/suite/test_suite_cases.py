import ctypes
import pickle
from pathlib import Path

import numpy as np
import pytest
import toolchains

from kernels.baselines import cuda_c
from kernels.suite import integrals, rivals, walk
from kernels.suite.catalog import CASES, GROUPS

each_case = pytest.mark.parametrize("name", CASES)


@each_case
def test_the_python_kernels_agree_with_numpy(name, target):
    case = CASES[name](small=True)
    expected = case.reference()
    with pytest.raises(SystemExit, match="is wrong"):
        case.verify("nobody", case.arguments, expected)
    for launch in case.launches:
        target.launch(launch.kernel, launch.grid, launch.block, *launch.select(case.arguments))
    case.verify("us", case.arguments, expected)


def run_on_host(case, source, compiler, folder):
    calls, header = rivals.calls(case, source), Path(__file__).with_name("serial_cuda.h")
    for call in calls:
        source += (
            f'extern "C" void run_{call.name}(int *s, void **a) {{ launch({call.name}, s, a); }}'
        )
    (folder / "c.cpp").write_text(source)
    options = ["-std=c++20", "-shared", "-fPIC", "-include", header, "-o", folder / "c.so"]
    toolchains.run(compiler, *options, folder / "c.cpp")
    for call in calls:
        words = [
            np.array(case.arrays[a].ctypes.data if isinstance(a, str) else a)
            for a in call.arguments
        ]
        shape = np.int32([(*sizes, 1, 1)[:3] for sizes in (call.grid, call.block)])
        addresses = np.array([word.ctypes.data for word in words])
        ctypes.CDLL(str(folder / "c.so"))[f"run_{call.name}"](shape.ctypes, addresses.ctypes)


@each_case
@pytest.mark.parametrize("is_pasted", [False, True])
def test_the_cuda_c_agrees_with_numpy(name, is_pasted, clangxx, tmp_path):
    case = CASES[name](small=True)
    expected = case.reference()
    source = rivals.pasted_source(case) if is_pasted else case.source.read_text()
    run_on_host(case, source, clangxx, tmp_path)
    case.verify("C", case.arguments, expected)


@pytest.mark.parametrize("name", GROUPS["table-driven"])
def test_the_template_takes_no_size_or_table_and_agrees_with_numpy(name, clangxx, tmp_path):
    case = CASES[name](small=True)
    expected, source = case.reference(), rivals.templated_source(case)
    left = {p.name for p in cuda_c.parameters(source, case.launches[0].kernel.__name__)}
    assert left.isdisjoint((*case.sizes, *case.tables))
    run_on_host(case, source, clangxx, tmp_path)
    case.verify("the template", case.arguments, expected)


@each_case
def test_pasting_leaves_only_the_arrays_that_are_not_tables(name):
    case = CASES[name](small=True)
    left = [a for call in rivals.calls(case, rivals.pasted_source(case)) for a in call.arguments]
    assert set(left) == case.arrays.keys() - case.tables


def test_the_walk_approaches_the_exact_solution():
    case = walk.case(small=True)
    pickle.loads(pickle.dumps(rivals.specialized(case))).bind(case.arrays)()
    a, b, (x, y) = (case.arguments[name] for name in ("a", "b", "starts"))
    error = case.arguments["u"] / np.exp((x / a) ** 2 + (y / b) ** 2 - 1) - 1
    assert abs(error.mean()) < 0.06 and error.std() < 0.06


def test_the_generic_integrals_do_classes_up_to_d_shells():
    for momenta in (0, 0, 0, 0), (2, 1, 2, 2):
        case = integrals.case(small=True, momenta=momenta)
        rivals.unspecialized(case).bind(case.arrays)()
        case.verify("us", case.arguments, case.reference())

"""Whatever nvcc's PTX holds, its specializations compute the same."""

import re
from pathlib import Path

import numpy as np
import pytest
from ptx_builds import OnGpu, build, parameters
from ptx_machine import Machine

from proteus_py.core.native import ENTRY
from proteus_py.devices import driver

TEXT = Path(__file__).with_name("constructs.cu").read_text()
NAMES = [*re.findall(r"^KERNEL\((\w+)\)", TEXT, re.MULTILINE), "gpu_clusters"]
THREADS, BLOCKS, SHARED_BYTES = 64, 2, 512
INPUT = np.random.default_rng(0).integers(1 << 32, size=128, dtype=np.uint32)
CASES = [
    ("", (np.int32(5), np.int32(-77), np.uint64(0xF123456789ABCDEF))),
    ("unroll=less", (np.int32(8), np.int32(1 << 30), np.uint64(3))),
    ("effort=low", (np.int32(1), np.int32(1), np.uint64(1 << 32))),
]


@pytest.fixture(scope="module")
def built(nvcc, tmp_path_factory):
    return build(nvcc, tmp_path_factory.mktemp("constructs"), TEXT, "-lineinfo")


def new_output():
    return np.zeros((BLOCKS * THREADS, 8), np.uint64)


def simulated(text, name, numbers):
    output = new_output()
    passed = parameters(output.ctypes.data, INPUT.ctypes.data, numbers)
    machine = Machine(text, [output, INPUT])
    machine.launch(name, (BLOCKS, 1, 1), (THREADS, 1, 1), passed, SHARED_BYTES)
    assert output.any()
    return output


@pytest.mark.parametrize("name", NAMES)
def test_its_ptx_computes_the_same(built, worker, name):
    for candidate, numbers in CASES:
        made = worker.compile(built.job(name, numbers, THREADS, candidate))
        assert not re.search(rf"\[{ENTRY}_param_[234]\]", made.ptx)
        if not name.startswith(("gpu_", "unrun_")):
            expected = simulated(str(built.module.excerpt(name)), name, numbers)
            np.testing.assert_array_equal(simulated(made.ptx, ENTRY, numbers), expected)


@pytest.mark.gpu
def test_a_gpu_computes_the_same(nvcc, worker, tmp_path):
    built = build(nvcc, tmp_path, TEXT, target=driver.target_of(0))
    names = [name for name in NAMES if name in built.module.functions and "unrun_" not in name]
    wrong = []
    with OnGpu(built.cubin) as theirs:
        for name, (candidate, numbers) in ((name, case) for name in names for case in CASES):
            launch = new_output(), INPUT, numbers, THREADS, BLOCKS, SHARED_BYTES
            expected = theirs.run(name, *launch)
            assert expected.any(), name
            with OnGpu(worker.compile(built.job(name, numbers, THREADS, candidate)).binary) as ours:
                if (ours.run(ENTRY, *launch) != expected).any():
                    wrong.append((name, candidate))
    assert not wrong


def test_what_is_not_modelled_passes_through(built, worker):
    for name, instruction, count in [
        ("gpu_tensor_cores", "wmma.mma", 5),
        ("unrun_textures", "tex.2d", 5),
        ("unrun_textures", "sust.b.2d", 1),
        ("gpu_bulk_copies", "cp.async.bulk", 1),
        ("gpu_clusters", ".reqnctapercluster 2", 1),
    ]:
        made = worker.compile(built.job(name, CASES[0][1], THREADS))
        assert made.ptx.count(instruction) == count, name


def test_folded_loops_unroll_and_their_arrays_reach_registers(built, worker):
    made = worker.compile(built.job("local_arrays", CASES[0][1], THREADS))
    assert "bra" not in made.ptx
    assert made.stack_bytes == 8 * 4  # only the array that is indexed by data


def test_a_folded_divisor_needs_no_division(built, worker):
    made = worker.compile(built.job("tables", CASES[0][1], THREADS))
    assert not re.search(r"\b(div|rem)\.", made.ptx)


def test_folded_values_reach_a_function_that_nvcc_did_not_inline(built, worker):
    made = worker.compile(built.job("calls", CASES[0][1], THREADS))
    assert "turned" not in made.ptx

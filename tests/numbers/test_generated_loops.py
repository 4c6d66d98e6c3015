"""For generated sequences of loops, merged code agrees with the interpreter.

TEST_LOOP_SEEDS=500 makes it a long run.
"""

import os

import numpy as np
import pytest
from edge_values import assert_same_bits, define, interpreting
from generated_loops import case
from loop_policies import blocks_on_cpu
from targets import Mirror

import proteus_py as pj
from proteus_py import raja
from proteus_py.raja.merging import grouping

SEEDS = range(int(os.environ.get("TEST_LOOP_SEEDS", "6")))
ON_CPU = [raja.seq_exec, raja.parallel_exec, blocks_on_cpu(32)]


class OnGpu:
    """A host array, of which each view is made on the host and then placed beside its copy."""

    def __init__(self, array, mirror):
        self.array, self.mirror = array, mirror
        self.shape, self.dtype = array.shape, array.dtype

    @property
    def __cuda_array_interface__(self):
        return self.mirror.view(self.array).__cuda_array_interface__

    def __len__(self):
        return len(self.array)

    def __getitem__(self, index):
        return OnGpu(self.array[index], self.mirror)

    def reshape(self, *shape):
        return OnGpu(self.array.reshape(shape), self.mirror)


def check(seed, policy, monkeypatch):
    if seed // 3 % 3:  # loops count as large, so only the analysis can bring them together
        monkeypatch.setattr(grouping, "_SMALL", {"cpu": 0, "gpu": 0})
    monkeypatch.setattr(grouping, "_FEW_INSTRUCTIONS", 0)  # so that a CPU runs loops side by side
    made = case(seed)
    program, expected, actual = define(made.source), made.arrays(), made.arrays()
    with interpreting():
        wanted = program(raja, raja.seq_exec, *expected)
    mirror = Mirror(actual) if policy.device == "gpu" else None
    pj.reset_stats()
    with raja.merge_loops():
        found = program(raja, policy, *([OnGpu(a, mirror) for a in actual] if mirror else actual))
    if mirror:
        mirror.copy_back()
    assert found == wanted, made.source
    for name, ours, theirs in zip("abc", actual, expected, strict=False):
        assert_same_bits(np.asarray(ours), theirs, f"{name} in\n{made.source}")
    stats = pj.stats().merges
    assert stats and not any(each.separate_runs or each.how == "at once" for each in stats), stats


@pytest.mark.parametrize("seed", SEEDS)
def test_merged_loops_give_the_interpreter_s_bits(seed, monkeypatch):
    check(seed, ON_CPU[seed % 3], monkeypatch)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", SEEDS)
def test_merged_loops_give_the_interpreter_s_bits_on_a_gpu(seed, monkeypatch):
    check(seed, raja.cuda_exec(32), monkeypatch)

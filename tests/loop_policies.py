"""Runs one test of proteus_py.raja under each policy."""

import dataclasses

import numpy as np
import pytest

import proteus_py as pj
from proteus_py import raja

# A GPU's schedules and combining of reducers, run on the CPU.
blocks_on_cpu = dataclasses.replace(raja.cuda_exec, name="blocks_on_cpu", device="cpu")


def _parameters(*policies):
    return pytest.mark.parametrize(
        "policy",
        [
            pytest.param(p, id=p.name, marks=[pytest.mark.gpu] * (p.device == "gpu"))
            for p in policies
        ],
    )


each_policy = _parameters(raja.seq_exec, raja.parallel_exec, blocks_on_cpu, raja.cuda_exec)
each_kind_of_policy = _parameters(raja.parallel_exec, blocks_on_cpu, raja.cuda_exec)
each_device = _parameters(raja.parallel_exec, raja.cuda_exec)


def placed(policy, *arrays):
    """Copies of NumPy arrays, where the policy runs."""
    copies = [pj.to_device(a) if policy.device == "gpu" else np.array(a) for a in arrays]
    return copies if len(copies) > 1 else copies[0]


def fetched(array):
    return array.to_host() if isinstance(array, pj.DeviceArray) else array


def record_launches(monkeypatch):
    """A list that gets, for each loop, a function that compiles it for a target."""
    compilers, make = [], raja.loops.wrapper

    class Recorder:
        def __init__(self, *given):
            self.kernel = make(*given)

        def forall(self, count, block, stream):
            def launch(*arguments):
                shape = {"count": count, "block": block}
                compilers.append(lambda to: self.kernel.compile(*arguments, **shape, target=to))

            return launch

    monkeypatch.setattr(raja.loops, "wrapper", Recorder)
    for table in ("_bound", "_simple"):
        monkeypatch.setattr(raja.loops, table, {})
    return compilers

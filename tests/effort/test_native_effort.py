"""Effort and the budget for C, C++ and CUDA: in a program of its own, and loaded into Python."""

import pickle
import sys

import numpy as np
import pytest
from toolchains import ROOT, proteus_cc, run_program

import proteus_py as pj
from proteus_py.cache.disk import DiskCache

POWERS = ROOT / "tests" / "deployment" / "sources" / "powers.c"

# A worker whose builds at the highest effort pass the limit on memory. It counts its starts.
FRUGAL = """#!{python}
import sys
from dataclasses import replace
from proteus_py.worker import server
open("{log}", "a").write("x")
real = server.Server.compile
server.Server.compile = lambda self, asked: real(
    self, asked if "effort" in asked.job.tuning else replace(asked, compile_memory_bytes=1)
)
server.main(sys.argv[-1])
"""

REVERSE = """
#include <proteus/JitInterface.h>

__device__ double mirrored(int n, double v) {
    double *all = proteus::shared_array<double, 64>(n);
    for (int k = 0; k < 40; k++) v = v / (k + 2) + k;
    all[threadIdx.x] = v;
    __syncthreads();
    return all[blockDim.x - 1 - threadIdx.x];
}

__attribute__((annotate("jit", 1))) __global__ void reverse(int n, double *x) {
    x[threadIdx.x] = mirrored(n, x[threadIdx.x]);
}"""


@pytest.fixture(scope="module")
def powers(clang, tmp_path_factory):
    program = tmp_path_factory.mktemp("powers") / "powers"
    proteus_cc(clang, "-O2", POWERS, "-o", program)
    return program


def counts(outcome):
    assert outcome.stdout == f"{3**39}\n"
    return tuple(outcome.stats[name] for name in ("compiles", "disk_hits", "fallbacks"))


def test_a_program_keys_its_code_by_the_effort_in_its_environment(powers, cache_dir):
    runs = [run_program(powers, 39, PROTEUS_EFFORT=e) for e in ("", "low", "low", "high", "slow")]
    assert list(map(counts, runs)) == [(1, 0, 0), (1, 0, 0), *[(0, 1, 0)] * 3]
    assert "PROTEUS_EFFORT must be 'auto', 'high', 'medium' or 'low', not 'slow'" in runs[-1].stderr
    disk = DiskCache(cache_dir, 0)
    stored = [disk.load(path.stem) for path in cache_dir.glob("*/*.pjc")]
    assert sorted(code.has_loops for code in stored) == [False, True]


def test_a_pinned_effort_is_the_same_build_as_the_setting_gives(powers):
    first = run_program(powers, 39, PROTEUS_EFFORT="low")
    pinned = run_program(powers, 39, PROTEUS_CANDIDATE="effort=low")
    assert (counts(first), counts(pinned)) == ((1, 0, 0), (0, 1, 0))


def test_a_program_falls_to_a_lower_effort_once_and_then_starts_no_worker(powers, tmp_path):
    python, log = tmp_path / "python", tmp_path / "starts"
    python.write_text(FRUGAL.format(python=sys.executable, log=log))
    python.chmod(0o755)
    first, second = (run_program(powers, 39, PROTEUS_PYTHON=python) for _ in range(2))
    assert "passed compile_memory_bytes, so it is built with effort 'medium'" in first.stderr
    assert (counts(first), counts(second), second.stderr) == ((1, 0, 0), (0, 1, 0), "")
    assert log.read_text() == "xx"
    assert counts(run_program(powers, 39, PROTEUS_COMPILE_TIMEOUT=1000)) == (1, 0, 0)


def test_load_takes_an_effort_which_pickling_keeps(clang):
    power = pickle.loads(pickle.dumps(pj.load(POWERS, effort="low").power))
    assert (power(39, 3), power.specializations[0].effort) == (3**39, "low")
    with pytest.raises(pj.ConfigError, match="load: effort must be"):
        pj.load(POWERS, effort="slow")


def test_a_callee_keeps_its_shared_array_at_every_effort(clangxx):
    reverse = pj.load(source=REVERSE).reverse
    for effort in ("high", "medium", "low"):
        pj.configure(effort=effort)
        code = reverse.compile(32, np.zeros(32), block=32, target="sm_90")
        assert code.effort == effort and code.shared_bytes in (32 * 8, 64 * 8)

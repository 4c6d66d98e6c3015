"""Compiled code says how it has to be launched, and is launched so."""

from dataclasses import replace

import numpy as np
import pytest

import proteus_py as pj
from proteus_py.core.job import Geometry
from proteus_py.dispatch import specializations


@pj.kernel(specialize="a")
def fill(a, out):
    out[pj.grid(1)] = a * pj.grid_dim.x


def test_code_is_for_the_sizes_that_were_folded_into_it():
    code = fill.compile(2, np.ones(64), grid=(2, 3), block=32, target="sm_90")
    assert code._compiled.geometry == Geometry(grid=(2, 0, 0), block=(32, 1, 1))


@pytest.fixture
def compile_with(monkeypatch):
    real = specializations.compile_in_worker
    return lambda geometry: monkeypatch.setattr(
        specializations, "compile_in_worker", lambda *job: replace(real(*job), geometry=geometry)
    )


@pytest.mark.own_process
def test_the_driver_gets_the_geometry_of_the_code(fake_driver, compile_with):
    compile_with(Geometry((1, 0, 4), (64, 0, 0), 16))
    fill[(2, 3), (32, 2), None, 128](2, pj.device_array(64, np.float32))
    (launch,) = fake_driver.calls("launch")
    assert (launch.grid, launch.block, launch.shared) == ([1, 3, 4], [64, 2, 1], 144)


@pytest.mark.gpu
def test_a_gpu_runs_the_blocks_of_the_geometry(compile_with):
    @pj.kernel
    def number(out):
        out[pj.grid(1)] = pj.grid(1)

    compile_with(Geometry(grid=(4, 0, 0)))
    number[1, 32](out := pj.to_device(np.full(160, -1)))
    assert out.to_host().tolist() == [*range(128), *[-1] * 32]

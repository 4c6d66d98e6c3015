"""A loaded HIP kernel keeps its attributes, whatever the candidate."""

import re

import amd_gpus
import numpy as np
import pytest

import proteus_py as pj

SOURCE = """
#include <hip/hip_runtime.h>
#define KERNEL(...) __global__ __attribute__((annotate("jit"), __VA_ARGS__)) void
KERNEL(amdgpu_flat_work_group_size(32, 192), amdgpu_waves_per_eu(2, 3)) bounded(int *x) { *x = 1; }
KERNEL(amdgpu_num_vgpr(48), amdgpu_max_num_work_groups(7)) frugal(int *x) { *x = 1; }
KERNEL(used) plain(int *x) { *x = 1; }
"""


@pytest.mark.parametrize("candidate", ["folded", "registers=64"])
def test_they_reach_the_code_object(clang, opened, tmp_path, candidate):
    (tmp_path / "attributes.hip").write_text(SOURCE)
    kernels = pj.load(tmp_path / "attributes.hip", flags=[amd_gpus.hip_headers()])
    pj.configure(candidate=candidate)
    bounded, frugal, plain = (
        kernels[name].compile(np.zeros(1, "i"), grid=1, block=block, target="gfx942")
        for name, block in [("bounded", 64), ("frugal", 64), ("plain", 768)]
    )
    assert [opened(code)["max_flat_workgroup_size"] for code in (bounded, plain)] == [192, 768]
    assert set(re.findall(r'"amdgpu-waves-per-eu"="(.*?)"', bounded.ir)) == {"2,3"}
    assert '"amdgpu-num-vgpr"="48"' in frugal.ir and '"amdgpu-waves-per-eu"' not in frugal.ir
    assert opened(frugal)["max_num_workgroups_x"] == 7
    assert ('"amdgpu-waves-per-eu"="8"' in plain.ir) == (candidate != "folded")

import pytest

import proteus_py as pj
from kernels.benchmarks.linking import write_inputs


@pytest.fixture(scope="session")
def inputs(tmp_path_factory, nvcc):
    """`func(a, b) = pow(a, b)` in each form, by file name. Cubins are for this GPU, or sm_90."""
    folder = tmp_path_factory.mktemp("inputs")
    target = "sm_90"
    if pj.gpu_available():
        nothing = pj.kernel(lambda x: None)
        target = nothing.compile(pj.device_array(1)).target
    return target, {path.name: path for path in write_inputs(folder, target, nvcc)}

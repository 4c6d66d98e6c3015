import os

import amd_gpus
import pytest


@pytest.fixture(autouse=True)
def rocm():
    return amd_gpus.require_rocm()


@pytest.fixture
def hip(tmp_path):
    """The recording HIP, for tests marked `own_process`."""
    amd_gpus.hip_headers()
    if "TEST_IN_OWN_PROCESS" not in os.environ:
        return None
    return amd_gpus.FakeHip(amd_gpus.build_fake(tmp_path))


@pytest.fixture
def opened(tmp_path):
    return lambda specialization: amd_gpus.CodeObject(specialization.binary, tmp_path)

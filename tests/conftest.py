import os

import pytest
from targets import Target

import proteus_py as pj

# The user's settings reach neither the tests nor the programs that they start.
for variable in [name for name in os.environ if name.startswith("PROTEUS_")]:
    del os.environ[variable]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pj.gpu_available():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def cache_dir(tmp_path, monkeypatch):
    """Each test starts with empty caches, default settings and stats at zero."""
    folder = tmp_path / "cache"
    monkeypatch.setenv("PROTEUS_CACHE_DIR", str(folder))
    before = pj.config.to_dict()
    pj.configure(cache_dir=folder)
    pj.reset_stats()
    yield folder
    pj.configure(**before)


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def target(request):
    return Target(request.param)

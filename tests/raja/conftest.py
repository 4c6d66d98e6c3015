import pytest

import proteus_py as pj


@pytest.fixture(autouse=True)
def specializing(cache_dir):
    pj.configure(jit="always")

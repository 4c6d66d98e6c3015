import sys
from pathlib import Path

import pytest
from toolchains import run


@pytest.fixture(scope="session")
def sources():
    return Path(__file__).with_name("sources")


@pytest.fixture(scope="session")
def version_1():
    """It has typed Python kernels, and CUDA kernels for sm_75 and later."""
    return Path(__file__).parents[1] / "loading" / "version1.pjb"


@pytest.fixture(scope="session")
def command():
    return lambda *words, **options: run(sys.executable, "-m", "proteus_py", *words, **options)

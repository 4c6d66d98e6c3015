import shlex
import subprocess
from pathlib import Path

import pytest
from toolchains import PROTEUS_CC, require, script


@pytest.fixture(scope="session")
def flang():
    return require("flang-22")


@pytest.fixture(scope="session")
def openmp(flang, tmp_path_factory):
    """The flag, if its library is there."""
    words = [flang, "-fopenmp", "-x", "f95", "-", "-o", tmp_path_factory.mktemp("openmp") / "empty"]
    if subprocess.run(words, input=b"end", capture_output=True).returncode:
        pytest.skip("needs libomp-22-dev")
    return "-fopenmp"


@pytest.fixture(scope="session")
def programs():
    return Path(__file__).with_name("programs")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    """flang writes module files wherever it runs."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(tmp_path):
    """proteus-cc as one word."""
    path = tmp_path / "bin" / "proteus-cc"
    path.parent.mkdir()
    return script(path, f'exec {shlex.join(PROTEUS_CC)} "$@"')

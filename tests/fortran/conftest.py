import shlex
from pathlib import Path

import pytest
from toolchains import PROTEUS_CC, script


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

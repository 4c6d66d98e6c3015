import shlex
from pathlib import Path

import pytest
from toolchains import PROTEUS_CC, require


@pytest.fixture(scope="session")
def flang():
    return require("flang-22")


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
    path.write_text(f'#!/bin/sh\nexec {shlex.join(PROTEUS_CC)} "$@"\n')
    path.chmod(0o755)
    return path

import sys
from pathlib import Path

import pytest
from toolchains import run

import proteus_py as pj


@pytest.fixture(scope="session")
def sources():
    return Path(__file__).with_name("sources")


@pytest.fixture(scope="session")
def version_1():
    """What release 0.1 built from `sources`. Every later one must run it: never build it again."""
    return Path(__file__).with_name("version1.pjb")


@pytest.fixture(scope="session")
def proteus_py_command():
    return lambda *words, **options: run(sys.executable, "-m", "proteus_py", *words, **options)


@pytest.fixture(scope="session")
def host_bundle(clangxx, sources, proteus_py_command, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "host.pjb"
    proteus_py_command("build", sources / "host.cpp", "-o", path)
    return path


@pytest.fixture
def host(host_bundle):
    return pj.load(host_bundle)

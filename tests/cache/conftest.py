import functools
import shutil
import tempfile
from pathlib import Path

import pytest
from cache_users import in_python, natively
from toolchains import proteus_cc


@pytest.fixture(scope="session")
def sources():
    return Path(__file__).with_name("sources")


@pytest.fixture(scope="session")
def native(clang, sources, tmp_path_factory):
    program = tmp_path_factory.mktemp("scaling") / "scaling"
    proteus_cc(clang, "-O1", sources / "scaling.c", "-o", program)
    return functools.partial(natively, program)


@pytest.fixture(scope="session", params=["python", "native"])
def program(request):
    """Takes the numbers to specialize for, and settings."""
    return in_python if request.param == "python" else request.getfixturevalue("native")


@pytest.fixture(scope="session")
def cache_for_1(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("warm") / "cache"
    assert program(1, cache_dir=folder).compiles == 1
    return folder


@pytest.fixture
def warm(cache_for_1, cache_dir):
    """The test's cache, with the program's entry for 1."""
    return shutil.copytree(cache_for_1, cache_dir)


@pytest.fixture
def public_path():
    """A folder that other users can reach, as they cannot reach tmp_path."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)

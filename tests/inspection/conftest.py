from pathlib import Path

import pytest
from toolchains import proteus_cc


@pytest.fixture(scope="session")
def build_remainders(clangxx, tmp_path_factory):
    def build(*flags):
        program = tmp_path_factory.mktemp("remainders") / "remainders"
        source = Path(__file__).parent / "sources" / "remainders.cpp"
        proteus_cc(clangxx, "-O2", *flags, source, "-o", program)
        return program

    return build


@pytest.fixture(scope="session")
def remainders(build_remainders):
    return build_remainders()

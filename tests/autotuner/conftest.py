import ctypes
from pathlib import Path

import pytest
from toolchains import ROOT, run


@pytest.fixture(scope="session")
def policy(tmp_path_factory):
    """runtime/engine and simulation.c, as a library."""
    library = tmp_path_factory.mktemp("policy") / "policy.so"
    search = ("drift", "evidence", "search", "turns", "variations", "tuning_result")
    names = ("candidate", "watch", *(f"autotuner/{name}" for name in search))
    sources = [ROOT / "runtime" / "engine" / f"{name}.c" for name in names]
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{ROOT / 'runtime'}"]
    run("cc", *flags, *sources, Path(__file__).with_name("simulation.c"), "-o", library)
    return ctypes.CDLL(str(library))

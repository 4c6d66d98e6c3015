import pytest

import proteus_py as pj


@pytest.fixture(autouse=True)
def automatic(cache_dir, monkeypatch):
    """The default mode. No compile of one test ends in the next."""
    monkeypatch.delenv("PROTEUS_JIT")
    pj.configure(jit="auto")
    yield
    assert pj.wait(60)

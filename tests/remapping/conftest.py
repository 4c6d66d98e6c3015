import pytest
from native_jobs import Worker


@pytest.fixture(scope="module")
def worker():
    with Worker("sm_90") as started:
        yield started

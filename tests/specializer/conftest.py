import pytest
from native_jobs import Worker


@pytest.fixture(scope="module")
def worker():
    with Worker() as running:
        yield running

import pytest

import proteus_py as pj
from proteus_py.core.effort import effort_in
from proteus_py.dispatch import specializations


@pytest.fixture
def around_compiles(monkeypatch):
    """Has `wrapper(effort, compile)` make each compile."""
    real = specializations.compile_in_worker

    def install(wrapper):
        def wrapped(job, *rest):
            return wrapper(effort_in(job.tuning), lambda: real(job, *rest))

        monkeypatch.setattr(specializations, "compile_in_worker", wrapped)

    yield install
    assert pj.wait(120)

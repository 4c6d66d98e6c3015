"""When the autotuner loads a candidate, and what runs if it cannot, on a fake GPU."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from fake_cuda import without_overlap

import proteus_py as pj
from proteus_py.dispatch.specialization import GpuBusyError

pytestmark = pytest.mark.own_process


@pj.kernel(specialize="value")
def fill(value, out):
    out[pj.grid(1)] = value


@pytest.fixture
def out(fake_driver, tmp_path):
    if fake_driver is None:
        return None
    pj.configure(cache_dir=tmp_path / "own")
    without_overlap(fake_driver.library)
    (ctypes.c_int * 64).in_dll(fake_driver.library, "fake_microseconds")[:] = [5] * 64
    return pj.device_array(32)


def launch(count, out):
    for _ in range(count):
        fill[1, 32](7, out)
        pj.wait()


def launches():
    return {code.candidate: code.launches for code in fill.specializations}


def disturb_loads(monkeypatch, candidate, errors):
    """The first loads of the candidate raise these."""
    load = pj.Specialization._load

    def disturbed(self, *where):
        if self.candidate == candidate and errors:
            raise errors.pop()
        return load(self, *where)

    monkeypatch.setattr(pj.Specialization, "_load", disturbed)


def test_a_candidate_is_loaded_when_it_is_first_to_run(fake_driver, out):
    launch(3, out)
    assert (launches(), len(fake_driver.calls("load"))) == ({"folded": 3, "generic": 0}, 1)
    launch(50, out)
    assert launches()["generic"] and len(fake_driver.calls("load")) == 1


def test_the_best_candidate_runs_while_a_challenger_waits_for_an_idle_gpu(
    fake_driver, out, monkeypatch
):
    refusals = [GpuBusyError() for _ in range(10)]
    disturb_loads(monkeypatch, "generic", refusals)
    launch(15, out)
    assert len(refusals) < 10 and launches() == {"folded": 15, "generic": 0}
    launch(100, out)
    assert fill.choices[0].settled and fill.choices[0].seconds.keys() == {"generic", "folded"}


@pytest.mark.parametrize(("broken", "other"), [("folded", "generic"), ("generic", "folded")])
def test_a_candidate_that_cannot_be_loaded_costs_one_warning(out, monkeypatch, broken, other):
    disturb_loads(monkeypatch, broken, [pj.LaunchError("out of memory")])
    with pytest.warns(pj.ProteusWarning, match=f"`{broken}`.*out of memory") as warned:
        launch(50, out)
    assert (len(warned), launches()) == (1, {broken: 0, other: 50})
    assert fill.choices[0].outcomes[broken] == "failed"


def test_with_no_other_code_the_error_is_raised_and_the_next_launch_tries_again(out, monkeypatch):
    disturb_loads(monkeypatch, "folded", [pj.LaunchError("first")])
    disturb_loads(monkeypatch, "generic", [pj.LaunchError("second")])
    with pytest.raises(pj.LaunchError, match="fill: second"):
        launch(1, out)
    with pytest.warns(pj.ProteusWarning, match="first"):
        launch(1, out)
    assert launches() == {"folded": 0, "generic": 1}


def test_ctrl_c_in_a_load_loses_one_launch_and_no_candidate(out, monkeypatch):
    disturb_loads(monkeypatch, "generic", [KeyboardInterrupt()])
    with pytest.raises(KeyboardInterrupt):
        launch(50, out)
    launch(100, out)
    assert fill.choices[0].settled and fill.choices[0].seconds.keys() == {"generic", "folded"}


def test_threads_that_meet_a_slow_load_all_launch(fake_driver, out, monkeypatch):
    load = pj.Specialization._load
    monkeypatch.setattr(pj.Specialization, "_load", lambda *a: time.sleep(0.05) or load(*a))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(launch, [40] * 4, [out] * 4))
    assert sum(launches().values()) == 160 and len(fake_driver.calls("load")) == 2

"""Which candidate wins, on a fake GPU whose launches take the times that a test gives them."""

import ctypes
import sys

import numpy as np
import pytest
from fake_cuda import time_loads, without_overlap, words
from programs import write_program

import proteus_py as pj
from proteus_py.cli import main

pytestmark = pytest.mark.own_process

STREAM = 0xA00000


@pj.kernel(specialize=["count", "scale"])
def total(count, scale, limit, x, out):
    i, result = pj.grid(1), 0.0
    for k in range(count):
        result += scale * x[i + k] if limit else x[k]
    out[i] = result


@pj.kernel(specialize="weights")
def weigh(weights, out):
    out[pj.grid(1)] = weights[pj.grid(1) % 2]


@pytest.fixture
def times(fake_driver, monkeypatch, tmp_path):
    """Microseconds by candidate, for the code that is loaded from now on."""
    if fake_driver is None:
        return None
    pj.configure(cache_dir=tmp_path / "own")
    without_overlap(fake_driver.library)
    wanted = {}
    time_loads(fake_driver.library, monkeypatch, lambda code: wanted.get(code.candidate, 1000))
    return wanted


def launch(count, launches, stream=None, device=0):
    x, out = pj.device_array(512, device=device), pj.device_array(64, device=device)
    for _ in range(launches):
        total[2, 32, stream](count, 0.5, 1, x, out)
        pj.wait()


def restart():
    pj.configure(disk_cache=False)
    pj.configure(disk_cache=True)
    pj.reset_stats()


def launches_of(candidate):
    return sum(code.launches for code in total.specializations if code.candidate == candidate)


def test_the_faster_of_generic_and_folded_is_kept_and_then_costs_nothing(fake_driver, times):
    times.update(generic=6)
    for count, folded, winner in (3, 3, "folded"), (4, 9, "generic"), (5, 6, "folded"):
        times.update(folded=folded)
        launch(count, 200)
        choice = total.choices[-1]
        assert (choice.constants["count"], choice.settled, choice.winner) == (count, True, winner)
        assert choice.seconds == pytest.approx({"generic": 6e-6, "folded": 1e-6 * folded})
        calls = fake_driver.calls("launch", "synchronize")
        assert [call.call for call in calls] == ["launch"] * 200

        before, fallbacks = launches_of(winner), pj.stats().fallbacks
        launch(count, 50)
        assert launches_of(winner) == before + 50
        assert pj.stats().fallbacks == fallbacks + 50 * (winner == "generic")
        assert not fake_driver.calls("timing event", "load")
    assert (pj.stats().unsettled, pj.stats().compiles) == (0, 4)


def test_the_next_run_starts_on_the_winner_of_the_same_model_of_gpu(fake_driver, times):
    times.update(generic=6, folded=3)
    launch(3, 200)
    restart()
    fake_driver.calls()
    launch(3, 20)
    stats = pj.stats()
    assert (stats.compiles, stats.disk_hits, stats.fallbacks, stats.unsettled) == (0, 1, 0, 0)
    assert not fake_driver.calls("timing event")
    launch(3, 2, device=1)
    assert [choice.settled for choice in total.choices] == [True, False]


def test_a_kernel_that_is_launched_once_a_run_settles_over_a_few_runs(times):
    times.update(generic=3, folded=6)
    for _ in range(12):
        launch(3, 1)
        (choice,) = total.choices
        assert pj.stats().launches == 1
        restart()
    assert (choice.settled, choice.winner) == (True, "generic")


def test_tuning_rescues_a_fold_that_loses_and_times_no_binary_twice(times):
    pj.configure(jit="tune")
    times.update({"generic": 500, "folded": 900, "unroll=less": 200})
    launch(300, 400)
    (choice,) = total.choices
    assert (choice.settled, choice.winner) == (True, "unroll=less")
    ran = [code.binary for code in total.specializations if code.launches]
    assert len(set(ran)) == len(ran) > 3
    pj.configure(jit="auto")
    restart()
    launch(300, 5)
    assert total.specializations[-1].candidate == "unroll=less"
    assert (pj.stats().disk_hits, pj.stats().compiles, pj.stats().fallbacks) == (1, 0, 0)


def test_a_capture_gets_the_best_and_is_never_timed(fake_driver, times):
    times.update(generic=6, folded=3)
    x, out = pj.device_array(512), pj.device_array(64)
    for already in 0, 7:
        launch(3, already, STREAM)
        fake_driver.calls()
        fake_driver.set(capturing=STREAM)
        for _ in range(50):
            total[2, 32, STREAM](3, 0.5, 1, x, out)
            pj.wait()
        fake_driver.set(capturing=0)
        calls = fake_driver.calls("launch", "timing event", "capture broken", "synchronize")
        assert {call.call for call in calls} == {"launch"}
        assert len({call.function for call in calls}) == 1
    launch(3, 200, STREAM)
    assert total.choices[0].winner == "folded"


def test_a_loop_that_runs_ahead_of_the_gpu_gets_the_fold(fake_driver, times):
    fake_driver.set(busy=1)
    x, out = pj.device_array(512), pj.device_array(64)
    for _ in range(2):
        for _ in range(500):
            total[2, 32](3, 0.5, 1, x, out)
        assert (pj.stats().launches, pj.stats().fallbacks, pj.wait()) == (500, 0, True)
        restart()


def test_a_busy_gpu_is_never_waited_for(fake_driver, times):
    times.update(generic=3, folded=6)
    fake_driver.set(busy=1)
    launch(3, 500)
    calls = [call.call for call in fake_driver.calls("synchronize", "timing event")]
    assert set(calls) == {"timing event"} and len(calls) <= 128
    assert not total.choices[0].settled
    fake_driver.set(busy=0)
    launch(3, 500)
    assert total.choices[0].winner == "generic"


def test_generic_code_reads_the_table_of_its_own_launch(fake_driver, times):
    weights, out, expected = np.full(2, 0.5), pj.device_array(32), []
    weigh[1, 32](weights, out)
    fake_driver.calls()
    with pytest.warns(pj.ProteusWarning, match="`weights` keeps changing") as warned:
        for step in [*range(40), 3, 39]:
            weights[:] = step, -step
            weigh[1, 32](weights, out)
            expected.append([step, -step])
    read = [
        list((ctypes.c_double * 2).from_address(words(c)[0])) for c in fake_driver.calls("launch")
    ]
    assert (read, len(warned)) == (expected, 1)


def test_tune_runs_a_program_until_it_has_settled(fake_library, fake_driver, tmp_path, capfd):
    program = write_program(
        tmp_path / "once.py",
        """
        import ctypes, itertools
        table = (ctypes.c_int * 64).in_dll(ctypes.CDLL(sys.argv[1]), "fake_microseconds")
        numbers, load = itertools.count(), pj.Specialization._load

        def load_with_time(self, *where):
            table[next(numbers)] = 4 if self.candidate == "generic" else 2
            return load(self, *where)

        pj.Specialization._load = load_with_time

        @pj.kernel(specialize="n")
        def fill(n, out):
            out[pj.grid(1)] = n

        for _ in range(3):
            fill[1, 32](7, pj.device_array(32))
        """,
    )
    command = ["--", sys.executable, str(program), str(fake_library)]
    assert main(["tune", "--runs", "1", *command]) == 1
    assert "1 of 1 choices are not made yet" in capfd.readouterr().err
    assert main(["tune", *command]) == 0
    assert capfd.readouterr().out.split()[-5:] == ["fill", "folded", "2.0", "2.00", "n=7"]


def test_loaded_modules_are_bounded_though_none_is_unloaded(fake_driver, times):
    times.update(generic=6, folded=9)
    x, out = pj.device_array(512), pj.device_array(64)
    with pytest.warns(pj.ProteusWarning, match="`count` keeps changing"):
        for count in range(40):
            total[2, 32](count, 0.5, 1, x, out)
    launch(0, 5000)  # long enough to repay a fold of what is left
    loads = len(fake_driver.calls("load"))
    assert total.choices[-1].settled and 2 <= loads <= 7
    for count in range(2000):
        total[2, 32](count, 0.5, 1, x, out)
    assert not fake_driver.calls("load")

"""What a launch waits for, and what becomes of the compiles that it does not wait for."""

import json
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from programs import run_program, write_program
from toolchains import ROOT

import proteus_py as pj
from proteus_py.cli import main
from proteus_py.worker.client import wait_for_workers


@pytest.fixture
def workers(workers):
    pj.configure(compile_threads=1)
    return workers


@pytest.fixture
def square():
    return pj.function(lambda n: n * n, specialize="n")


def stall(square, workers):
    """Leaves the compile of square(3) in a worker that has stopped."""
    assert (square(2), pj.wait()) == (4, True)
    (worker,) = workers()
    os.kill(worker, signal.SIGSTOP)
    assert square(3) == 9
    while wait_for_workers(0):
        time.sleep(0.005)
    return worker


def folded(function):
    return [code.constants["n"] for code in function.specializations if code.constants]


def test_launches_run_generic_code_while_the_fold_is_compiled(square, workers):
    worker = stall(square, workers)
    assert ([square(3) for _ in range(100)], pj.wait(0.01)) == ([9] * 100, False)
    assert (pj.stats().fallbacks, folded(square)) == (102, [2])
    os.kill(worker, signal.SIGCONT)
    assert pj.wait()
    assert {square(3) for _ in range(1000)} == {9}
    assert square.specializations[-1].constants == {"n": 3}
    assert square.specializations[-1].launches == 1102 - pj.stats().fallbacks > 0


def test_a_wait_and_a_budget_may_be_endless(square, workers):
    pj.configure(compile_memory_bytes=10**30)
    threading.Timer(0.1, os.kill, (stall(square, workers), signal.SIGCONT)).start()
    assert (pj.wait(float("inf")), folded(square)) == (True, [2, 3])


@pytest.mark.parametrize("timeout", ["1", float("nan")])
def test_a_timeout_that_is_no_number_is_refused(timeout):
    with pytest.raises(pj.ConfigError, match="number of seconds"):
        pj.wait(timeout)


def test_a_first_launch_does_not_queue_behind_the_background(square, workers):
    stall(square, workers)
    assert pj.function(lambda n: n + 1)(1) == 2
    assert (pj.wait(), folded(square), len(workers())) == (True, [2, 3], 1)


def test_a_crash_costs_one_warning_and_a_fallback(square, workers):
    worker = stall(square, workers)
    os.kill(worker, signal.SIGUSR1)
    os.kill(worker, signal.SIGCONT)
    with pytest.warns(pj.ProteusWarning, match="`folded`.*ended with status") as warned:
        pj.wait()
        assert {square(3) for _ in range(100)} == {9}
    assert (len(warned), warned[0].filename, pj.stats().fallbacks) == (1, __file__, 102)
    assert (square(4), pj.wait(), folded(square)) == (16, True, [2, 4])


@pytest.mark.parametrize(
    ("limit", "value"), [("compile_timeout", 0.05), ("compile_memory_bytes", 1)]
)
def test_a_worker_that_passes_a_limit_is_ended(square, workers, limit, value):
    square(2), pj.wait()
    before = getattr(pj.config, limit)
    pj.configure(**{limit: value})
    if limit == "compile_timeout":
        os.kill(*workers(), signal.SIGSTOP)
    with pytest.warns(pj.ProteusWarning, match=limit):
        assert (square(3), pj.wait(), square(3), workers()) == (9, True, 9, [])

    other = pj.function(lambda n: n - 1)
    pj.configure(compile_memory_bytes=1, compile_timeout=60)
    with pytest.raises(pj.CompileError, match="compile_memory_bytes"):
        other(1)
    pj.configure(**{"compile_memory_bytes": 1 << 32, limit: before})
    assert other(1) == 0


def test_ctrl_c_while_a_thread_starts_leaves_nothing_to_wait_for(square, monkeypatch):
    square(2), pj.wait()
    start = threading.Thread.start

    def interrupted(thread):
        start(thread)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "start", interrupted)
        square(3)
    for thread in threading.enumerate():
        if thread.name == "proteus-py":
            thread.join()
    assert (pj.wait(5), square(3), pj.wait(30), folded(square)) == (True, 9, True, [2, 3])


def test_threads_share_each_compile(square):
    numbers = [n for _ in range(200) for n in range(3)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(square, numbers)) == [n * n for n in numbers]
    assert (pj.wait(), pj.stats().compiles, pj.stats().launches) == (True, 4, 600)


def test_code_that_is_at_hand_is_run_without_waiting_for_generic_code(square, workers):
    code = square.compile(5)
    os.kill(*workers(), signal.SIGSTOP)
    assert (square(5), code.launches, pj.stats().fallbacks) == (25, 1, 0)
    os.kill(*workers(), signal.SIGCONT)
    assert pj.wait()


def test_a_table_is_folded_as_it_was_at_the_launch(square, workers):
    second = pj.function(lambda table: table[1], specialize="table")
    second(np.zeros(2)), pj.wait()
    os.kill(*workers(), signal.SIGSTOP)
    table = np.array([1.0, 2.0])
    assert second(table) == 2
    table[1] = 7
    os.kill(*workers(), signal.SIGCONT)
    pj.wait()
    assert {second(np.array([1.0, 2.0])) for _ in range(1000)} == {2}
    assert second.specializations[-1].launches > 0
    assert (second(table), pj.wait()) == (7, True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_compiles_what_its_parent_had_not(square, workers):
    pj.configure(disk_cache=False)
    worker = stall(square, workers)
    if not (child := os.fork()):
        try:
            os._exit(int((square(3), pj.wait(60), folded(square)) != (9, True, [2, 3])))
        finally:
            os._exit(2)
    status = os.waitpid(child, 0)[1]
    os.kill(worker, signal.SIGCONT)
    assert (status, pj.wait(), folded(square)) == (0, True, [2, 3])


def test_exit_keeps_finished_work_and_leaves_no_worker(tmp_path):
    program = write_program(
        tmp_path / "leaving.py",
        f"""
        import signal
        sys.path.append("{ROOT}/tests")
        from programs import children

        square = pj.function(lambda n: n * n, specialize="n")
        square(2), pj.wait()
        for worker in children():
            os.kill(worker, signal.SIGSTOP)
            print(worker)
        if sys.argv[1:]:
            square(3)
        """,
    )
    stats = tmp_path / "stats.json"
    (worker,) = run_program(program, "stall", PROTEUS_STATS=stats)
    assert not os.path.exists(f"/proc/{worker}")
    written = json.loads(stats.read_text())
    assert (written["compiles"], written["unsettled"]) == (2, 2)
    assert [c["constants"] for c in written["kernels"]["<lambda>"]["choices"]] == ["n=2", "n=3"]
    assert run_program(program, PROTEUS_STATS=stats) == []
    assert json.loads(stats.read_text())["disk_hits"] == 2


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ([], "name the program after --"),
        (["/no/such/program"], "cannot run /no/such/program"),
        ([sys.executable, "-Sc", "raise SystemExit(3)"], "ended with status 3"),
        ([sys.executable, "-Sc", ""], "left nothing to tune"),
    ],
)
def test_tune_says_why_it_cannot(command, complaint, capfd):
    assert main(["tune", "--", *command]) == 1
    assert complaint in capfd.readouterr().err

"""The processes that compile, and what the program's own process stays free of."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from programs import run_program, write_program
from toolchains import ROOT

import proteus_py as pj

pytestmark = pytest.mark.usefixtures("workers")


@pytest.fixture
def square():
    return pj.function(lambda n: n * n, specialize="n")


@pytest.fixture
def before_a_reply(monkeypatch):
    """Has `act` called whenever a worker has been sent its job."""
    ask = pj._runtime.ask_worker

    def arrange(act):
        def ask_and_act(*arguments):
            *request, meanwhile = arguments
            return ask(*request, lambda: (meanwhile(), act()))

        monkeypatch.setattr(pj._runtime, "ask_worker", ask_and_act)

    return arrange


@pytest.fixture
def during_a_compile(before_a_reply):
    """Stops the worker, so that the next compile hangs until `act` has run."""

    def arrange(worker, act):
        os.kill(worker, signal.SIGSTOP)
        pending = [threading.Timer(0.02, act)]
        before_a_reply(lambda: pending and pending.pop().start())

    return arrange


def test_a_killed_worker_is_replaced_whether_idle_or_busy(square, workers, during_a_compile):
    assert square(2) == 4
    os.kill(*workers(), signal.SIGKILL)
    assert square(3) == 9
    (worker,) = workers()
    during_a_compile(worker, lambda: os.kill(worker, signal.SIGKILL))
    assert square(4) == 16
    assert len(workers()) == 1


def test_a_crash_of_the_compiler_is_an_error_and_the_next_call_works(
    square, workers, during_a_compile
):
    square(2)
    (worker,) = workers()

    def crash():
        os.kill(worker, signal.SIGUSR1)  # as fatal as SIGABRT, and dumps no core
        os.kill(worker, signal.SIGCONT)

    during_a_compile(worker, crash)
    with pytest.raises(pj.CompileError, match=r"the compiler ended with status -\d+ on <lambda>"):
        square(3)
    assert square(3) == 9


@pytest.mark.own_process
def test_ctrl_c_ends_a_compile_and_its_worker(square, workers, during_a_compile):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    square(2)
    main = threading.get_ident()
    during_a_compile(*workers(), lambda: signal.pthread_kill(main, signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        square(3)
    assert workers() == []
    assert square(3) == 9


def test_threads_compile_each_job_once_on_no_more_workers_than_allowed(
    square, workers, before_a_reply
):
    pj.configure(compile_threads=2)
    before_a_reply(threading.Barrier(2, timeout=120).wait)  # so that one cannot do it all
    numbers = [n for n in range(4) for _ in range(3)]
    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(square, numbers)) == [n * n for n in numbers]
    assert (pj.stats().compiles, pj.stats().launches, len(workers())) == (4, 12, 2)


def test_a_worker_ends_with_a_program_that_is_killed(tmp_path):
    program = write_program(
        tmp_path / "killed.py",
        f"""
        sys.path.append("{ROOT}/tests")
        from programs import children
        pj.function(lambda: 1)()
        print(*children(), flush=True)
        os._exit(0)
        """,
    )
    (worker,) = run_program(program)
    for _ in range(6000):
        try:
            with open(f"/proc/{worker}/stat") as status:
                if status.read().rpartition(")")[2].split()[0] == "Z":
                    return
        except OSError:
            return
        time.sleep(0.01)
    pytest.fail("the worker lives on")


def test_importing_and_decorating_load_no_compiler_or_driver(tmp_path):
    program = write_program(
        tmp_path / "light.py",
        """
        @pj.function
        def one():
            return 1

        with open("/proc/self/maps") as maps:
            text = maps.read()
        print(*(name for name in ("libllvmlite", "libcuda", "libnv") if name in text))
        print(*(name for name in ("cuda", "llvmlite.binding", "torch") if name in sys.modules))
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            print("alone", one())
        """,
    )
    assert run_program(program) == ["alone", "1"]

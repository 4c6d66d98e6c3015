"""Whenever an exception comes, each queued loop runs exactly once."""

import itertools
import signal
import sys

import numpy as np
import pytest

import proteus_py as pj
from proteus_py import raja
from proteus_py.raja.merging import plans

ALL = raja.parallel_exec


def program(x, total):
    """Three launches: two loops that are fused, one alone, and two more."""

    def double(i):
        x[i] = 2 * x[i] + 1

    def add_up(i):
        total.add(x[i])

    for policy, body in [(ALL, double), (ALL, add_up), (raja.seq_exec, double)]:
        raja.forall(policy, range(len(x)), body)
    raja.forall(ALL, range(len(x)), double)
    raja.forall(ALL, range(len(x)), add_up)


def check(x, total):
    assert set(x) == {7} and total.get() == 8 * len(x)


@pytest.mark.parametrize("kind", [KeyboardInterrupt, TimeoutError])
def test_an_exception_in_each_compile_loses_no_loop(kind, monkeypatch):
    def interrupted(kernel, *arguments):
        if kernel not in met:
            met.append(kernel)
            raise kind
        return entry(kernel, *arguments)

    x, total, met, entry = np.zeros(100), raja.ReduceSum(0.0), [], pj.Kernel._entry
    pj.cache.clear()
    monkeypatch.setattr(pj.Kernel, "_entry", interrupted)
    with pytest.raises(kind), raja.merge_loops():
        program(x, total)
    monkeypatch.undo()
    check(x, total)
    assert met[0].__name__ == "program.double+program.add_up" and len(met) > 1
    assert f"its block met a {kind.__name__}" in pj.explain()


def test_an_interrupt_while_planning_loses_no_loop(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(plans, "launches_for", interrupt)
    x, total = np.zeros(90), raja.ReduceSum(0.0)
    with pytest.raises(KeyboardInterrupt), raja.merge_loops():
        program(x, total)
    check(x, total)


@pytest.mark.parametrize("jit", ["always", "tune"])
def test_an_interrupt_in_any_call_at_a_block_s_end_runs_no_loop_twice(jit):
    def interrupt(frame, event, _):
        code = frame.f_code  # Python lets no exception out of a finalizer
        is_ours = "/proteus_py/" in code.co_filename and code.co_name not in (
            "__del__",
            "_follow",
            "_keep_on",
        )
        if is_ours and next(events) == moment:
            raise KeyboardInterrupt  # which also ends the profiling

    pj.configure(jit=jit)
    interrupts = 0
    for moment in [-1, *range(60)]:
        x, total, events = np.zeros(100), raja.ReduceSum(0.0), itertools.count()
        try:
            with raja.merge_loops():
                program(x, total)
                sys.setprofile(interrupt)
        except KeyboardInterrupt:
            interrupts += 1
        sys.setprofile(None)
        check(x, total)
    assert interrupts > 10


def test_a_signal_during_a_kernel_runs_no_loop_twice():
    def ring(*_):
        raise TimeoutError

    def slow(i):
        x[i] += 1
        for _ in range(rounds):
            y[i] = np.sqrt(y[i] + 1)

    x, y, total = np.zeros(64), np.zeros(64), raja.ReduceSum(0.0)
    before = signal.signal(signal.SIGVTALRM, ring)
    try:
        with pytest.raises(TimeoutError):
            for rounds in (1, 1, 200_000):
                with raja.merge_loops():
                    raja.forall(ALL, range(64), slow)
                    raja.forall(ALL, range(64), lambda i: total.add(x[i]))
                    raja.forall(raja.seq_exec, range(64), lambda i: total.add(x[i]))
                    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02 * (rounds > 1))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert set(x) == {3} and total.get() == 2 * 64 * 6


def test_a_loop_that_cannot_be_launched_is_named_and_the_others_run(monkeypatch):
    def failing(kernel, *arguments):
        if "doomed" in kernel.__name__:
            raise pj.CompileError("no worker")
        return entry(kernel, *arguments)

    def doomed(i):
        x[i] = -1

    x, total, entry = np.zeros(80), raja.ReduceSum(0.0), pj.Kernel._entry
    monkeypatch.setattr(pj.Kernel, "_entry", failing)
    with pytest.raises(pj.CompileError, match="no worker") as caught, raja.merge_loops():
        raja.forall(ALL, range(80), doomed)
        program(x, total)
    check(x, total)
    (note,) = caught.value.__notes__
    assert note.endswith("doomed` could not run")

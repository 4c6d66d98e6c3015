"""Time in which other processes had the processor is not counted against a candidate."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

import proteus_py as pj

RIVALS = 5


@pytest.fixture
def make_busy():
    """From its call on, this thread shares one processor with several that never sleep."""
    if time.thread_time() == time.thread_time():
        pytest.skip("this system counts a thread's time only by ticks")
    before, rivals = os.sched_getaffinity(0), []
    command = [sys.executable, "-Sc", "print(flush=True)\nwhile True: pass"]

    def begin():
        os.sched_setaffinity(0, [min(before)])
        for _ in range(RIVALS):
            rivals.append(subprocess.Popen(command, stdout=subprocess.PIPE))
            rivals[-1].stdout.readline()

    yield begin
    os.sched_setaffinity(0, before)
    for each in rivals:
        each.kill()
        each.communicate()


def mixed(modulus, out):
    value = 1
    for step in range(3_000_000):
        value = (value * 7 + step) % modulus
    out[0] = value


@pytest.mark.parametrize("kind", ["kernel", "function"])
def test_the_stats_give_the_time_that_a_launch_worked(make_busy, kind):
    made, out = getattr(pj, kind)(mixed, specialize="modulus", jit="auto"), np.zeros(1, np.int64)
    call = made.forall(1) if kind == "kernel" else made
    call(1009, out)
    assert pj.wait()
    make_busy()
    worked = []
    for _ in range(12):
        start = time.thread_time()
        call(1009, out)
        worked.append(time.thread_time() - start)
    assert min(worked) / 2 < max(made.choices[0].seconds.values()) < 2 * max(worked)

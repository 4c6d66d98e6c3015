"""The CPU's thread pool."""

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import proteus_py as pj

needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@pj.kernel
def count(out):
    x, y, z = pj.grid(3)
    out[z, y, x] += 1


@pj.kernel
def reverse_blocks(x):
    tile, t = pj.shared_array(64, np.int64), pj.thread_idx.x
    tile[t] = x[pj.grid(1)]
    pj.sync_threads()
    x[pj.grid(1)] = tile[63 - t]


def await_answer(flags):
    pj.atomic.add(flags, 0, 1)
    for _ in range(1 << 31):
        if pj.atomic.add(flags, 1, 0):
            flags[2] = 1
            break


def pool_threads():
    found = []
    for task in Path("/proc/self/task").iterdir():
        # Another thread, such as a compile's, may end after it is listed.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (task / "comm").read_text() == "proteus\n":
                found.append(int(task.name))
    return found


def count_once(*shape):
    out = np.zeros(np.add(shape, 1), np.int8)
    count.forall(shape[::-1])(out)
    return bool((out[:-1, :-1, :-1] == 1).all()) and out.sum() == np.prod(shape)


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 1, 1_000_003), (1, 1001, 257), (1, 70_001, 1), (67, 3, 1031)]
)
def test_every_thread_of_a_launch_runs_once(shape):
    assert count_once(*shape)


@pytest.mark.parametrize("as_kernel", [True, False])
def test_python_runs_while_compiled_code_does(as_kernel):
    run = pj.kernel(await_answer)[1, 1] if as_kernel else pj.function(await_answer)
    flags = np.zeros(3, np.int64)
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(run, flags)
        while not flags[0] and not running.done():
            threading.Event().wait(0.001)
        flags[1] = 1
        running.result()
    assert flags[2] == 1


@needs_two_cores
def test_a_launch_uses_several_cores_at_once():
    @pj.kernel
    def meet(arrived, met):
        pj.atomic.add(arrived, 0, 1)
        for _ in range(1 << 31):
            if pj.atomic.add(arrived, 0, 0) == 2:
                met[pj.grid(1)] = True
                break

    met = np.zeros(2, bool)
    meet[2, 1](np.zeros(1, np.int64), met)
    assert met.all()


def test_python_threads_launch_at_the_same_time():
    def work(seed):
        x = np.random.default_rng(seed).integers(0, 1000, (40, 64))
        result = x.copy()
        for _ in range(11):
            reverse_blocks[40, 64](result.reshape(-1))
            assert count_once(3, 50, 700)
        return np.array_equal(result, x[:, ::-1])

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(4)))


@needs_two_cores
@pytest.mark.own_process
def test_the_pool_follows_the_affinity_mask_and_the_setting():
    first, second, *_ = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {first})
    assert count_once(1, 1000, 1000)
    os.sched_setaffinity(0, {first, second})
    pj.configure(cpu_threads=1)
    assert count_once(1, 1000, 1000)
    assert pool_threads() == []
    pj.configure(cpu_threads=None)
    assert count_once(1, 1000, 1000)
    assert [os.sched_getaffinity(thread) for thread in pool_threads()] == [{first, second}]


@pytest.mark.own_process
def test_a_forked_child_compiles_and_runs_on_threads_of_its_own():
    assert count_once(1, 1000, 1000)
    threads = len(pool_threads())
    if not (child := os.fork()):
        status = 1
        try:
            fine = count_once(1, 1000, 1000) and pj.function(lambda: 5)() == 5
            status = int(not fine or len(pool_threads()) != threads)
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert count_once(1, 1000, 1000)
    assert pj.function(lambda: 6)() == 6


def test_indices_pass_two_to_the_31_and_offsets_two_to_the_32(tmp_path):
    @pj.kernel
    def note_last(first, out):
        if pj.grid(1) >= first:
            out[pj.grid(1) - first] = pj.grid(1)

    out = np.zeros(3, np.int64)
    note_last.forall((1 << 31) + 2)(1 << 31, out)
    assert out.tolist() == [1 << 31, (1 << 31) + 1, 0]

    sparse = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=(1 << 32) + 5)
    sparse[-1] = 7
    assert pj.function(lambda x: (len(x), x[len(x) - 1]))(sparse) == ((1 << 32) + 5, 7)


def test_every_thread_runs_once_whether_or_not_the_pool_repays():
    """The pauses put the pool to sleep, so that it loses time and the launches turn from it."""
    out = np.zeros((1, 3, 20_011), np.int32)
    for _ in range(300):
        count.forall(out.shape[::-1])(out)
        threading.Event().wait(0.0003)
    assert (out == 300).all()

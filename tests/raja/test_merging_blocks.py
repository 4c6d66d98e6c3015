"""When a merge_loops block runs its loops, and what may happen while they are queued."""

import asyncio
import contextlib
import contextvars
import sys
import threading
import types
import weakref

import numpy as np
import pytest
from loop_policies import each_device, fetched, placed

import proteus_py as pj
from proteus_py import raja
from proteus_py.raja.merging import choice, plans

SEQ = raja.seq_exec
SCALE = 1.0
settings = types.ModuleType("settings")


@pytest.fixture(autouse=True)
def fresh_stats():
    pj.reset_stats()


def add(x, amount=1.0, policy=SEQ):
    def body(i):
        x[i] = 2 * x[i] + amount

    raja.forall(policy, range(len(x)), body)


def limits():
    return " ".join(map(str, pj.stats().merges))


def test_a_loop_has_the_values_of_its_own_call(monkeypatch):
    x, state, near = np.zeros(4), types.SimpleNamespace(dt=1.0), 1.0

    def body(i):
        x[i] = 10 * x[i] + state.dt + near + SCALE

    first = x
    with raja.merge_loops():
        raja.forall(SEQ, range(4), body)
        state.dt, near = 2.0, 2.0
        monkeypatch.setattr(sys.modules[__name__], "SCALE", 3.0)
        raja.forall(SEQ, range(4), body)
        x = np.ones(4)
        raja.forall(SEQ, range(4), body)
        assert not first.any()
    assert (first[0], x[0]) == (37, 17)


def test_a_loop_that_reads_a_constant_runs_at_once():
    x = np.zeros(4)

    def body(i):
        x[i] = 10 * x[i] + settings.dt

    with raja.merge_loops():
        for settings.dt in (1.0, 2.0):
            raja.forall(SEQ, range(4), body)
    assert x[0] == 12 and "it reads the constant `dt`" in limits()


def test_a_function_that_is_replaced_is_followed_between_blocks_and_refused_within_one():
    x, y = np.arange(70_001.0), np.zeros(70_001)

    def fill(i):
        x[i] = 7

    def body(i):
        y[i] = x[settings.place(i)]

    def step():
        raja.forall(SEQ, range(70_000), fill)
        raja.forall(SEQ, range(70_000), body)

    for settings.place in (lambda i: i, lambda i: i + 1):
        x[:] = 0
        with raja.merge_loops():
            step()
        assert y[0] == 7
    with pytest.raises(pj.LaunchError, match="a function that it calls was replaced"):
        with raja.merge_loops():
            step()
            settings.place = lambda i: 0


def test_an_exception_loses_no_loop():
    x = np.zeros(4)
    with pytest.raises(KeyError), raja.merge_loops():
        add(x)
        add(x)
        raise KeyError
    assert x[0] == 3
    add(x)
    assert x[0] == 7


@pytest.mark.parametrize("mistake", ["compile", "fail", "read-only", "policy", "segment", "nest"])
def test_an_error_comes_at_its_own_loop_and_after_the_earlier_ones(mistake):
    x, frozen = np.zeros(4), np.broadcast_to(0.0, 4)

    def failing(i):
        assert x[i] < 0

    calls = {
        "compile": lambda: raja.forall(SEQ, range(4), lambda i: x.no_such_thing),
        "fail": lambda: raja.forall(SEQ, range(4), failing),
        "read-only": lambda: add(frozen),
        "policy": lambda: add(x, 1.0, "seq"),
        "segment": lambda: raja.forall(SEQ, range(1 << 60), lambda i: None),
        "nest": lambda: add(x, 1.0, SEQ(order=(1, 0))),
    }
    with pytest.raises(pj.ProteusError) as outside:
        calls[mistake]()
    with raja.merge_loops():
        add(x)
        with pytest.raises(pj.ProteusError) as inside:
            calls[mistake]()
        assert x[0] == 1
        add(x)
    assert x[0] == 3 and str(inside.value) == str(outside.value)


def test_loops_print_in_order(capsys):
    x = np.zeros(1)
    with raja.merge_loops():
        add(x)
        raja.forall(SEQ, range(1), lambda i: print(x[i]))
        print("host")
    assert capsys.readouterr().out == "1.0\nhost\n" and "it prints" in limits()


@each_device
def test_other_launches_and_waits_come_after_the_queued_loops(policy):
    @pj.kernel
    def negate(x):
        x[pj.grid(1)] *= -1

    x = placed(policy, np.zeros(4))
    with raja.merge_loops():
        add(x, 1.0, policy)
        negate.forall(4)(x)
        add(x, 5.0, policy)
        if policy.device == "cpu":
            pj.synchronize()
        assert fetched(x)[0] == 3
        add(x, 1.0, policy)
        with raja.merge_loops():
            add(x, 2.0, policy)
        assert fetched(x)[0] == 16


def test_using_a_reducer_runs_its_loops_and_making_one_does_not():
    x, total = np.zeros(4), raja.ReduceSum(0.0)
    with raja.merge_loops():
        add(x)
        raja.forall(SEQ, range(4), lambda i: total.add(x[i]))
        other = raja.ReduceSum(0)
        assert x[0] == 0
        total.reset(0)
        assert x[0] == 1
        for reducer in (total, other):
            raja.forall(SEQ, range(4), lambda i: reducer.add(i))  # noqa: B023
        assert (other.get(), total.get()) == (6, 6)


def test_a_write_by_the_host_is_noticed_in_the_first_run_or_under_check():
    x = np.zeros(4)

    def body(i):
        x[i] += 1

    for check in (False, True):
        with pytest.raises(pj.LaunchError, match="other code wrote to one of its arrays"):
            with raja.merge_loops(check=check):
                raja.forall(SEQ, range(4), body)
                x[0] += 10
    assert x.tolist() == [22, 2, 2, 2]


def test_a_block_belongs_to_its_thread():
    x, y, total, errors = np.zeros(4), np.zeros(4), raja.ReduceSum(0), []

    def other():
        add(y)
        try:
            total.get()
        except pj.LaunchError as error:
            errors.append(str(error))

    with raja.merge_loops():
        add(x)
        raja.forall(SEQ, range(4), lambda i: total.add(i))
        context = contextvars.copy_context()
        thread = threading.Thread(target=context.run, args=(other,))
        thread.start()
        thread.join()
        assert (x[0], y[0]) == (0, 1) and "another thread" in errors[0]
    context.run(add, y)
    assert (x[0], y[0], total.get()) == (1, 3, 6)


def test_threads_share_the_plan_of_a_block():
    def work(x):
        for _ in range(200):
            with raja.merge_loops():
                x[:] = 0
                add(x, 1.0)
                add(x, 2.0)
            totals.append(x.sum())

    totals, threads = [], [threading.Thread(target=work, args=(np.zeros(9),)) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert totals == [36] * 800


@pytest.mark.parametrize("setting", [{"jit": "off"}, {"interpret": True}], ids=str)
def test_these_settings_turn_merging_off(setting):
    x = np.zeros(4)
    with raja.merge_loops():
        add(x)
    pj.configure(**setting)
    with raja.merge_loops():
        add(x)
        assert x[0] == 3


def test_a_block_that_never_repeats_stops_being_planned(monkeypatch):
    monkeypatch.setattr(plans, "_FREE_PLANS", 2)
    monkeypatch.setattr(plans, "_OFTEN", 3)
    x = np.zeros(20)

    def body(i):
        x[i] += 1

    for count in (4, 5, 6, 7, 7, 7):
        with raja.merge_loops():
            for _ in range(2):
                raja.forall(SEQ, range(count), body)
    assert x[0] == 12
    assert sorted((each.how, each.runs) for each in pj.stats().merges) == [
        ("alone", 6),
        ("fused", 3),
    ]


@pytest.mark.parametrize("slower", ["merged", "separate"])
def test_the_faster_way_is_chosen(slower, monkeypatch):
    class Stopwatch:
        def __init__(self, *_):
            self.before = pj.stats().launches

        def stop(self):
            self.was_merged = pj.stats().launches == self.before + 1

        def read(self):
            return 2.0 if self.was_merged == (slower == "merged") else 1.0

    monkeypatch.setattr(choice.deferred, "Stopwatch", Stopwatch)
    pj.configure(jit="tune")
    x = np.zeros(4)
    for _ in range(20):
        with raja.merge_loops():
            add(x, 1.0)
            add(x, 0.0)
    (stats,) = pj.stats().merges
    assert x[0] == 2 * (4**20 - 1) / 3
    assert (stats.runs, stats.separate_runs) == (20, 14 if slower == "merged" else 6)
    assert stats.seconds / stats.separate_seconds == (2 if slower == "merged" else 0.5)


@pytest.mark.gpu
def test_a_gpu_s_launches_are_measured_and_follow_their_streams_and_graphs():
    cupy = pytest.importorskip("cupy")
    pj.configure(jit="tune")
    stream, policy = cupy.cuda.Stream(non_blocking=True), raja.cuda_exec

    def step():
        with raja.merge_loops():
            add(x, 1.0, policy)
            add(x, 0.0, policy)

    with stream:
        x = cupy.zeros(1 << 20)
        for _ in range(15):
            step()
            stream.synchronize()
        stream.begin_capture()
        step()
        graph = stream.end_capture()
        graph.launch()
        assert float(x[-1]) == 2 * (4**16 - 1) / 3
    (stats,) = pj.stats().merges
    assert 0 < stats.seconds < 0.1 and 0 < stats.separate_seconds < 0.1


@pytest.mark.own_process
def test_a_gpu_is_timed_with_events_and_never_waited_for(fake_driver):
    x = pj.device_array(100)
    for _ in range(2):
        with raja.merge_loops():
            add(x, 1.0, raja.cuda_exec)
            add(x, 0.0, raja.cuda_exec)
    assert len([c for c in fake_driver.calls() if c.call == "launch"]) == 2
    snapshot = choice.deferred.Snapshot(x)
    watch = choice.deferred.Stopwatch(snapshot)
    watch.stop()
    fake_driver.set(busy=1)
    assert watch.read() is None
    fake_driver.set(busy=0)
    assert watch.read() >= 0
    assert not [c for c in fake_driver.calls() if "ynchronize" in c.call]


def test_a_change_to_a_queued_table_is_always_noticed():
    x, table = np.zeros(4), pj.jit_variable(np.ones(2))

    def body(i):
        x[i] = table[i & 1]

    with raja.merge_loops():
        raja.forall(SEQ, range(4), body)
    with pytest.raises(pj.LaunchError, match="wrote to one of its arrays"), raja.merge_loops():
        raja.forall(SEQ, range(4), body)
        table[0] = 2


def test_a_long_block_runs_its_loops_in_batches_and_lets_go_of_their_arrays():
    with raja.merge_loops():
        first = np.zeros(2)
        add(first)
        gone, first = weakref.ref(first), None
        assert gone() is not None
        for _ in range(128):  # the policies take turns, so that nothing is merged
            add(np.zeros(2), 1.0, raja.simd_exec)
            add(np.zeros(2))
        assert gone() is None


def test_generators_may_close_their_blocks_in_any_order():
    def steps(amount):
        with raja.merge_loops():
            while True:
                add(x, amount)
                yield

    x = np.zeros(4)
    first, second = steps(1.0), steps(2.0)
    next(first), next(second)
    first.close()
    add(x, 3.0, SEQ(fastmath=True))  # this runs at once, and has to follow the loop in the second
    assert x[0] == 11
    next(second), second.close()
    assert x[0] == 24


def test_tasks_keep_the_order_of_their_loops_and_only_a_block_s_own_task_queues():
    async def stepping(amount):
        with raja.merge_loops():
            for _ in range(2):
                add(x, amount)
                await asyncio.sleep(0)

    async def plain():
        add(x, 5.0)
        return x[0]

    async def main():
        *_, seen = await asyncio.gather(stepping(1.0), stepping(2.0), plain())
        with raja.merge_loops():
            add(x, 0.0)
            return seen, await asyncio.create_task(plain())

    x = np.zeros(4)
    assert asyncio.run(main()) == (13, 229)


def test_the_host_s_use_of_a_view_follows_the_queued_loops():
    field = raja.View(np.zeros(4), (2, 2))

    def body(j, i):
        field[j, i] = 2 * field[j, i] + 1

    with raja.merge_loops():
        for expected in (1, 15):
            raja.kernel(SEQ, (range(2), range(2)), body)
            assert field[1, 1] == expected
            raja.kernel(SEQ, (range(2), range(2)), body)
            field[1, 1] += 4
    assert field.data.tolist() == [15, 15, 15, 35]


def test_a_repeated_loop_follows_the_type_of_its_reducer():
    x = np.full(4, 0.1)
    for initial in (0.0, np.float32(0), 0j) * 3:
        totals = []
        for block in (raja.merge_loops(), contextlib.nullcontext()):
            total = raja.ReduceSum(initial)
            with block:
                raja.forall(SEQ, range(4), lambda i: total.add(x[i]))  # noqa: B023
            totals.append(total.get())
        assert totals[0] == totals[1] and type(totals[0]) is type(initial)


def test_a_repeated_block_calls_no_python_but_the_loops_themselves():
    def step():
        with raja.merge_loops():
            add(x, 1.0)
            add(x, 0.0)

    x, called = np.zeros(4), set()
    step(), step()
    sys.setprofile(lambda frame, event, _: event == "call" and called.add(frame.f_code.co_name))
    step()
    sys.setprofile(None)
    assert called == {"step", "merge_loops", "add", "forall", "in_kernel"} and x[0] == 42


@pytest.mark.own_process
def test_a_reducer_copies_only_the_results_that_a_gpu_has_left(fake_driver, monkeypatch):
    def noting(device, address, host, stream):
        read_back(device, address, host, stream)
        sizes.append(host.size)

    read_back, sizes, x = pj._runtime.read_back, [], pj.to_device(np.arange(1000.0))
    monkeypatch.setattr(pj._runtime, "read_back", noting)
    for block in (contextlib.nullcontext(), raja.merge_loops()):
        total = raja.ReduceSum(0.0)
        with block:
            add(x, 1.0, raja.cuda_exec)
            raja.forall(raja.cuda_exec, range(1000), lambda i: total.add(x[i]))  # noqa: B023
            total.get()
    assert sizes == [4, 4] and x.to_host(3).tolist() == [0, 1, 2]
    for count in (-1, 1001, 1.0):
        with pytest.raises(pj.LaunchError, match="cannot take the first"):
            x.to_host(count)


@pytest.mark.gpu
def test_a_queued_loop_keeps_a_stream_that_cupy_has_let_go_of():
    cupy = pytest.importorskip("cupy")
    for x in (pj.to_device(np.zeros(1000)), cupy.zeros(1000), cupy.zeros(1000)):
        pj.synchronize()
        with raja.merge_loops():
            with cupy.cuda.Stream(non_blocking=True):
                add(x, 1.0, raja.cuda_exec)
                add(x, 2.0, raja.cuda_exec)
        pj.synchronize()
        assert float(cupy.asarray(x).sum()) == 4000

import dataclasses
import re
import types

import numpy as np
import pytest
from loop_policies import (
    blocks_on_cpu,
    each_device,
    each_policy,
    fetched,
    placed,
    record_launches,
)
from producers import Interface

import proteus_py as pj
from proteus_py import raja


def visits(policy, segment, size=700, shift=0):
    counts = placed(policy, np.zeros(size, np.int32))
    raja.forall(policy, segment, lambda i: raja.atomic.add(counts, i + shift, 1))
    return fetched(counts)


@each_policy
def test_each_index_of_a_range_is_visited_once(policy):
    for indices in (
        range(600),
        range(1),
        range(7, 300),
        range(2, 9),
        range(-20, 33),
        range(590, -9, -7),
    ):
        expected = np.bincount(np.array(indices) + 20, minlength=700)
        assert np.array_equal(visits(policy, indices, shift=20), expected), indices


@each_policy
def test_lists_and_index_sets_visit_their_indices(policy):
    listed = np.random.default_rng(0).integers(0, 700, 300)
    for segment in (listed.tolist(), placed(policy, listed), raja.ListSegment(listed)):
        assert np.array_equal(visits(policy, segment), np.bincount(listed, minlength=700))
    parts = raja.IndexSet([range(50), range(0), [], [3, 699]])
    parts.append(raja.IndexSet([raja.ListSegment(listed)]))
    assert len(parts) == 352
    expected = np.bincount([*range(50), 3, 699, *listed], minlength=700)
    assert np.array_equal(visits(policy, parts), expected)


@pytest.mark.parametrize("policy", [raja.seq_exec, raja.parallel_exec, raja.cuda_exec(64)])
def test_an_empty_segment_does_nothing_and_needs_no_gpu(policy):
    total = raja.ReduceSum(5)
    for segment in (range(0), range(9, 3), [], np.zeros(0, int), raja.IndexSet()):
        raja.forall(policy, segment, lambda i: total.add(1))
    raja.kernel(policy, (range(3), range(0)), lambda i, j: total.add(1))
    raja.launch(policy, (4, 0), 32, lambda team: total.add(1))
    assert total.get() == 5
    assert pj.stats().launches == 0


def test_seq_exec_runs_in_order():
    x = np.ones(5000, np.int64)

    def body(i):
        x[i] += x[i - 1]

    raja.forall(raja.seq_exec, range(1, len(x)), body)
    assert np.array_equal(x, np.arange(1, 5001))


@each_device
def test_a_range_may_lie_beyond_32_bits(policy):
    start, out = 1 << 40, placed(policy, np.zeros(100, np.int64))

    def body(i):
        out[i - start] = i

    raja.forall(policy, range(start, start + 100), body)
    assert np.array_equal(fetched(out), np.arange(start, start + 100))


@pytest.mark.gpu
def test_a_gpu_thread_takes_several_points_of_a_long_range():
    count = (1 << 22) + 777
    assert np.array_equal(visits(raja.cuda_exec(96), range(3, count), count + 9)[:3], [0, 0, 0])
    assert np.array_equal(visits(raja.cuda_exec(256), range(count), count + 1), [1] * count + [0])


@each_device
def test_new_closures_with_new_values_compile_nothing(policy):
    def step(x, dt):
        def body(i):
            x[i] += dt

        raja.forall(policy(fuse=True), range(x.shape[0]), body)

    for size, dt in ((10, 0.5), (300, 0.25), (4000, -1.0)):
        step(x := placed(policy, np.ones(size)), dt)
        assert (fetched(x) == 1 + dt).all()
    assert pj.stats().compiles == 1
    (name,) = (name for name, stats in pj.stats().kernels.items() if stats.launches)
    assert name.endswith(".step.body")


@each_device
def test_two_lambdas_on_one_line_are_told_apart(policy):
    a = raja.ReduceSum(0)
    for body in (lambda i: a.add(i), lambda i: a.add(1000 * i)):
        raja.forall(policy, range(4), body)
    assert a.get() == 6006


@each_device
def test_a_marked_capture_is_folded(policy):
    def power(exponent, scale):
        exponent, out = pj.jit_variable(exponent), placed(policy, np.zeros(9))
        weights = pj.jit_variable(np.array([1.0, 3.0]))

        def body(i):
            out[i] = scale * weights[1] * i**exponent

        raja.forall(policy, range(9), body)
        assert np.array_equal(fetched(out), scale * 3 * np.arange(9) ** exponent)

    for exponent, scale in ((2, 1.0), (2, 5.0), (3, 1.0), (2, 7.0)):
        power(exponent, scale)
    assert pj.stats().compiles == 2


class Solver:
    def __init__(self, policy):
        self.policy, self.dt = policy, 0.0
        self.state = {"x": placed(policy, np.zeros(50))}
        self.mesh = types.SimpleNamespace(fields=[placed(policy, np.ones(50))], name={1})
        self.total = raja.ReduceSum(0.0)

    def change(self, i):
        return self.dt * self.mesh.fields[0][i]

    def advance(self, i):
        self.state["x"][i] += self.change(i)
        self.total.add(self.dt)

    def step(self):
        raja.forall(self.policy, range(50), self.advance)
        raja.forall(self.policy, range(50), lambda i: self.advance(i))


@each_device
def test_what_a_body_reads_from_objects_is_an_argument_too(policy):
    for dt in (1.0, 2.0, 0.5):
        solver = Solver(policy)
        for solver.dt in (dt, 3 * dt):
            solver.step()
        assert (fetched(solver.state["x"]) == 8 * dt).all()
        assert solver.total.get() == 400 * dt
    compiles = {name: stats.compiles for name, stats in pj.stats().kernels.items()}
    assert compiles["Solver.advance"] == compiles["Solver.step.<lambda>"] == 1


def test_a_frozen_dataclass_can_be_a_body():
    @dataclasses.dataclass(frozen=True)
    class Fill:
        out: np.ndarray

        def __call__(self, i):
            self.out[i] = i

    raja.forall(raja.parallel_exec, range(5), Fill(out := np.zeros(5)))
    assert out.tolist() == [0, 1, 2, 3, 4]


def test_a_host_array_under_a_gpu_policy_is_named():
    density = np.zeros(4)
    with pytest.raises(pj.LaunchError, match=r"`body.density` is on the host, but .* on the GPU"):
        raja.forall(raja.cuda_exec(32), range(4), lambda i: density[i])
    with pytest.raises(pj.LaunchError, match=r"`segments\[0\]` is on the host"):
        raja.forall(raja.cuda_exec(32), np.arange(4), lambda i: None)


@pytest.mark.own_process
def test_a_device_array_under_a_cpu_policy_is_named(fake_driver):
    density = pj.device_array(4)
    for policy in (raja.seq_exec, raja.parallel_exec):
        with pytest.raises(pj.LaunchError, match=r"`body.density` is on GPU 0, but .* on the CPU"):
            raja.forall(policy, range(4), lambda i: density[i])
    with pytest.raises(pj.LaunchError, match=r"`keys` is on GPU 0, but seq_exec runs on the CPU"):
        raja.sort(raja.seq_exec, density)

    stream, total = 1 << 30, raja.ReduceSum(0.0)
    on_host = np.zeros(4)
    with pytest.raises(pj.LaunchError, match=r"`body.on_host` is on the host"):
        raja.forall(raja.cuda_exec, range(4), lambda i: total.add(on_host[i] + density[i]))
    fake_driver.calls()
    raja.forall(raja.cuda_exec(64, stream=stream), range(200), lambda i: total.add(1.0))
    (launch,) = fake_driver.calls("launch")
    assert (launch.stream, launch.grid, launch.block) == (stream, [4, 1, 1], [64, 1, 1])


def test_debug_reports_the_line_of_the_body():
    x = np.zeros(4)
    with pytest.raises(pj.LaunchError, match=r"(?s)index 4 is out of bounds.*x\[i \+ 1\]"):
        raja.forall(raja.seq_exec(debug=True), range(4), lambda i: x[i + 1])


def test_a_compile_error_shows_only_the_users_lines():
    with pytest.raises(pj.CompileError, match="a list") as error:
        raja.forall(raja.seq_exec, range(4), lambda i: [i])
    assert re.findall(r'File "(.*)"', str(error.value)) == [__file__]


def nothing(*indices):
    pass


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: raja.forall(range(3), raja.seq_exec, nothing), "must be a policy"),
        (lambda: raja.forall(raja.seq_exec, 3, nothing), "a segment is a range"),
        (lambda: raja.forall(raja.seq_exec, (range(2), range(3)), nothing), "raja.kernel"),
        (lambda: raja.forall(raja.seq_exec, [0.5], nothing), "hold integers"),
        (lambda: raja.forall(raja.seq_exec, np.zeros((2, 2), int), nothing), "one axis"),
        (lambda: raja.forall(raja.seq_exec, range(1 << 70), nothing), r"below 2\*\*59"),
        (lambda: raja.forall(raja.seq_exec, range(3), print), "the body is"),
        (lambda: raja.forall(raja.seq_exec, range(3), pj.function(lambda i: 0)), "decorator"),
        (lambda: raja.forall(raja.seq_exec, range(3), lambda: 0), "takes 0 positional"),
        (lambda: raja.kernel(raja.seq_exec, range(3), nothing), "a segment for each loop"),
        (lambda: raja.kernel(raja.seq_exec(tile=(2, 2)), [range(3)], nothing), "a nest of 1"),
        (lambda: raja.launch(raja.seq_exec, 1, (64, 32), nothing), "up to 1024 threads"),
        (lambda: raja.launch(raja.seq_exec, -1, 1, nothing), "`teams` must be"),
        (lambda: raja.IndexSet(3), "a list of segments"),
        (lambda: raja.cuda_exec(0), "from 1 to 1024"),
        (lambda: raja.cuda_exec(order=[0, 0]), "each axis once"),
        (lambda: raja.cuda_exec(tile=(4, 0)), "1 or more"),
        (lambda: raja.cuda_exec(debug=1), "True or False"),
        (lambda: raja.seq_exec(256), "no option `block`"),
    ],
)
def test_a_wrong_call_is_explained(call, message):
    with pytest.raises(pj.ProteusError, match=message):
        call()


def test_a_gpu_reduces_in_registers_with_no_atomic(monkeypatch):
    compilers, x = record_launches(monkeypatch), np.zeros(1000, np.float32)
    total, least = raja.ReduceSum(np.float32(0)), raja.ReduceMinLoc(np.float32(9))
    raja.forall(blocks_on_cpu, range(1 << 24), lambda i: (total.add(x[i]), least.minloc(x[i], i)))
    ptx = compilers[0]("sm_90").ptx
    assert "shfl.sync" in ptx
    assert not re.search(r"\b(atom|red)\.|\.local|\.f64", ptx)


def test_the_interpreter_runs_a_loop(capsys):
    pj.configure(interpret=True)
    solver, scale = Solver(raja.seq_exec), pj.jit_variable(2.0)
    solver.dt = 0.5
    solver.step()
    view = raja.View(solver.state["x"], range(-1, 49))
    show = lambda i: print(i, scale * view[i], pj.in_kernel())
    raja.forall(raja.parallel_exec, range(1), lambda _: raja.forall(raja.seq_exec, (-1,), show))
    assert (solver.total.get(), capsys.readouterr().out) == (50.0, "-1 2.0 True\n")
    assert pj.stats().compiles == 0


@pytest.mark.gpu
def test_loops_follow_a_stream_and_can_wait():
    cupy = pytest.importorskip("cupy")
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        x, total = cupy.zeros(1 << 20), raja.ReduceSum(0.0)

        def slow(i):
            for _ in range(20_000):
                x[i] = pj.fma(x[i], 0.5, 1.0)

        raja.forall(raja.cuda_exec(stream=stream, wait=True), range(len(x)), slow)
        assert stream.done
        x.fill(0)
        raja.forall(raja.cuda_exec(stream=stream), range(len(x)), slow)
        raja.forall(raja.cuda_exec(stream=stream), range(len(x)), lambda i: total.add(x[i]))
    assert total.get() == 2 << 20


def test_a_stencil_and_a_sum_are_vectorized_on_a_cpu(monkeypatch):
    compilers, x, out = record_launches(monkeypatch), np.zeros(1000), np.zeros(1000)
    total = raja.ReduceSum(0.0)

    def stencil(i):
        out[i] = x[i - 2] + x[i + 2]

    for policy in (raja.seq_exec, raja.parallel_exec):
        raja.forall(policy, range(2, 998), stencil)
    raja.forall(raja.parallel_exec, range(1000), lambda i: total.add(x[i]))
    for compile_for in compilers:
        ir = compile_for("cpu").ir
        assert re.search(r"fadd <\d+ x double>", ir)
        assert "gather" not in ir
    assert len(compilers) == 3


@each_policy
def test_a_loop_inside_a_body_runs_in_order_under_any_policy(policy):
    sums, columns = placed(policy, np.ones((40, 6)), np.uint8([5, 1]))
    total = raja.ReduceSum(0)

    def along(row):
        def step(column):
            sums[row, column] += sums[row, column - 1]

        raja.forall(policy, range(1, 6), step)
        raja.forall(raja.seq_exec, columns, lambda column: total.add(column * 100))

    raja.forall(policy, range(40), along)
    assert (fetched(sums) == np.arange(1, 7)).all()
    assert total.get() == 40 * 600


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda i: raja.kernel(raja.seq_exec, (range(2),), nothing), "call raja.kernel"),
        (lambda i: raja.launch(raja.seq_exec, 1, 1, nothing), "call raja.launch"),
        (lambda i: raja.sort_pairs(raja.seq_exec, i, i), "call raja.sort_pairs"),
        (lambda i: raja.exclusive_scan(raja.seq_exec, i), "call raja.exclusive_scan"),
        (lambda i: raja.ReduceSum(0.0), "Make it before the launch"),
    ],
)
def test_what_only_python_can_do_is_refused_in_a_body(body, message):
    with pytest.raises(pj.CompileError, match=message):
        raja.forall(raja.seq_exec, range(1), body)


@pytest.mark.own_process
def test_a_graph_cannot_capture_work_on_memory_that_is_used_again(fake_driver):
    stream, x, total = 1 << 30, pj.device_array(4), raja.ReduceSum(0.0)
    theirs, named = Interface(x, stream=stream), raja.cuda_exec(stream=stream)
    fake_driver.set(capturing=stream)
    for call in (
        lambda: raja.forall(named, range(4), lambda i: total.add(1.0)),
        lambda: raja.forall(raja.cuda_exec, range(4), lambda i: total.add(theirs[i])),
        lambda: raja.launch(named, 1, 1, lambda team: total.add(x[0])),
        lambda: raja.forall(named, [0, 1], lambda i: x[i]),
        lambda: raja.inclusive_scan(named, x, op="max"),
        lambda: raja.sort(named, x),
    ):
        with pytest.raises(pj.LaunchError, match="cannot be captured in a CUDA graph"):
            call()
    assert not fake_driver.calls("launch", "capture broken")

    raja.forall(named, raja.ListSegment([0, 1]), lambda i: x[i])
    raja.forall(raja.cuda_exec(stream=stream + 16), range(4), lambda i: total.add(theirs[i]))
    assert [launch.stream for launch in fake_driver.calls("launch")] == [stream, stream + 16]


@pytest.mark.gpu
def test_a_graph_replays_a_loop_and_outlives_the_refusal_of_a_reducer():
    torch = pytest.importorskip("torch")
    x, total = torch.zeros(1000, device="cuda"), raja.ReduceSum(0.0)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        raja.forall(raja.cuda_exec, range(1000), lambda i: raja.atomic.add(x, i, 1))
        with pytest.raises(pj.LaunchError, match="cannot be captured"):
            raja.forall(raja.cuda_exec, range(1000), lambda i: total.add(x[i]))
    graph.replay()
    graph.replay()
    raja.forall(raja.cuda_exec, range(1000), lambda i: total.add(x[i]))
    assert total.get() == 2000

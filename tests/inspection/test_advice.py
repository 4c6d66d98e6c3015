"""The advice on what to fold, in Python. kernels/benchmarks/advice.py measures its gains."""

import json
import os
import re
import sys
from typing import NamedTuple

import numpy as np
import pytest
from programs import run_program, write_program
from stats_schema import checked
from toolchains import ROOT

import proteus_py as pj
from proteus_py import raja
from proteus_py.cli import main
from proteus_py.inspection.advice.findings import advice_from
from proteus_py.inspection.advice.subjects import Whereabouts
from proteus_py.inspection.snapshot import ArgumentStats

X, WEIGHTS = np.linspace(0, 1, 1024), np.full(5, 0.2)


def blur(radius, weights, gain, offset, x, out):
    i, total = pj.grid(1), 0.0
    for k in range(2 * radius + 1):
        total += weights[k] * x[i + k]
    out[i] = gain * total + offset


def orbit(steps, x, out):
    value = x[pj.grid(1)]
    for _ in range(steps):
        value = 3.7 * value * (1 - value)
    out[pj.grid(1)] = value


def blurred(kernel, launches=40, radius=lambda step: 2, weights=lambda step: WEIGHTS):
    out = np.zeros(1000)
    for step in range(launches):
        kernel.forall(1000)(radius(step), weights(step), 0.5, float(step), X, out)
    return out


def advice(name):
    return pj.stats().advice()[name]


def seen(name):
    return {each.name: each for each in pj.stats().kernels[name].arguments}


def test_following_the_line_folds_what_matters_and_ends_the_advice():
    expected = blurred(plain := pj.kernel(blur))
    text = pj.explain(plain)
    assert "`radius` was 2 in all 40 launches that were watched, and it sets how many" in text
    assert 2 < advice("blur").likely_speedup < 8
    names = json.loads(re.search(r"Write `specialize=(.*)` in its decorator", text)[1])
    assert names == ["radius", "weights"]  # `gain` stayed the same too, and `offset` did not

    pj.reset_stats()
    assert np.array_equal(blurred(named := pj.kernel(blur, specialize=names)), expected)
    assert [*named.specializations[0].constants] == names and "Advice" not in pj.explain(named)


def test_the_stats_count_the_values_of_each_argument():
    blurred(pj.kernel(blur, specialize="gain"), radius=lambda step: step % 3)
    checked(pj.stats().to_dict())
    assert {n: (a.first, a.values, a.watched, a.folded_by) for n, a in seen("blur").items()} == {
        "radius": ("0", 3, 40, None),
        "weights.shape": ("(5,)", 1, 40, None),
        "weights": ("<40 bytes>", 1, 40, None),
        "gain": ("0.5", 1, 40, "gain"),
        "offset": ("<float>", 33, 40, None),
        "x.shape": ("(1024,)", 1, 40, None),
        "out.shape": ("(1000,)", 1, 40, None),
    }


def test_only_the_first_launches_are_watched():
    blurred(pj.kernel(blur), 300, radius=lambda step: 2 if step < 256 else 1)
    assert (seen("blur")["radius"].watched, seen("blur")["radius"].values) == (256, 1)


def test_a_table_that_changes_in_place_is_not_suggested():
    weights = WEIGHTS.copy()
    blurred(pj.kernel(blur), weights=lambda step: np.add(weights, 1, out=weights))
    assert advice("blur").names == ["radius"]


def test_one_launch_says_nothing_of_what_stays_the_same():
    blurred(kernel := pj.kernel(blur), 1)
    assert "Advice" not in pj.explain(kernel)


@pytest.mark.parametrize(("steps", "names"), [(4, ["steps"]), (5000, [])])
def test_only_a_short_loop_gains_from_its_count(steps, names):
    kernel = pj.kernel(orbit)
    for _ in range(3):
        kernel.forall(8)(steps, X, np.zeros(8))
    assert advice("orbit").names == names


def test_named_arguments_that_gain_nothing_or_keep_changing_are_pointed_out():
    kernel = pj.kernel(blur, specialize=["radius", "gain", "offset"], jit="auto")
    with pytest.warns(pj.ProteusWarning, match="`offset` keeps changing"):
        blurred(kernel, 80)
    own, text = advice("blur"), pj.explain(kernel)
    assert (own.kept, own.useless, own.changing) == (["radius"], ["gain"], ["offset"])
    assert "Folding `gain` is likely to gain nothing" in text
    assert "`offset` keeps changing, and each new value costs a compile. Take it out" in text


class Grid(NamedTuple):
    columns: int
    spacing: float


def test_a_member_is_named_by_its_path_beside_what_is_named_already():
    @pj.function(specialize="rows")
    def total(grid, rows, count):
        result = 0.0
        for i in range(count):
            result += grid.spacing * (i // grid.columns % rows)
        return result

    for _ in range(3):
        total(Grid(7, 0.5), 3, 1000)
    assert 'Write `specialize=["rows", "grid.columns"]`' in pj.explain(total)


def test_the_stats_hold_no_data_of_the_arguments_that_are_not_folded():
    @pj.kernel(specialize="shown")
    def mix(seed, price, steps, shown, debt, out):
        for _ in range(steps):
            out[0] = out[0] * price + seed + shown + debt

    for _ in range(3):
        mix[1, 1](987654321987, 0.8125, 20_000_000, 0.375, -7, np.zeros(1))
    firsts = [each.first for each in seen("mix").values()]
    assert firsts == ["<large>", "<float>", "<large>", "0.375", "-7", "(1,)"]
    assert not re.search(r"987654321987|0\.8125", json.dumps(pj.stats().to_dict()))
    assert "steps" not in advice("mix").names  # the loop is still known to be long


def test_a_member_that_a_loop_of_raja_captures_gets_a_line_that_runs():
    grid, out = Grid(7, 0.5), np.zeros(1000, np.int64)

    def body(i):
        out[i] = i % grid.columns

    for _ in range(3):
        raja.forall(raja.seq_exec, range(1000), body)
    text, scope = pj.stats().explain(), {"grid": grid, "pj": pj}
    exec(re.search("Write `(.*)` before", text)[1], scope)
    assert scope["grid_columns"] == 7 and "new variable in place of `grid.columns`" in text


def test_a_program_that_a_stats_file_names_is_not_read_if_it_is_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "app")
    arguments = [ArgumentStats("n", "integer", "7", 1, 50, None)]
    own = advice_from("f", "c++", arguments, Whereabouts([], [], str(tmp_path / "app")))
    assert own.unjudged == ["n"]


def test_a_file_gives_the_same_advice_while_a_cache_has_the_code(tmp_path, cache_dir):
    source = """
        @pj.kernel
        def bucket(buckets, keys):
            keys[pj.grid(1)] %= buckets
        for _ in range(5):
            bucket.forall(1000)(7, np.arange(1000))
        print(pj.stats().advice()["bucket"].likely_speedup)
    """
    path = tmp_path / "stats.json"
    (likely,) = run_program(write_program(tmp_path / "app.py", source), PROTEUS_STATS=path)
    own = pj.read_stats(path).advice()["bucket"]
    assert (own.names, own.likely_speedup) == (["buckets"], float(likely))
    cache_dir.rename(tmp_path / "moved")
    assert (
        "stayed the same.\n    What folding would gain is unknown" in pj.read_stats(path).explain()
    )


def test_it_needs_no_disk_cache():
    pj.configure(disk_cache=False)
    blurred(pj.kernel(blur))
    assert advice("blur").names == ["radius", "weights"]


def test_a_loop_of_raja_shows_only_the_names_of_its_body():
    out, power, total = np.zeros(1024), 3, raja.ReduceSum(0.0)

    def body(i):
        product = 1.0
        for _ in range(power):
            product *= X[i] + out[i]
        out[i] = product

    @pj.kernel
    def gather(x):  # as a kernel of the layer is called
        x[0] = 1

    for start in 1, 2, 2:
        raja.forall(raja.seq_exec, range(start, 1024), body)
    raja.forall(raja.parallel_exec, range(1, 1024), lambda i: total.add(out[i]))
    assert total.get() > 0
    gather[1, 1](out)
    stats = pj.stats()
    assert not re.search(r"segments|sizes\b|reducers[:\[]|partials", json.dumps(stats.to_dict()))
    assert stats.kernels["gather"].launches == 1 and stats.kernels["<raja>"].launches >= 1
    assert "<raja>" not in stats.table()
    assert "because the loop's range, policy or reducers changed" in stats.explain()
    assert "Write `power = pj.jit_variable(power)` before" in stats.explain()


def test_a_loaded_function_gets_the_spelling_of_load(clang):
    source = """__attribute__((annotate("jit"))) void wrap(int m, int n, int *x) {
        for (int i = 0; i < n; i++) x[i] = i % m;
    }"""
    wrap = pj.load(source=source, language="c").wrap
    for _ in range(3):
        wrap(7, 1000, np.zeros(1000, np.int32))
    assert 'Add `["m"]` to `specialize` in the call of `pj.load`' in pj.explain(wrap)


@pytest.mark.own_process
def test_kernels_on_a_gpu_get_advice_from_python_and_from_cuda_source(fake_driver):
    source = """extern "C" __global__ void wrap(float gain, int m, int rows, float *x) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        x[i] = gain * (i / m % rows);
    }"""
    wrap, kernel = pj.load(source=source).wrap, pj.kernel(blur)
    x, weights, singles = pj.device_array(1024), pj.device_array(5), pj.device_array(64, np.float32)
    for step in range(6):
        wrap[2, 32](0.5, 7, 9, singles)
        kernel.forall(1000)(2, weights, 0.5, step, x, pj.device_array(1000))
    assert advice("wrap").names == ["m", "rows"]
    assert "If its contents stay the same, pass it as a NumPy array" in pj.explain(kernel)


@pytest.mark.own_process
def test_on_a_gpu_the_data_that_a_thread_moves_limits_the_gain(fake_driver):
    @pj.kernel
    def light(m, x, y):
        y[pj.grid(1)] = x[pj.grid(1)] % m

    @pj.kernel
    def heavy(m, x, y):
        y[pj.grid(1)] = x[pj.grid(1)] % m

    chain = pj.kernel(orbit)
    for _ in range(3):
        light.forall(64)(7, *(pj.device_array(64, np.int8) for _ in "xy"))
        heavy.forall(64)(7, *(pj.device_array(64, np.int64) for _ in "xy"))
        chain.forall(64)(200, pj.device_array(64), pj.device_array(64))
    assert 1.1 < advice("heavy").speedup < 1.4 and advice("light").speedup > 1.3
    assert advice("light").speedup > 1.1 * advice("heavy").speedup
    assert not advice("orbit").is_worthwhile  # an H200 measures 1.01


def test_a_name_that_sizes_an_array_is_not_said_to_gain_nothing():
    @pj.kernel(specialize=["n", "gain"])
    def scratch(n, gain, out):
        cells = pj.local_array(n, np.float64)
        cells[0] = gain
        out[0] = cells[0]

    scratch[1, 1](4, 0.5, np.zeros(1))
    assert (advice("scratch").kept, advice("scratch").useless) == (["n"], ["gain"])


def test_only_a_trial_runs_a_settled_program_again_to_measure_the_advice(
    fake_library, tmp_path, capfd
):
    """The driver says that code takes 4 µs, or 1 µs once `buckets` is folded."""
    source = """
        import ctypes, itertools
        sys.path.append(sys.argv[2])
        from fake_cuda import FakeDriver
        driver = FakeDriver(sys.argv[1])
        table = (ctypes.c_int * 64).in_dll(ctypes.CDLL(sys.argv[1]), "fake_microseconds")
        numbers, load = itertools.count(), pj.Specialization._load

        def load_with_time(self, *where):
            table[next(numbers)] = 1 if "buckets" in self.constants else 4
            return load(self, *where)

        pj.Specialization._load = load_with_time

        @pj.kernel
        def bucket(buckets, keys):
            keys[pj.grid(1)] %= buckets

        keys = pj.device_array(32, np.int64)
        for _ in range(3):
            bucket[1, 32](7, keys)
        print(pj.stats().advice()["bucket"].measured_speedup)
    """
    program, arguments = write_program(tmp_path / "app.py", source), [fake_library, ROOT / "tests"]
    command = ["--", sys.executable, str(program), *map(str, arguments)]
    assert main(["tune", *command]) == 0
    out, runs = capfd.readouterr()
    assert "Folding `buckets` is likely to make the kernel about" in out and "tune --trial" in out
    assert "running the program again" not in runs
    assert main(["tune", *command]) == 0
    assert capfd.readouterr().out.count("None\n") == 1  # which each run prints
    assert main(["tune", "--trial", *command]) == 0
    out = capfd.readouterr().out
    assert "Folding `buckets` made the kernel 4.0 times as fast" in out and "--trial" not in out
    assert float(*run_program(program, *arguments)) == pytest.approx(4)


def test_tune_ends_for_a_kernel_with_nothing_to_fold():
    kernel, out = pj.kernel(orbit, jit="auto"), np.zeros(8)
    pj.configure(jit="tune")
    for _ in range(20_000):
        kernel.forall(8)(4, X, out)
    (choice,) = kernel.choices
    assert choice.settled and choice.outcomes["folded"] == "same code"

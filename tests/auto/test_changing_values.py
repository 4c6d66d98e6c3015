"""Values that keep changing, and `specialize="auto"`."""

import gc
import math
import pickle
import weakref

import numpy as np
import pytest

import proteus_py as pj
from proteus_py.compiler.analysis.worth_folding import offsets_worth_folding
from proteus_py.dispatch import dispatcher, specializations


def mix(step, power, table, out):
    i = pj.grid(1)
    if i < len(out):
        out[i] = step + table[i % 2] ** power


def run_mix(kernel, step=0, power=2, table=(3, 4), size=4):
    out = np.zeros(size, int)
    kernel[1, 64](step, power, np.array(table), out)
    assert out.tolist() == [step + table[i % 2] ** power for i in range(size)]


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("step", lambda n: {"step": n}),
        ("table", lambda n: {"table": (n, 1)}),
        ("out.shape", lambda n: {"size": n % 60 + 2}),
    ],
)
def test_a_changing_value_is_named_once_and_the_others_stay_folded(name, given, monkeypatch):
    names = ["step", "power", "table", "out.shape"]
    kernel = pj.kernel(mix, specialize=names)
    with pytest.warns(pj.ProteusWarning, match=f"mix: `{name}` keeps changing") as warned:
        for n in range(100):
            run_mix(kernel, **given(n))
    assert (len(warned), warned[0].filename) == (1, __file__)
    assert pj.wait() and pj.stats().compiles <= 6
    assert [set(choice.constants) for choice in kernel.choices] == [set(names) - {name}]

    monkeypatch.setattr(dispatcher.Dispatcher, "_entry", None)  # Python is not asked again
    for n in range(100, 300):
        run_mix(kernel, **given(n))
    monkeypatch.undo()

    pj.configure(jit="auto", candidate="folded")
    run_mix(kernel, **given(1000))
    code = kernel.specializations[-1]
    assert (set(code.constants), code.launches > 0) == (set(names) - {name}, True)


def test_the_fields_of_a_tuple_are_watched_one_by_one():
    function = pj.function(lambda pair: pair[0] // pair[1], specialize="pair")
    with pytest.warns(pj.ProteusWarning, match=r"`pair\[0\]` keeps changing"):
        assert [function((n, 3)) for n in range(100)] == [n // 3 for n in range(100)]
    assert [choice.constants for choice in function.choices] == [{"pair[1]": 3}]


def test_a_changing_grid_is_left_to_run_time():
    @pj.kernel
    def sizes(out):
        out[0] = pj.grid_size(1)

    out = np.zeros(1, int)
    with pytest.warns(pj.ProteusWarning, match="the grid's size along x keeps changing"):
        for blocks in range(1, 100):
            sizes[blocks, 2](out)
            assert out[0] == 2 * blocks
    assert (pj.wait(), pj.stats().compiles, len(sizes.choices)) == (True, 1, 1)


def test_a_kernel_that_is_made_anew_for_each_launch_is_watched_as_one():
    with pytest.warns(pj.ProteusWarning, match="`n` keeps changing") as warned:
        for n in range(50):
            assert pj.function(lambda n: n + 1, specialize="n")(n) == n + 1
    assert len(warned) == 1
    assert pj.wait() and pj.stats().compiles <= 5


def test_a_value_that_sizes_a_shared_array_stays_folded(target):
    @pj.kernel(specialize=["size", "step"])
    def reverse(size, step, out):
        shared = pj.shared_array(size, np.int64)
        shared[pj.thread_idx.x] = pj.thread_idx.x + step
        pj.sync_threads()
        out[pj.thread_idx.x] = shared[size - 1 - pj.thread_idx.x]

    def run(size, step):
        out = pj.device_array(size, np.int64) if target.is_gpu else np.zeros(size, np.int64)
        reverse[1, size](size, step, out)
        result = out.to_host() if target.is_gpu else out
        assert result.tolist() == list(range(step, step + size))[::-1]

    with pytest.warns(pj.ProteusWarning, match="`step` keeps changing") as warned:
        for step in range(100):
            run(4, step)
        assert pj.wait() and pj.stats().compiles <= 6
        for size in range(1, 7):
            run(size, 100 + size)
    assert len(warned) == 1


def test_forgotten_code_is_freed_and_stays_in_the_stats(monkeypatch):
    pj.configure(jit="always")
    monkeypatch.setattr(dispatcher, "MOST_KEPT", 2)
    monkeypatch.setattr(specializations._memory, "_most", 2)
    function = pj.function(lambda n: -n, specialize="n")
    function(0)
    first = weakref.ref(function.specializations[0])
    assert [function(n) for n in (1, 2, 0)] == [-1, -2, 0]
    gc.collect()
    assert (first(), len(function.specializations)) == (None, 2)
    assert (pj.stats().launches, pj.stats().compiles) == (4, 3)


def test_a_value_matters_if_it_decides_divides_or_feeds_a_function():
    @pj.function
    def divided(a, b):
        return a // b

    @pj.function
    def uses(count, divisor, mode, angle, dividend, factor, stored, unused, out):
        for i in range(count):
            out[i] = factor * divided(dividend, divisor) + math.sin(angle)
        if mode:
            out[0] = stored

    code = uses.compile(1, np.uint32(1), True, 1.0, np.uint32(1), 1.0, 1.0, 1, np.zeros(1))._code
    offsets = offsets_worth_folding(code)
    names = {p.name for p in code.parameters if p.offset in offsets and "." not in p.name}
    assert names == {"count", "divisor", "mode", "angle"}


@pytest.mark.filterwarnings("error")
def test_auto_folds_what_stays_the_same_and_says_nothing_of_the_rest():
    @pj.kernel(specialize="auto", jit="always")
    def smear(step, taps, gain, weights, out):
        result = 0.0
        for k in range(taps):
            result += weights[k]
        out[pj.grid(1)] = gain * result + pj.grid(1) % step

    def run(step, weights, out):
        expected = 2.0 * weights[:3].sum() + np.arange(len(out)) % step
        smear.forall(len(out))(step, 3, 2.0, weights, out)
        assert np.array_equal(out, expected)
        return set(smear.specializations[-1].constants) - {"out.shape"}

    weights, out = np.arange(3.0), np.zeros(8)
    assert run(1, weights, out) == {"step", "taps", "weights"}
    assert [run(step, weights, out) for step in range(2, 30)][-1] == {"taps", "weights"}
    assert run(30, np.ones(10_000), out) == {"taps"}
    assert pj.stats().compiles == 6
    assert pickle.loads(pickle.dumps(smear)).compile(1, 3, 2.0, weights, out).constants["taps"] == 3


def test_auto_takes_no_array_for_a_table_if_the_kernel_writes_over_it():
    @pj.function(specialize="auto")
    def shift(source, out):
        for i in range(len(out)):
            out[i] = source[i]

    array = np.arange(4.0)
    assert "source" not in shift.compile(array[:3], array[1:]).constants
    shift(array[:3], array[1:])
    assert array.tolist() == [0, 0, 0, 0]

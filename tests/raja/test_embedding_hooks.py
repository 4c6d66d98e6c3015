import ast
import copy
import math
import pickle
import types
from collections.abc import Iterable, Sized
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import proteus_py as pj
from proteus_py import deferred, raja


def call_into(function, out):
    out[pj.grid(1)] = function(pj.grid(1))


def test_the_layer_uses_only_names_that_are_public():
    home, used = Path(raja.__file__).parent, {"pj": set(), "deferred": set()}
    modules = {"proteus_py": "pj", "proteus_py.deferred": "deferred"}
    for file in home.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in used:
                used[node.value.id].add(node.attr)
            elif isinstance(node, ast.ImportFrom) and node.level:
                assert node.level <= len(file.relative_to(home).parts), file
            elif isinstance(node, ast.ImportFrom) and "proteus_py" in node.module:
                used[modules[node.module]] |= {each.name for each in node.names}
    assert "substitute" in used["pj"] and used["pj"] <= {*pj.__all__, "deferred"}
    assert "run_queued" in used["deferred"] and used["deferred"] <= set(deferred.__all__)


def test_a_marked_value_acts_as_itself_in_python():
    n, dt, table = map(pj.jit_variable, (6, 0.5, np.arange(3.0)))
    assert (n + 1, 1 - n, n * dt, 2**n, -n, divmod(20, n), n // 4) == (7, -5, 3, 64, -6, (3, 2), 1)
    assert (len(range(n)), np.zeros(n).size, f"{dt:.2f}", math.sqrt(dt * 8)) == (6, 6, "0.50", 2)
    assert isinstance(n, int) and n == 6 and n < 7 and {6: "six"}[n] == "six"
    assert (np.ones(2, np.float32) * dt).dtype == (dt * np.float32(1)).dtype == np.float32
    assert np.where(True, dt, np.float32(1)).dtype == np.result_type(dt, np.float32) == np.float32
    assert (pow(n, 2, 5), np.concatenate([table, table]).size) == (1, 6)
    assert not isinstance(n, Sized | Iterable) and not callable(dt) and 2 in table
    table += 1
    table[0] = 9
    assert (table.sum(), list(table), table.shape) == (14, [9, 2, 3], (3,))
    for marked in (table, copy.deepcopy(dt), pickle.loads(pickle.dumps(n))):
        assert pj.jit_variable(marked) is marked
    n += 1
    assert type(n) is int


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_a_marked_number_still_works_on_the_arrays_of_a_gpu_library(name):
    library, dt = pytest.importorskip(name), pj.jit_variable(0.5)
    x = library.ones(3, dtype=library.float32, **({"device": "cuda"} if name == "torch" else {}))
    x *= dt
    total = x * dt + dt * x + library.multiply(x, dt)
    assert len(x[: pj.jit_variable(2)]) == len(library.zeros(pj.jit_variable(2))) == 2
    assert (total.dtype, total.tolist()) == (library.float32, [0.75] * 3)


def test_marks_are_folded_wherever_they_are_and_by_their_bits(target):
    class Rates(NamedTuple):
        fast: float
        slow: float

    @pj.kernel
    def combine(a, rates, out):
        out[0] = math.copysign(rates.fast + rates.slow, a)

    out = np.zeros(1)
    for a, slow in ((0.0, 1.0), (0.0, 2.0), (-0.0, 3.0)):
        target.forall(combine, 1, pj.jit_variable(a), (Rates(pj.jit_variable(8), slow)), out)
        assert out[0] == math.copysign(8 + slow, a)
    ran = [(repr(code.constants), code.launches) for code in combine.specializations]
    assert [pair for pair in ran if pair[1]] == [
        ("{'a': 0.0, 'rates.fast': 8}", 2),
        ("{'a': -0.0, 'rates.fast': 8}", 1),
    ]


def test_a_mark_sizes_an_array_even_in_generic_code_and_is_a_constant_to_a_kernel():
    size, out = pj.jit_variable(5), np.zeros(1)
    pj.configure(jit="off")
    pj.kernel(call_into).forall(1)(lambda i: len(pj.local_array(size, np.int8)), out)
    assert out[0] == 5
    assert pj.function(lambda: size + 1)() == 6


def test_only_the_parts_of_an_object_that_are_read_are_passed():
    kernel, out = pj.kernel(call_into), np.zeros(2)
    for dt in (1.0, 2.0):
        state = {"u": np.array([3.0, 4.0]), "log": open, "n": [1, 10]}
        run = types.SimpleNamespace(clock=types.SimpleNamespace(dt=dt), unused={1, 2})
        kernel.forall(2)(lambda i: run.clock.dt * state["u"][i] * state["n"][i], out)  # noqa: B023
        assert out.tolist() == [3 * dt, 40 * dt]
    assert pj.stats().compiles == 1
    with pytest.raises(pj.CompileError, match=r"(?s)cannot read `time`.*run.clock.time"):
        kernel.forall(2)(lambda i: run.clock.time, out)


def test_an_object_that_is_used_as_a_whole_is_still_seen_to_change():
    def rate_of(thing):
        return thing.rate

    kernel, out, thing = pj.kernel(call_into), np.zeros(1), types.SimpleNamespace()
    for thing.rate in (1.0, 2.0):
        kernel.forall(1)(lambda i: rate_of(thing) + thing.rate, out)
        assert out[0] == 2 * thing.rate


def test_the_languages_own_functions_keep_their_meaning_when_captured():
    debugging, normal, out = pj.debugging, pj.random.normal, np.zeros(1)
    pj.kernel(call_into).forall(1)(lambda i: normal((1, 2, 3)) + debugging(), out)
    assert out[0] == pj.random.normal((1, 2, 3))


class Slot(pj.Placeholder):
    pass


@pytest.mark.parametrize("interpret", [False, True])
def test_placeholders_are_replaced_in_the_order_that_they_are_listed(interpret):
    @pj.kernel
    def fill(other, function, values, out):
        out[0] = pj.substitute(function, values)(0)

    def check(a, b):
        pair, out = (b, a), np.zeros(1)

        def function(i, first=b):
            return 1000 * first + 100 * a + 10 * pair[0] + pair[1]

        values = tuple({a: 1, b: 2}[slot] for slot in pj.placeholders(function))
        fill[1, 1](a, function, values, out)
        assert out[0] == 2121

    pj.configure(interpret=interpret)
    for _ in range(2):
        check(Slot(), Slot())
    assert pj.stats().compiles == (not interpret)
    with pytest.raises(pj.CompileError, match="found 0 placeholders"):
        fill[1, 1](None, lambda i: i, (1,), np.zeros(1))
    with pytest.raises(pj.LaunchError, match="more than 128"):
        pj.placeholders(tuple(Slot() for _ in range(129)))


def test_a_bound_launch_compiles_at_once_and_reads_its_captures_later():
    scale, out = 1.0, np.zeros(3)
    launch = pj.kernel(call_into).forall(3).bind(lambda i: scale * i, out=out)
    assert (pj.stats().compiles, pj.stats().launches) == (1, 0)
    scale = 5.0
    launch()
    assert (out.tolist(), pj.stats().compiles) == ([0, 5, 10], 1)
    with pytest.raises(pj.LaunchError, match="`out` is missing"):
        pj.kernel(call_into).forall(3).bind(abs)


def test_a_kernel_keeps_to_its_device_also_when_pickled():
    on_gpu = pickle.loads(pickle.dumps(pj.kernel(lambda x: None, device="gpu")))
    with pytest.raises(pj.LaunchError, match=r"`x` is on the host, but .* to run on the GPU"):
        on_gpu[1, 1](np.zeros(1))
    for decorate in (pj.kernel(device="tpu"), pj.function(device="cpu")):
        with pytest.raises(pj.ConfigError, match="only a kernel has a device"):
            decorate(lambda: None)


@pytest.mark.own_process
def test_the_device_of_a_value_is_that_of_its_arrays(fake_driver):
    host, there = np.zeros(1), pj.device_array(1, device=1)
    assert pj.device_in((1, lambda: host)) is None
    assert pj.device_in((host, lambda: there)) == 1
    with pytest.raises(pj.LaunchError, match="the CPU, which has no streams"):
        pj.kernel(lambda: None, device="cpu")[1, 1, 1]()

    total = raja.ReduceSum(0.0)
    fake_driver.calls()
    raja.forall(raja.cuda_exec, raja.ListSegment([0]), lambda i: total.add(there[i]))
    pj.kernel(lambda: None, device="gpu")[1, 1]()
    assert [launch.device for launch in fake_driver.calls("launch")] == [1, 0]


def test_a_layer_can_refuse_a_use_and_check_more_under_debug():
    def checked(x):
        if isinstance(x, float):
            pj.refuse("this takes no float", "pass an int")
        return -1 if pj.debugging() else x

    assert [pj.function(checked, debug=debug)(3) for debug in (False, True)] == [3, -1]
    with pytest.raises(pj.CompileError, match=r"(?s)this takes no float.*Pass an int"):
        pj.function(checked)(0.5)

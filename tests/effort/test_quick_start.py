"""A huge kernel runs a quick build while its full one is made."""

import threading

import numpy as np
import pytest
from fake_cuda import time_loads
from programs import start_program, write_program

import proteus_py as pj
from kernels import lattice
from kernels.suite.catalog import CASES
from proteus_py.dispatch.autotuner import forget_tuners
from proteus_py.dispatch.size_estimate import is_huge
from proteus_py.dispatch.specializations import forget_all

TYPES = 30
INPUTS = lattice.inputs(TYPES, 1, 3, 8)


@pytest.fixture
def track(tmp_path):
    """It is huge, though little is left once the types in use are folded."""
    pj.configure(jit="auto")
    return lattice.tracker(TYPES, tmp_path)


@pytest.fixture
def full_builds(around_compiles):
    """They start once this is set."""
    may_start = threading.Event()
    around_compiles(lambda effort, compile: (effort != "high" or may_start.wait(100)) and compile())
    yield may_start
    may_start.set()


def launches(kernel):
    return {(s.candidate, s.effort): s.launches for s in kernel.specializations if s.launches}


def tracked(target, kernel):
    after = np.zeros((6, 8))
    if target.is_gpu:
        target.forall(kernel, 8, 2, *INPUTS, after)
    else:
        kernel.forall(8)(2, *INPUTS, after)
    return after


def test_a_huge_kernel_starts_on_a_quick_build_and_is_upgraded(target, track, full_builds):
    kernel = pj.kernel(track, specialize="in_use")
    before, quick = (
        [tracked(target, kernel) for _ in range(3)],
        "medium" if target.is_gpu else "low",
    )
    assert launches(kernel) == {("folded", quick): 3}
    full_builds.set()
    assert pj.wait()
    assert np.array_equal(tracked(target, kernel), before[0])
    assert launches(kernel) == {("folded", quick): 3, ("folded", "high"): 1}
    np.testing.assert_allclose(before[2], lattice.reference(2, *INPUTS[1:]), 1e-9, 1e-15)

    forget_tuners(), forget_all()
    later = pj.kernel(track, specialize="in_use")
    tracked(target, later)
    assert [(s.effort, s.origin) for s in later.specializations if s.launches] == [("high", "disk")]


def test_one_with_no_constants_keeps_its_quick_build_if_the_full_one_fails(track, around_compiles):
    def fail_in_full(effort, compile):
        if effort == "high":
            raise pj.CompileError("the compiler ended")
        return compile()

    around_compiles(fail_in_full)
    kernel, after = pj.kernel(track), np.zeros((6, 8))
    with pytest.warns(pj.ProteusWarning, match="the compiler ended"):
        for _ in range(5):
            kernel.forall(8)(2, *INPUTS, after)
            pj.wait()
    assert launches(kernel) == {("generic", "low"): 5}
    np.testing.assert_allclose(after, lattice.reference(2, *INPUTS[1:]), 1e-9, 1e-15)


@pytest.mark.parametrize(
    ("options", "effort"),
    [({}, "low"), ({"effort": "high"}, "high"), ({"effort": "medium"}, "medium")]
    + [({"jit": mode}, "high") for mode in ("always", "off", "tune")],
)
def test_only_the_defaults_start_on_a_quick_build(options, effort, around_compiles, monkeypatch):
    monkeypatch.setattr("proteus_py.dispatch.size_estimate._HUGE", 1)
    pj.configure(jit="auto")
    efforts = []
    around_compiles(lambda effort, compile: efforts.append(effort) or compile())
    assert pj.function(lambda n: 2 * n, **options)(4) == 8
    assert efforts[0] == effort


@pytest.mark.own_process
def test_a_gpu_loads_the_quick_build_and_then_the_full_one(fake_driver, track, full_builds):
    kernel = pj.kernel(track, specialize="in_use")
    arrays = [pj.to_device(array) for array in (*INPUTS[1:], np.zeros((6, 8)))]
    for _ in range(3):
        kernel.forall(8)(2, INPUTS[0], *arrays)
    assert not fake_driver.calls("timing event")
    full_builds.set()
    assert pj.wait()
    kernel.forall(8)(2, INPUTS[0], *arrays)
    assert launches(kernel) == {("folded", "medium"): 3, ("folded", "high"): 1}
    assert {s.target for s in kernel.specializations} == {"sm_90"}


@pytest.mark.own_process
@pytest.mark.parametrize(("quick", "winner"), [(6, "effort=medium"), (9, "folded")])
def test_the_full_build_stays_only_if_it_is_no_slower(
    fake_driver, track, full_builds, monkeypatch, tmp_path, quick, winner
):
    pj.configure(cache_dir=tmp_path / "own")
    time_loads(fake_driver.library, monkeypatch, lambda s: quick if s.effort == "medium" else 8)
    kernel = pj.kernel(track, specialize="in_use")
    arrays = [pj.to_device(array) for array in (*INPUTS[1:], np.zeros((6, 8)))]
    for step in range(100):
        kernel.forall(8)(2, INPUTS[0], *arrays)
        if not step:
            full_builds.set()
            assert pj.wait()
    assert kernel.choices[0].winner == winner and pj.stats().compiles == 2
    assert launches(kernel)["folded", "medium" if quick < 8 else "high"] > 80


def test_the_longest_kernels_of_the_suite_are_not_huge(monkeypatch):
    def judge(job, *_):
        raise pj.CompileError(f"huge: {is_huge(job.code)}")

    monkeypatch.setattr("proteus_py.dispatch.specializations.compile_in_worker", judge)
    for case in (CASES[name](small=True) for name in ("wave", "hexahedra", "integrals")):
        with pytest.raises(pj.CompileError, match="huge: False"):
            case.launches[0].compile(case.arguments, "cpu")


SHORT_LIVED = """
    import threading
    from proteus_py.dispatch import size_estimate, specializations, upgrade

    size_estimate._HUGE, upgrade._MARGIN = 1, 1e6  # so that no run counts as longer than the first
    real, begun = specializations.compile_in_worker, threading.Event()

    def compile_in_worker(job, *rest):
        if not job.tuning:
            print("begun", flush=True)
            begun.set()
            if sys.argv[1] != "wait":
                threading.Event().wait()
        return real(job, *rest)

    specializations.compile_in_worker = compile_in_worker
    twice = pj.function(lambda n: 2 * n)
    twice(4)
    if sys.argv[1] != "leave":
        {"wait": pj.wait, "begin": begun.wait}[sys.argv[1]]()
    print(twice(4), max(twice.specializations, key=lambda s: s.launches).effort)
"""


def test_a_program_that_ends_too_soon_stops_beginning_the_full_build_and_says_so_once(tmp_path):
    program, told = write_program(tmp_path / "short.py", SHORT_LIVED), []
    for word, expected in [
        ("begin", "begun 8 low"),
        ("leave", "8 low"),
        ("leave", "8 low"),
        ("wait", "begun 8 low"),
        ("leave", "8 high"),
    ]:
        printed, errors = start_program(program, word, PROTEUS_JIT="auto").communicate(timeout=120)
        assert " ".join(printed.split()) == expected, errors
        told.append("call pj.wait() at its end" in errors)
    assert told == [False, True, False, False, False]


def test_an_interrupted_quick_build_is_begun_again(around_compiles, monkeypatch):
    def interrupt_the_first(effort, compile):
        efforts.append(effort)
        if len(efforts) == 1:
            raise KeyboardInterrupt
        return compile()

    monkeypatch.setattr("proteus_py.dispatch.size_estimate._HUGE", 1)
    around_compiles(interrupt_the_first)
    thrice, efforts = pj.function(lambda n: 3 * n, jit="auto"), []
    with pytest.raises(KeyboardInterrupt):
        thrice(4)
    assert (thrice(4), efforts[:2]) == (12, ["low", "low"])

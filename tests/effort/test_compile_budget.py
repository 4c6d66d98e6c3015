"""A build that passes the budget gives way to a lower effort, and is not tried again."""

import pytest

import proteus_py as pj
from proteus_py.core import config
from proteus_py.dispatch import budget
from proteus_py.dispatch.autotuner import forget_tuners
from proteus_py.dispatch.specializations import forget_all

LIMITS = {"compile_timeout": 1e-9, "compile_memory_bytes": 1}


@pytest.fixture
def too_costly(around_compiles):
    """Makes builds at these efforts pass a limit in a real worker. Returns the efforts tried."""

    def arrange(limit, *efforts):
        tried = []

        def within_limit(effort, compile):
            tried.append(effort)
            usual = getattr(pj.config, limit)
            config.update({limit: LIMITS[limit] if effort in efforts else usual})
            try:
                return compile()
            finally:
                config.update({limit: usual})

        around_compiles(within_limit)
        return tried

    return arrange


def new_run():
    forget_tuners(), forget_all(), budget._passed.clear()
    return pj.function(lambda n: n * n, specialize="n")


def efforts_run(function):
    return [code.effort for code in function.specializations if code.launches]


@pytest.mark.parametrize("limit", LIMITS)
def test_a_build_falls_to_the_effort_that_fits_until_the_budget_is_raised(too_costly, limit):
    tried, square = too_costly(limit, "high"), new_run()
    with pytest.warns(pj.ProteusWarning, match=f"passed {limit}, so it is built with effort 'med"):
        assert square(3) == 9
    assert (tried, efforts_run(square)) == (["high", "medium"], ["medium"])

    for is_forbidden in (False, True):
        pj.configure(forbid_compile=is_forbidden)
        square = new_run()
        assert (square(3), len(tried), efforts_run(square)) == (9, 2, ["medium"])

    pj.configure(forbid_compile=False, **{limit: 2 * getattr(pj.config, limit)})
    tried, square = too_costly(limit), new_run()
    assert (square(3), tried, efforts_run(square)) == (9, ["high"], ["high"])


def test_with_no_effort_left_a_launch_raises_and_the_next_tries_only_the_lowest(too_costly):
    tried = too_costly("compile_timeout", "high", "medium", "low")
    for _ in range(2):
        with pytest.raises(pj.CompileError, match="compile_timeout"):
            new_run()(3)
    assert tried == ["high", "medium", "low", "low"]


def test_a_fold_in_the_background_falls_too(too_costly):
    pj.configure(jit="auto", compile_threads=1)
    square = new_run()
    assert (square(2), pj.wait()) == (4, True)
    too_costly("compile_timeout", "high", "medium")
    with pytest.warns(pj.ProteusWarning, match="with effort 'low'"):
        assert (square(3), pj.wait()) == (9, True)
    assert {square(3) for _ in range(1000)} == {9}
    (fold,) = (code for code in square.specializations if code.constants == {"n": 3})
    assert fold.effort == "low" and fold.launches


def test_a_compile_error_is_not_tried_at_other_efforts(around_compiles):
    tried = []

    def refuse(effort, _):
        tried.append(effort)
        raise pj.CompileError("LLVM refuses the IR of compile_timeout")

    around_compiles(refuse)
    with pytest.raises(pj.CompileError, match="LLVM refuses"):
        new_run()(3)
    assert tried == ["high"]

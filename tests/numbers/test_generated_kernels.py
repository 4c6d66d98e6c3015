"""For generated kernels and arguments, the interpreter, generic and specialized code all agree.

For a long run on new kernels: pytest tests/numbers -k generated --hypothesis-profile=long
"""

import numpy as np
import pytest
from edge_values import assert_same_bits, define, interpreting
from generated_kernels import THREADS, cases
from hypothesis import assume, given, reject, settings

import proteus_py as pj

_PROFILE = "long" if settings.get_current_profile_name() == "long" else "quick"


def outputs_of(case):
    return {name: np.zeros(shape, class_) for name, (class_, shape) in case.outputs.items()}


@settings(settings.get_profile(_PROFILE))
@given(case=cases())
def test_interpreted_generic_and_specialized_kernels_give_the_same_bits(target, case):
    function, expected = define(case.source), outputs_of(case)
    try:
        with interpreting():
            pj.kernel(function).forall(THREADS)(**case.inputs, **expected)
    except pj.CompileError as error:
        assume("is out of range for" not in str(error))  # literals can add up to too much
        raise
    except pj.LaunchError as error:
        assert "OverflowError" in str(error)
        if not target.is_gpu:  # a GPU would not outlive it
            kernel = pj.kernel(function, specialize=case.folded)
            with pytest.raises(pj.LaunchError, match="OverflowError"):
                kernel.forall(THREADS)(**case.inputs, **outputs_of(case))
        reject()

    for jit, folded in (("off", []), ("always", case.folded)):
        kernel, actual = pj.kernel(function, specialize=folded, jit=jit), outputs_of(case)
        target.forall(kernel, THREADS, **case.inputs, **actual)
        (ran,) = (s for s in kernel.specializations if s.launches)
        assert sorted(ran.constants) == sorted(folded)
        for name in expected:
            assert_same_bits(actual[name], expected[name], f"{name} with jit={jit}")

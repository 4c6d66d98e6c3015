"""For generated kernels with barriers and warp operations, the interpreter is the oracle."""

import pytest
from edge_values import assert_same_bits, define, interpreting
from generated_blocks import case
from targets import Target

import proteus_py as pj


def results(kernel, made):
    arguments = made.arguments()
    launcher = kernel.forall(made.count, made.block) if made.count else kernel[2, made.block]
    launcher(*arguments)
    return arguments[2:]


@pytest.mark.parametrize("seed", range(12))
def test_compiled_blocks_give_the_interpreter_s_bits(seed):
    made = case(seed)
    function = define(made.source)
    with interpreting():
        expected = results(pj.kernel(function), made)
    options = {"jit": "always", "specialize": ["n"]} if seed % 2 else {"jit": "off"}
    for actual, wanted in zip(results(pj.kernel(function, **options), made), expected, strict=True):
        assert_same_bits(actual, wanted, f"{made.block}, {made.count}\n{made.source}")


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(12))
def test_a_gpu_s_blocks_give_the_interpreter_s_bits(seed):
    made = case(seed, is_whole=True)
    function, arguments = define(made.source), made.arguments()
    with interpreting():
        expected = results(pj.kernel(function), made)
    Target("gpu").launch(
        pj.kernel(function, specialize=["n"] * (seed % 2)), 2, made.block, *arguments
    )
    for actual, wanted in zip(arguments[2:], expected, strict=True):
        assert_same_bits(actual, wanted, f"{made.block}\n{made.source}")

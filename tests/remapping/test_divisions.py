"""A division by a folded double gives the quotient's bits, and loads go ahead of a division."""

import math
import random

import numpy as np
import pytest
from ptx_builds import build, parameters
from ptx_machine import Machine

from proteus_py.core.native import ENTRY

TEXT = """
extern "C" __global__ void divide(double *out, const double *in, double by) {
    out[threadIdx.x] = in[threadIdx.x] / by;
}
extern "C" __global__ void twice(float *out, const float *in, int n) {
    float first = in[threadIdx.x] / in[0];
    out[threadIdx.x] = first + in[threadIdx.x + n];
}"""
THREADS = 128
EDGES = [
    0,
    math.inf,
    math.nan,
    5e-324,
    2.2e-308,
    1.7e308,
    *(2.0**n for n in (-701, -700, 699, 700)),
]


@pytest.fixture(scope="module")
def built(nvcc, tmp_path_factory):
    return build(nvcc, tmp_path_factory.mktemp("divisions"), TEXT)


def near_ties(divisor):
    """Dividends whose quotients lie as near to halfway between two doubles as any do."""
    odd = abs(divisor).as_integer_ratio()[0]
    odd //= odd & -odd
    for bits in (53, 54):
        for rest in range(-41, 42, 2):
            halfway = rest * pow(odd, -1, 1 << bits) % (1 << bits) | 1 << 53
            dividend = (halfway * odd - rest) >> bits
            if dividend.bit_length() <= 53:
                yield float(dividend)


@pytest.mark.parametrize("divisor", [3.0, -0.1, math.pi, 2 - 2**-52, 1 + 2**-52, 7e59, 3e-60])
def test_a_quotient_has_its_bits(built, worker, divisor):
    rng = random.Random(0)
    given = [*EDGES, *(-each for each in EDGES), *[*near_ties(divisor)][:84]]
    given += [rng.uniform(-2, 2) * 2.0 ** rng.randrange(-760, 760) for _ in range(THREADS)]
    dividends, quotients, numbers = (
        np.array(given[:THREADS]),
        np.zeros(THREADS),
        [np.float64(divisor)],
    )
    text = worker.compile(built.job("divide", numbers, THREADS)).ptx
    assert text.count("fma.rn.f64") == 2
    passed = parameters(quotients.ctypes.data, dividends.ctypes.data, numbers)
    Machine(text, [quotients, dividends]).launch(ENTRY, (1, 1, 1), (THREADS, 1, 1), passed)
    with np.errstate(all="ignore"):
        assert [*map(float.hex, quotients)] == [*map(float.hex, dividends / divisor)]


@pytest.mark.parametrize("divisor", [0.0, math.inf, 1e300, 5e-324])
def test_a_divisor_near_the_ends_of_the_range_is_left_to_the_gpu(built, worker, divisor):
    assert "fma" not in worker.compile(built.job("divide", [np.float64(divisor)], THREADS)).ptx


def test_a_load_does_not_wait_for_a_division(built, worker):
    def loads_before_division(text):
        return text.partition("div.rn.f32")[0].count("ld.global")

    assert loads_before_division(str(built.module.excerpt("twice"))) == 2
    ours = worker.compile(built.job("twice", [np.int32(500)], THREADS)).ptx
    assert loads_before_division(ours) == 3

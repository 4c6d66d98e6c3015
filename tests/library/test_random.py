"""pj.random."""

import math
import warnings

import numpy as np
import pytest
from edge_values import interpreting

import proteus_py as pj

# Counter, key and output of Philox4x32-10, as published with Random123.
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((0xFFFFFFFF,) * 4, (0xFFFFFFFF,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


def test_bits_are_the_known_answers_of_philox(target):
    @pj.kernel
    def blocks(states, out):
        i = pj.grid(1)
        out[i] = pj.random.bits(states[i])

    rows = [(*key, *counter[2:], *counter[:2]) for counter, key, _ in KNOWN_ANSWERS]
    states, out = np.array(rows, "<u4").view("<u8"), np.zeros((3, 4), np.uint32)
    expected = [answer for *_, answer in KNOWN_ANSWERS]
    assert [pj.random.bits(tuple(map(int, state))) for state in states] == expected
    target.forall(blocks, 3, states, out)
    np.testing.assert_array_equal(out, expected)


def each_kind(state):
    return (
        pj.random.uniform(state),
        pj.random.uniform(state, pj.f32),
        pj.random.normal(state),
        pj.random.normal(state, dtype=pj.f32),
        pj.random.integers(state, -3, 1000),
    )


@pytest.mark.parametrize("options", [{}, {"jit": "off"}, {"fastmath": True}, {"fuse": True}])
def test_every_target_and_mode_draws_what_plain_python_does(target, options):
    @pj.kernel(specialize=["seed"], **options)
    def draw(seed, out):
        i = pj.grid(1)
        out[i] = each_kind((seed, i, 7))

    out = np.zeros((300, 5))
    target.forall(draw, len(out), -12345, out)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        expected = [each_kind((-12345, i, 7)) for i in range(len(out))]
    np.testing.assert_array_equal(out, expected)
    types = [np.float64, np.float32, np.float64, np.float32, int]
    assert list(map(type, expected[0])) == types
    assert list(map(type, pj.function(each_kind)((1, 2, 3)))) == types


def test_the_interpreter_draws_the_same_numbers():
    @pj.kernel
    def draw(states, out):
        out[pj.grid(1)] = each_kind(states[pj.grid(1)])

    compiled, interpreted = np.zeros((2, 8, 5))
    draw.forall(8)(pj.random.states(8, -1), compiled)
    with interpreting():
        draw.forall(8)(pj.random.states(8, -1), interpreted)
    assert sum(s.launches for s in draw.specializations) == 1
    np.testing.assert_array_equal(compiled, interpreted)


def test_a_row_of_states_goes_on_where_the_last_launch_stopped(target):
    @pj.kernel
    def draw(states, out):
        i = pj.grid(1)
        for k in range(out.shape[1]):
            out[i, k] = pj.random.uniform(states[i], out.dtype)

    states = pj.random.states(40, seed=2**64 - 5, first_stream=100)
    first, second = np.zeros((2, 40, 3), np.float32)
    target.forall(draw, 40, states, first)
    target.forall(draw, 40, states, second)
    expected = [[pj.random.uniform((-5, 100 + i, k), pj.f32) for k in range(6)] for i in range(40)]
    np.testing.assert_array_equal(np.hstack([first, second]), expected)
    assert pj.random.uniform(states[0]) == pj.random.uniform((-5, 100, 6))
    assert states[:2, 2].tolist() == [7, 6]


def distance_from(cdf, sample):
    """Kolmogorov's statistic. A true sample exceeds 1.95 once in a thousand."""
    ranks = (np.arange(len(sample)) + 0.5) / len(sample)
    return np.abs(cdf(np.sort(sample)) - ranks).max() * math.sqrt(len(sample))


def test_draws_have_their_distributions(target):
    @pj.kernel
    def draw(out, words):
        i = pj.grid(1)
        out[i], words[i] = (
            each_kind((2024, i % 500, i // 500)),
            pj.random.bits((2024, i % 500, i // 500)),
        )

    out, words = np.zeros((100_000, 5)), np.zeros((100_000, 4), np.uint32)
    target.forall(draw, len(out), out, words)
    for uniform in out.T[:2]:
        assert 0 <= uniform.min() < uniform.max() < 1
        assert distance_from(lambda x: x, uniform) < 1.95
        for neighbour in (1, 500):  # the next stream, and the next counter
            assert abs(np.corrcoef(uniform[neighbour:], uniform[:-neighbour])[0, 1]) < 0.012
    for normal in out.T[2:4]:
        assert distance_from(np.vectorize(lambda x: math.erfc(-x / 2**0.5) / 2), normal) < 1.95
    assert set(out[:, 4]) == set(range(-3, 1000))

    # The polynomials are as good as the functions that they stand for.
    a, b, c, d = words.astype(np.longdouble).T
    chance, turn = (a * 2**32 + b + 0.5) / 2**64, (c * 2**32 + d + 0.5) / 2**64
    exact = np.sqrt(-2 * np.log(chance)) * np.sin(np.pi * (turn - (turn >= 0.5)))
    usual = chance < 0.9
    np.testing.assert_allclose(out[usual, 2], exact[usual], rtol=2e-15, atol=1e-15)
    np.testing.assert_allclose(out[usual, 3], exact[usual], rtol=1e-6)


@pytest.mark.parametrize(
    ("low", "high"), [(0, 1), (-7, 6), (5, 2**32 + 9), (0, 3 << 61), (-(2**63), 2**63 - 1)]
)
def test_integers_scale_all_128_bits_to_the_range(low, high):
    compiled = pj.function(lambda state, low, high: pj.random.integers(state, low, high))
    for counter in range(20):
        state = (1, 2, counter)
        fraction = int.from_bytes(np.array(pj.random.bits(state), ">u4").tobytes())
        expected = low + (fraction * (high - low) >> 128)
        assert compiled(state, low, high) == pj.random.integers(state, low, high) == expected


def test_one_bound_is_the_upper_one_and_the_range_may_not_be_empty():
    below = pj.function(lambda high: pj.random.integers((1, 2, 3), high))
    assert below(1000) == pj.random.integers((1, 2, 3), 0, 1000)
    with pytest.raises(pj.LaunchError, match="low < high"):
        below(0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda states: pj.random.uniform(states), r"states\[i\]"),
        (lambda states: pj.random.uniform(states, 0), "not a dtype"),
        (lambda states: pj.random.uniform(5), "not a state"),
        (lambda states: pj.random.uniform((1, 2)), "not a state"),
        (lambda states: pj.random.uniform((1, 2.5, 3)), "expected an integer"),
        (lambda states: pj.random.integers(states[0], 2.5), "expected an integer"),
        (lambda states: pj.random.normal(states[0], pj.f16), "only float32 and float64"),
        (lambda states: pj.random.states(4, 1), "before the launch"),
    ],
)
def test_misuse_is_refused(function, message):
    with pytest.raises(pj.CompileError, match=message):
        pj.function(function)(pj.random.states(3, 0))


@pytest.mark.parametrize("arguments", [(-1, 0), (4, 0.5), (4, None)])
def test_states_need_a_count_and_an_integer_seed(arguments):
    with pytest.raises(pj.ProteusError, match=r"pj\.random\.states"):
        pj.random.states(*arguments)

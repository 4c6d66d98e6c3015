"""The example of the README, from the decorator to the result."""

import numpy as np

import proteus_py as pj


@pj.function
def clamp(v, lo, hi):
    return min(max(v, lo), hi)


def make_smooth(**options):
    @pj.kernel(specialize=["radius", "weights", "x.shape"], **options)
    def smooth(radius, weights, x, out):
        i = pj.grid(1)
        if i < x.shape[0]:
            total = 0.0
            for k in range(-radius, radius + 1):
                total += weights[k + radius] * x[clamp(i + k, 0, x.shape[0] - 1)]
            out[i] = total

    return smooth


def test_specialized_and_generic_code_give_the_bits_that_numpy_does(target):
    x = np.random.default_rng(0).random(1000, np.float32)
    weights = np.float32([1, 2, 3, 2, 1]) / 9
    padded, expected = np.pad(x, 2, "edge"), np.float32(0)
    for k, weight in enumerate(weights):
        expected = expected + weight * padded[k : k + 1000]

    for jit, folded in (("always", {"radius", "weights", "x.shape"}), ("off", set())):
        smooth, out = make_smooth(jit=jit), np.full_like(x, np.nan)
        target.launch(smooth, 4, 256, 2, weights, x, out)
        np.testing.assert_array_equal(out, expected)
        (ran,) = (s for s in smooth.specializations if s.launches)
        assert set(ran.constants) == folded
        assert (ran.target == "cpu") != target.is_gpu
        assert (".weights" in ran.ir) != bool(folded)

"""Applies many functions to many numbers in one kernel, and compares results in ulps."""

import itertools

import ml_dtypes
import numpy as np

import proteus_py as pj

BFLOAT16 = ml_dtypes.bfloat16
FLOATS = [np.float16, BFLOAT16, np.float32, np.float64]


def finfo(dtype):
    return ml_dtypes.finfo(dtype)


def edge_floats(dtype):
    info = finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.smallest_normal, 0.5, 1, 2, 2.5, info.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def some_floats(dtype, count=150, seed=0):
    """The edges, numbers of ordinary size, and numbers of every size."""
    rng, info = np.random.default_rng(seed), finfo(dtype)
    exponents = rng.uniform(info.minexp - info.nmant, info.maxexp - 1, count // 3)
    wide = rng.choice([-1, 1], count // 3) * np.exp2(exponents)
    drawn = [rng.uniform(-1, 1, count // 3), rng.normal(0, 8, count // 3), wide]
    return np.concatenate([edge_floats(dtype), *(numbers.astype(dtype) for numbers in drawn)])


def float_pairs(dtype):
    edges = np.array(list(itertools.product(edge_floats(dtype), repeat=2)), dtype)
    shuffled = np.random.default_rng(2).permutation(some_floats(dtype, 450, seed=1))
    drawn = np.stack([some_floats(dtype, 450), some_floats(dtype, 450, seed=1)], 1)
    pairs = np.concatenate([edges, drawn, np.stack([drawn[:, 0], shuffled], 1)])
    return pairs[:, 0].copy(), pairs[:, 1].copy()


def apply_all(target, functions, out_dtype, *inputs):
    """A row of results for each function, from one launch."""
    functions, first, second = tuple(functions), inputs[0], inputs[-1]
    is_unary = len(inputs) == 1

    @pj.kernel
    def apply(xs, ys, out):
        i = pj.grid(1)
        for row, function in enumerate(functions):
            out[row, i] = function(xs[i]) if is_unary else function(xs[i], ys[i])

    out = np.zeros((len(functions), len(first)), out_dtype)
    target.forall(apply, len(first), first, second, out)
    return out


def assert_close(name, inputs, found, expected, ulps, dtype, scale=None):
    """`expected` may be more exact than `dtype`. With ulps = 0, the sign of a zero counts too."""
    info = finfo(dtype)
    with np.errstate(all="ignore"):
        found, exact = found.astype(np.float64), np.asarray(expected).astype(np.float64)
        rounded = exact.astype(dtype).astype(np.float64)
        same = (found == rounded) | (np.isnan(found) & np.isnan(rounded))
        size = np.abs(exact) if scale is None else np.fmax(scale, np.abs(exact))
        ulp = np.ldexp(float(info.eps), np.frexp(size)[1] - 1) * (size > 0)
        ulp = np.fmax(ulp, float(info.smallest_subnormal))
        error = np.abs(found.clip(float(info.min), float(info.max)) - exact)  # inf is next to max
        near = np.isfinite(exact) & (error <= (ulps + 0.5) * ulp)
    right = same | near if ulps else same
    right &= ~((found == 0) & (exact == 0)) | (np.signbit(found) == np.signbit(exact))
    wrong = [
        f"{name}{tuple(x[at] for x in inputs)} = {found[at]!r}, not {exact[at]!r}"
        for at in np.flatnonzero(~right)
    ]
    assert not wrong, "\n".join([f"{len(wrong)} wrong", *wrong[:8]])

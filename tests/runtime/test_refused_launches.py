"""Each mistake in a launch raises an error that names its cause."""

import functools
import re

import numpy as np
import pytest

import proteus_py as pj

X, OUT = np.ones(4), np.zeros(4)


def scale(a, x, out):
    out[pj.grid(1)] = a * x[pj.grid(1)]


kernel = pj.kernel(scale)


def refused(text, error=pj.LaunchError):
    return pytest.raises(error, match=re.escape(text))


def test_arguments_bind_as_in_python():
    @pj.function
    def digits(a, /, b, c=3, *, d=4):
        return a * 1000 + b * 100 + c * 10 + d

    assert [digits(1, 2), digits(1, d=5, b=6), digits(1, 2, 7, d=8)] == [1234, 1635, 1278]
    for text, arguments, keywords in [
        ("takes 3 positional arguments, but 4 were given", (1, 2, 3, 4), {}),
        ("`b` is missing", (1,), {}),
        ("got two values for `b`", (1, 2), {"b": 2}),
        ("has no keyword parameter `e`", (1, 2), {"e": 2}),
        ("has no keyword parameter `a`", (), {"a": 1, "b": 2}),
    ]:
        with refused(text):
            digits(*arguments, **keywords)


def nested(depth):
    return functools.reduce(lambda inner, _: (inner,), range(depth), 1)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ([1.0], "cannot take a list"),
        ({}, "cannot take a dict"),
        (object(), "cannot take a"),
        (np.datetime64(1, "s"), "datetime64"),
        (np.ma.ones(4), "MaskedArray"),
        (1 << 63, "must fit in 64 bits"),
        (np.longdouble(1), np.dtype(np.longdouble).name),
        (np.zeros(4, object), "object"),
        (np.zeros(4, "U2"), "U2"),
        (np.zeros(4, ">f8"), "byte"),
        (np.zeros(33, np.uint8)[1:].view(np.float64), "misaligned"),
        (np.zeros(4, "i1,f8")["f1"], "misaligned"),
        (nested(100), "nests more than 32 deep"),
        (tuple(range(5000)), "put long sequences in an array"),
        ((X,) * 600, "put long sequences in an array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_value_that_no_kernel_takes_is_refused_by_name(value, text):
    with pytest.raises(pj.LaunchError, match=rf"scale: cannot pass argument `x`: .*{text}"):
        kernel[1, 4](2, value, OUT)


def test_annotations_are_checked_on_every_launch():
    @pj.function
    def first(n: pj.i8, x: pj.Array[pj.f64, 1]):
        return x[0] + n

    assert first(127, X) == 128
    with refused("`n` is annotated as int8, but is 128"):
        first(128, X)
    with refused("`n` is annotated as int8"):
        first(1.5, X)
    for x in (X.astype(np.float32), X.reshape(2, 2), 1.0):
        with refused("`x` is annotated as 1-d array of float64"):
            first(1, x)


def test_a_read_only_or_folded_array_is_read_and_never_written(target):
    out, fixed = np.zeros(4), np.broadcast_to(np.ones(1), 4)
    target.launch(kernel, 1, 4, 2, fixed, out)
    assert out.tolist() == [2] * 4
    out.flags.writeable = False
    with pytest.raises(pj.LaunchError, match=r"(?s)`out` is read-only.*out\[pj.grid\(1\)\] ="):
        target.launch(kernel, 1, 4, 3, fixed, out)
    with refused("`out` is folded, so it cannot be written to"):
        target.launch(pj.kernel(scale, specialize="out"), 1, 4, 2, X, OUT)
    assert out.tolist() == [2] * 4


def test_what_cannot_be_folded_is_refused():
    folding = pj.kernel(scale, specialize="x")
    with refused("a folded array (`x`) shares"):
        folding[1, 4](2, OUT, OUT[::-1])
    for length in (1 << 22, 1 << 40):
        with refused("at most 16 MiB can be folded"):
            folding[1, 4](2, np.broadcast_to(1.0, length), OUT)
    for name in ("a.shape", "x.size"):
        with refused(f"`specialize` names `{name}`, but"):
            pj.kernel(scale, specialize=name)[1, 4](2, X, OUT)


@pytest.mark.parametrize(
    ("shape", "text"),
    [
        (4, "a launch shape is [grid, block]"),
        ((1, 1, None, 0, 0), "a launch shape is [grid, block]"),
        ((-1, 1), "the grid must be one to three integers"),
        ((2.0, 1), "the grid must be one to three integers"),
        (((), 1), "the grid must be one to three integers"),
        ((1 << 70, 1), "the grid must be one to three integers"),
        ((1, (1, 1, 1, 1)), "the block must be one to three integers"),
        ((1, True), "the block must be one to three integers"),
        ((1, 0), "a block of (0, 1, 1) is impossible"),
        ((1, (32, 33)), "a block of (32, 33, 1) is impossible"),
        ((1, (1, 1, 65)), "a block of (1, 1, 65) is impossible"),
        ((1 << 31, 1), "a grid of (2147483648, 1, 1) is impossible"),
        (((1, 65536), 1), "a grid of (1, 65536, 1) is impossible"),
        ((1, 1, 98304), "98304 is not a CUDA stream"),
        ((1, 1, "default"), "'default' is not a CUDA stream"),
        ((1, 1, None, -1), "shared_bytes must be"),
        ((((1 << 31) - 1, 65535, 65535), 1024), "more than 2^61 threads"),
    ],
)
def test_an_impossible_launch_shape_is_refused(shape, text):
    with refused(text):
        kernel[shape](2, X, OUT)


def test_a_launch_takes_numpy_sizes_and_an_empty_one_does_nothing():
    out = np.zeros(4)
    kernel[0, 4](2, X, out)
    kernel.forall((4, 0))(2, X, out)
    assert (out.sum(), pj.stats().launches) == (0, 0)
    kernel[np.int32(1), [np.int64(2)], 0](2, X, out)
    assert out.tolist() == [2, 2, 0, 0]


def test_a_kernel_and_a_function_are_not_called_alike():
    with refused("a kernel needs a launch shape"):
        kernel(2, X, OUT)
    with refused("a function is called with no launch shape"):
        pj.function(scale)[1, 1]
    with refused("write forall(count, block=None"):
        kernel.forall(size=4)
    with refused("the count must be"):
        kernel.forall(-4)


@pytest.mark.parametrize("name", ["sm_12", "sm_90x", "cuda", "", 90])
def test_an_unknown_target_is_refused(name):
    with refused(f"unknown target {name!r}; the targets are cpu, ", pj.CompileError):
        kernel.compile(2, X, OUT, target=name)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"specialize": ["b"]}, "names 'b', which is not a parameter; the parameters are a, x"),
        ({"specialize": [0]}, "names 0, which is not a parameter"),
        ({"jit": True}, "jit must be"),
        ({"fastmath": "yes"}, "fastmath must be True or False"),
        ({"fast": True}, "there is no option `fast`"),
    ],
)
def test_a_wrong_option_is_refused_at_once(options, text):
    with refused(text, pj.ConfigError):
        pj.kernel(**options)(scale)


def test_only_a_plain_function_can_be_decorated():
    with refused("only a Python function can be decorated", pj.CompileError):
        pj.kernel(["a"])
    with refused("has a `*` or `**` parameter", pj.CompileError):
        pj.kernel(lambda *all: None)


def test_unsupported_syntax_is_refused_with_its_line():
    @pj.kernel
    def opens(out):
        with open("file"):
            out[0] = 1

    with pytest.raises(pj.CompileError, match=r'(?s)test_refused_launches.py.*with open\("file"\)'):
        opens[1, 1](OUT)


def test_with_no_gpu_device_memory_is_refused_with_the_reason():
    if pj.gpu_available():
        pytest.skip("needs a machine with no GPU")
    with pytest.raises(pj.LaunchError, match=r"driver|cuInit"):
        pj.to_device(X)
    pj.synchronize()

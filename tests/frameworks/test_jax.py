"""pj.jax.call, with the real JAX."""

import ctypes
import dataclasses
import functools
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import fake_cuda
import numpy as np
import pytest
import toolchains

import proteus_py as pj

# Otherwise JAX takes most of the GPU's memory from the other tests.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture(autouse=True)
def place(request, monkeypatch):
    """Tests without the `target` fixture run on the CPU."""
    if request.node.get_closest_marker("own_process"):  # where JAX must not meet the fake driver
        monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    is_gpu = request.node.get_closest_marker("gpu")
    with jax.default_device(jax.devices("gpu" if is_gpu else "cpu")[0]):
        yield


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


@pj.kernel(specialize=["weights"])
def smooth(weights, x, y):
    i = pj.grid(1)
    total = pj.f32(0)
    for k in range(len(weights)):
        total += weights[k] * x[i + k]
    y[i] = total


@pj.kernel(specialize=["a"])
def axpy(a, x, y):
    y[pj.grid(1)] += a * x[pj.grid(1)]


def smoothed(x, weights=(1, 2, 3)):
    out = jax.ShapeDtypeStruct((len(x) - len(weights) + 1,), x.dtype)
    return pj.jax.call(smooth.forall(out.shape), np.float32(weights), x, out)


def expected(x):
    return x[..., :-2] + 2 * x[..., 1:-1] + 3 * x[..., 2:]


def test_a_specialized_kernel_fills_an_output(target):
    x, run = jnp.arange(9.0), jax.jit(lambda x: smoothed(x + 1) * 2)
    for _ in range(3):
        np.testing.assert_array_equal(run(x), 2 * expected(x + 1))
    code = smooth.specializations[-1]
    assert code.launches == 3 and code.constants["weights"].tolist() == [1, 2, 3]
    assert (code.target == "cpu") != target.is_gpu


def test_outside_jit_an_equal_call_is_compiled_once():
    x = jnp.arange(9.0)
    first = jax.make_jaxpr(lambda x: smoothed(x))(x)
    assert str(first) == str(jax.make_jaxpr(lambda x: smoothed(x))(x))
    np.testing.assert_array_equal(smoothed(x), expected(x))
    np.testing.assert_array_equal(smoothed(x, (0, 1, 0)), x[1:-1])


def test_an_updated_array_is_returned_and_the_old_one_stays(target):
    def update(x, y):
        return pj.jax.call(axpy.forall(4), 2.0, x, y=y)

    x, y = jnp.arange(4.0), jnp.ones(4)
    assert jax.jit(update)(x, y).tolist() == [1, 3, 5, 7] and y.tolist() == [1] * 4
    y = jnp.ones(4)  # JAX donates no array that it has shown to NumPy
    address = y.unsafe_buffer_pointer()
    assert jax.jit(update, donate_argnums=1)(x, y).unsafe_buffer_pointer() == address


def test_an_array_that_is_read_and_updated_is_read_as_it_was(target):
    @pj.kernel
    def reverse(x, y):
        for i in range(len(x)):
            y[i] = x[len(x) - 1 - i]

    def run(x):
        x += 1
        return pj.jax.call(reverse.forall(1), x, x)

    assert jax.jit(run)(jnp.arange(4.0)).tolist() == [4, 3, 2, 1]


def test_a_plain_launch_under_jit_names_the_way_to_make_it():
    with pytest.raises(pj.LaunchError, match=r"`x`: JAX is tracing it.* pj\.jax\.call"):
        jax.jit(lambda x: axpy.forall(4)(2.0, x, np.zeros(4)))(jnp.arange(4.0))


def test_a_launch_in_a_buffer_callback_writes_only_its_outputs():
    callbacks = pytest.importorskip("jax.experimental.buffer_callback")

    @pj.kernel
    def squared(x, y):
        y[pj.grid(1)] = x[pj.grid(1)] ** 2

    def launch(_, out, x):
        with pytest.raises(pj.LaunchError, match="`y` is read-only"):
            squared.forall(4)(out, x)
        squared.forall(4)(x, out)

    x = jax.device_put(np.arange(4, dtype="f"), jax.devices("cpu")[0])
    call = callbacks.buffer_callback(launch, jax.ShapeDtypeStruct(x.shape, x.dtype))
    assert jax.jit(call)(x).tolist() == [0, 1, 4, 9]


def test_vmap_launches_for_each_item(target):
    x = jnp.arange(54.0).reshape(2, 3, 9)
    np.testing.assert_array_equal(jax.jit(jax.vmap(jax.vmap(smoothed)))(x), expected(x))
    np.testing.assert_array_equal(jax.vmap(smoothed, 1, 1)(x[0].T), expected(x[0]).T)


def test_vmap_shares_what_is_not_batched():
    @pj.kernel
    def add(a, b, out):
        out[pj.grid(1)] = a[pj.grid(1)] + b[pj.grid(1)]

    a, b = jnp.arange(6.0).reshape(2, 3), 10 * jnp.arange(12.0).reshape(4, 3)
    for one in (
        lambda a, b: pj.jax.call(add.forall(3), a, b, like(a)),
        lambda a, b: pj.jax.call(axpy.forall(3), 1.0, a, b),
    ):
        both = jax.vmap(jax.vmap(one, (None, 0)), (0, None))
        np.testing.assert_array_equal(both(a, b), a[:, None] + b)
    assert both(a[:0], b).shape == (0, 4, 3)


class Pair(NamedTuple):
    low: object
    high: object


@dataclasses.dataclass(frozen=True)
class Options:
    factor: object
    step: object


@pytest.mark.parametrize("interpret", [False, True])
def test_arrays_may_be_inside_other_values(interpret):
    @pj.kernel
    def split(x, options, *, out):
        i = pj.grid(1)
        out.low[i] = x[i] * options.factor[()]
        out.high[i] = x[i] + options.step

    @jax.jit
    def run(x, factor):
        out = Pair(like(x), jax.ShapeDtypeStruct(x.shape, jnp.bfloat16))
        return pj.jax.call(split.forall(3), x, Options(factor, pj.jit_variable(5)), out=out)

    pj.configure(interpret=interpret)
    low, high = run(np.arange(3, dtype=np.float32), 3.0)
    assert (low.tolist(), high.tolist()) == ([0, 3, 6], [5, 6, 7])
    assert len(split.specializations) == (not interpret)


def test_what_a_kernel_reads_is_fixed_at_the_trace():
    offset, table = 1, np.float32([1, 2])

    @pj.kernel(specialize=["table"])
    def fill(table, out):
        out[pj.grid(1)] = table[pj.grid(1)] + offset

    def run():
        return pj.jax.call(fill.forall(2), table, like(table))

    compiled = jax.jit(run).lower().compile()
    offset = 10
    assert run().tolist() == [11, 12]
    table[:] = 0
    assert compiled().tolist() == [2, 3] and run().tolist() == [10, 10]


def test_a_kernel_runs_on_each_shard():
    mesh, spec = jax.sharding.Mesh(jax.devices("cpu")[:1], "d"), jax.sharding.PartitionSpec("d")
    run = jax.jit(jax.shard_map(smoothed, mesh=mesh, in_specs=spec, out_specs=spec))
    np.testing.assert_array_equal(run(x := jnp.arange(9.0)), expected(x))


def test_a_guess_never_folds_an_operand():
    @pj.kernel(specialize="auto")
    def copy(x, y):
        y[pj.grid(1)] = x[pj.grid(1)]

    run = jax.jit(lambda x: pj.jax.call(copy.forall(2), x, like(x)))
    assert [run(jnp.full(2, n)).tolist() for n in range(3)] == [[0, 0], [1, 1], [2, 2]]


def test_tuning_settles_inside_a_loop(target):
    @pj.kernel(specialize=["n"], jit="tune")
    def count(n, y):
        for _ in range(n):
            y[pj.grid(1)] += 1

    step = lambda _, y: pj.jax.call(count.forall(64), 3, y)
    run, y, rounds = jax.jit(lambda y: jax.lax.fori_loop(0, 200, step, y)), jnp.zeros(64), 0
    while not any(choice.settled for choice in count.choices) and rounds < 200:
        y, rounds = run(y).block_until_ready(), rounds + 1
    assert y.tolist() == [600 * rounds] * 64
    assert count.choices[0].settled and len(count.specializations) > 1


def test_a_settled_call_does_not_need_the_gil():
    """This thread keeps the GIL while XLA's thread runs the loop, and watches its result."""

    @pj.kernel
    def tick(a, y):
        y[0, 0] += a[0, 0] * 0 + 1

    def loop(a, y):
        return jax.lax.fori_loop(0, 1000, lambda _, y: pj.jax.call(tick.forall(1), a, y), y)

    # The product makes the program costly enough for XLA to run it on a thread of its own.
    run, a = jax.jit(lambda a, y: loop(a @ a, y), donate_argnums=1), jnp.ones((512, 512))
    y = run(a, jnp.zeros((1, 1))).block_until_ready()
    watched, interval = (
        ctypes.c_float.from_address(y.unsafe_buffer_pointer()),
        sys.getswitchinterval(),
    )
    sys.setswitchinterval(1000)
    try:
        y, deadline = run(a, y), time.monotonic() + 20
        while watched.value != 2000 and time.monotonic() < deadline:
            pass
        assert watched.value == 2000
    finally:
        sys.setswitchinterval(interval)


def test_a_failure_in_a_kernel_reaches_the_caller(capsys):
    @pj.kernel(debug=True)
    def pick(x, at, y):
        print("at", at[0])
        y[0] = x[at[0]]

    run = jax.jit(lambda x, at: pj.jax.call(pick.forall(1), x, at, like(x)))
    for at in (0, 1):
        assert run(jnp.arange(2.0), jnp.array([at]))[0] == at
    assert capsys.readouterr().out == "at 0\nat 1\n"
    with pytest.raises(Exception, match=r"pick.*index 5"):
        run(jnp.arange(2.0), jnp.array([5])).block_until_ready()


def closing_over(table):
    return lambda i: table[i]


@pj.kernel
def apply(function, y):
    y[0] = function(0)


@pj.kernel
def look(x):
    pass


MISTAKES = {
    "takes kernel.grid, block.": lambda x: pj.jax.call(axpy, 1.0, x, x),
    "missing a required argument: 'y'": lambda x: pj.jax.call(axpy.forall(3), 1.0, x),
    "`x` is given as an output": lambda x: pj.jax.call(axpy.forall(3), 1.0, like(x), x),
    "`weights` is folded": lambda x: pj.jax.call(smooth.forall(1), x, x, like(x)),
    "XLA chooses the stream": lambda x: pj.jax.call(axpy.forall(3, stream=1), 1.0, x, x),
    "writes no array": lambda x: pj.jax.call(look.forall(1), x),
    "key_data": lambda x: pj.jax.call(axpy.forall(1), 1.0, jax.random.key(0), x),
    "cannot see the array": lambda x: pj.jax.call(apply.forall(1), closing_over(np.ones(1)), x),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_reported_at_the_trace(message):
    with pytest.raises(pj.LaunchError, match=message):
        jax.make_jaxpr(MISTAKES[message])(np.ones(3, np.float32))


@pytest.mark.own_process
def test_the_handler_for_gpus_launches_on_the_stream_and_device_of_xla(fake_driver, tmp_path):
    from proteus_py.jax import sites

    source, library = Path(__file__).with_name("xla_caller.c"), tmp_path / "caller.so"
    toolchains.run("cc", "-shared", "-fPIC", f"-I{jax.ffi.include_dir()}", source, "-o", library)
    caller, open_capsule = ctypes.CDLL(str(library)).call, ctypes.pythonapi.PyCapsule_GetPointer
    caller.restype, caller.argtypes = ctypes.c_char_p, [ctypes.c_size_t] * 6
    open_capsule.restype, open_capsule.argtypes = (
        ctypes.c_size_t,
        [ctypes.py_object, ctypes.c_char_p],
    )
    handler, stream = open_capsule(sites._on_gpu, None), 1 << 30
    jax.make_jaxpr(smoothed)(np.ones(1002, np.float32))
    (site,) = sites._by_id

    for device, x in ((0, 0x1000), (0, 0x2000), (1, 0x3000), (0, 0x4000)):
        assert caller(handler, site, device, stream, x, 0x100000) is None
        (launch,) = fake_driver.calls("launch")
        assert (launch.stream, launch.device, launch.grid) == (stream, device, [4, 1, 1])
        assert fake_cuda.words(launch)[3:10] == (x, 1002, 4, 0x100000, 1000, 4, 1000)
    launches = {each.target: each.launches for each in smooth.specializations}
    assert (launches["sm_90"], launches["sm_80"]) == (3, 1)
    assert b"misaligned" in caller(handler, site, 0, stream, 0x1001, 0x100000)
    assert b"has not traced" in caller(handler, site + 1, 0, stream, 0x1000, 0x100000)


@pytest.mark.gpu
def test_loaded_cuda_runs_on_the_stream_of_xla():
    source = """__global__ void scale(int n, float a, const float *x, float *y) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] = a * x[i];
    }"""
    scale = pj.load(source=source, compiler="nvrtc", specialize={"scale": ["a"]}).scale
    n = 1 << 22
    step = functools.partial(pj.jax.call, scale[n // 256, 256], n, 2.0)
    run = jax.jit(lambda x: jax.lax.fori_loop(0, 10, lambda _, x: step(x + 1, like(x)), x))
    assert np.unique(run(jnp.zeros(n))).tolist() == [2046]
    assert [code.constants["a"] for code in scale.specializations] == [2.0]

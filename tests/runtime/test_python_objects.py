"""Kernels and functions as objects of Python: calling, wrapping, pickling and freeing them."""

import copy
import dataclasses
import enum
import functools
import gc
import inspect
import math
import pickle
import sys
import weakref

import numpy as np
import pytest
import stream_kernels
from producers import DLPack, OldDLPack
from programs import run_program, write_program

import proteus_py as pj


@pj.function
def identity(value):
    """Returns its argument."""
    return value


@dataclasses.dataclass(frozen=True)
class Point:
    x: float
    y: int


class Color(enum.Enum):
    RED = 1


def test_a_function_returns_values_with_their_types():
    scalars = [True, -5, 2.5, 1j, np.True_, np.int8(-3), np.uint64(2**64 - 1), np.float16(0.5)]
    others = [np.complex64(1 + 2j), pj.bf16(1.5), None, (1, (2.0, np.int8(3))), Point(1.0, 2)]
    for value in [*scalars, *others, Color.RED]:
        assert repr(identity(value)) == repr(value)
    with pytest.raises(pj.CompileError, match="return to Python"):
        identity(np.zeros(1))


def test_a_function_keeps_its_name_and_works_as_a_method():
    @dataclasses.dataclass(frozen=True)
    class Square:
        side: int

        @pj.function
        def area(self):
            return self.side**2

    assert Square(3).area() == 9
    assert (identity.__name__, identity.__doc__) == ("identity", "Returns its argument.")
    assert list(inspect.signature(identity).parameters) == ["value"]
    assert identity.py_func([1]) == [1]


def test_a_wrapper_is_compiled_with_what_it_wraps():
    def plus_one(function):
        @functools.wraps(function)
        def wrapper(n):
            return function(n) + 1

        return wrapper

    def logged(function):
        @functools.wraps(function)
        def wrapper(*arguments):
            return function(*arguments)

        return wrapper

    wrapped = plus_one(identity)
    assert pj.function(wrapped, specialize="n")(1) == 2
    assert pj.function(plus_one(identity.py_func))(1) == 2
    assert pj.function(lambda n: wrapped(n))(1) == 2
    with pytest.raises(pj.CompileError, match=r"identity is wrapped in `wrapper`.*next to the"):
        pj.function(logged(identity.py_func))


@pytest.mark.parametrize("wrap", [DLPack, OldDLPack, "torch"])
def test_host_arrays_of_other_libraries_run_on_the_cpu(wrap):
    if wrap == "torch":
        wrap = pytest.importorskip("torch").from_numpy
    x, out = np.arange(12.0).reshape(3, 4).T[1:], np.zeros((3, 3))
    stream_kernels.copy2d.forall((3, 3))(wrap(x), wrap(out))
    np.testing.assert_array_equal(out, x)


def test_what_dlpack_and_pytorch_flag_is_refused():
    x = np.broadcast_to(1.0, 4)
    with pytest.raises(pj.LaunchError, match="`out` is read-only"):
        stream_kernels.axpy[1, 4](2, x, DLPack(x))
    torch = pytest.importorskip("torch")
    z = torch.ones(4, dtype=torch.complex64)
    for bad in (z.conj(), z.conj().imag, z.to("meta"), z.to_sparse(), z.real.to(torch.float8_e5m2)):
        with pytest.raises(pj.LaunchError, match="cannot pass argument `x`"):
            stream_kernels.axpy[1, 4](2, bad, z)


def test_a_kernel_of_a_module_pickles_by_reference_and_none_is_copied():
    assert pickle.loads(pickle.dumps(stream_kernels.axpy)) is stream_kernels.axpy
    local = pj.function(lambda: 1)
    assert copy.copy(local) is copy.deepcopy(local) is local


def test_a_closure_pickles_with_its_options_and_what_it_reads():
    table, steps = np.array([1.0, 4.0]), (lambda v: v + 1, math.floor)

    @pj.function(specialize="n", debug=True)
    def closure(n: pj.i8, scale=2):
        return steps[0](math.sqrt(table[n])) * scale

    again = pickle.loads(pickle.dumps(closure))
    table[1] = 9
    assert (again(1), closure(1), type(again)) == (6, 8, pj.Function)
    assert again.specializations[0].constants == {"n": 1}
    with pytest.raises(pj.LaunchError, match="out of bounds"):
        again(2)
    with pytest.raises(pj.LaunchError, match="annotated as int8"):
        again(200)


def test_a_kernel_of_main_runs_where_its_file_does_not_exist(tmp_path):
    sender = write_program(
        tmp_path / "sender.py",
        """
        import pickle
        OFFSET, out = 100, sys.stdout

        def plain(v):
            return v + OFFSET

        @pj.function
        def callee(v):
            return np.int64(2) * plain(v)

        @pj.kernel(specialize="n")
        def kernel(n, out: "pj.Array[pj.i64]"):
            out[pj.grid(1)] = callee(n)

        kernel[1, 2](1, np.zeros(2, int))
        print(pickle.dumps(kernel).hex())
        """,
    )
    (data,) = run_program(sender)
    sender.unlink()
    kernel, out = pickle.loads(bytes.fromhex(data)), np.zeros(2, int)
    kernel[1, 2](1, out)
    assert (out.tolist(), pj.stats().compiles, pj.stats().disk_hits) == ([202, 202], 0, 1)
    with pytest.raises(pj.LaunchError, match="annotated"):
        kernel[1, 2](1, np.zeros(2))


def test_a_function_with_no_source_says_why_it_cannot_be_pickled():
    with pytest.raises(pickle.PicklingError, match=r"source of .* is not available"):
        pickle.dumps(pj.function(eval("lambda: 123456", {"__name__": "nowhere"})))


def test_launches_leak_neither_references_nor_memory():
    @pj.kernel(specialize=["table", "point"])
    def takes_all(table, point, color, text, scalar, f, foreign, out, default=1.5):
        out[0] = f(table[0]) + point.x + scalar + foreign[0] + default

    shift = 2.5
    arguments = [
        np.ones(600),
        Point(1.5, 2),
        Color.RED,
        "a text",
        np.float32(1),
        lambda v: v + shift,
    ]
    arguments += [DLPack(foreign := np.ones(1)), out := np.zeros(1)]
    watched = [*arguments, foreign, takes_all, out.dtype, Point, shift]

    def launch(times):
        for _ in range(times):
            takes_all[1, 1](*arguments)
            takes_all.forall(1)(*arguments[:-1], out=out)
            identity((1 << 40, 2.5))
            for bad in (arguments[:-1], [*arguments[:-1], 1 << 70]):
                try:
                    takes_all[1, 1](*bad)
                except pj.LaunchError:
                    pass
        arguments[6].streams.clear()
        # The interpreter's attribute cache keeps hundreds of names, by the luck of their addresses.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        gc.collect()
        return sys.getallocatedblocks(), list(map(sys.getrefcount, watched))

    launch(10)
    (blocks, counts), (blocks_after, counts_after) = launch(10), launch(1000)
    assert out[0] == 8.5
    assert counts_after == counts
    assert blocks_after - blocks < 200


def test_nothing_keeps_an_argument_or_a_dropped_kernel_alive():
    @pj.kernel(specialize="table")
    def kernel(table, out):
        out[0] = table[0]

    table, out = np.ones(1), np.zeros(1)
    kernel[1, 1](table, out)
    references = [weakref.ref(value) for value in (table, out, kernel)]
    del table, out
    assert [reference() for reference in references[:2]] == [None, None]
    del kernel
    gc.collect()
    assert references[2]() is None

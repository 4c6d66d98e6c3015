"""The interpreter gives what compiled code gives."""

import dataclasses
import enum
import functools
import math
import threading
import traceback
from typing import NamedTuple

import numpy as np
import pytest
from edge_values import assert_same_bits, interpreting
from targets import Target

import proteus_py as pj


def agree(function, grid, block, *arguments, shared_bytes=0):
    """Runs a kernel both ways on copies of the arrays, and returns the interpreter's."""
    kernel = pj.kernel(function)
    ours, theirs = ([a.copy() if type(a) is np.ndarray else a for a in arguments] for _ in "ab")
    with interpreting():
        kernel[grid, block, None, shared_bytes](*ours)
    assert not kernel.specializations
    kernel[grid, block, None, shared_bytes](*theirs)
    assert kernel.specializations
    for at, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        if type(a) is np.ndarray and a.dtype.names:
            np.testing.assert_array_equal(a, b)
        elif type(a) is np.ndarray:
            assert_same_bits(a, b, f"argument {at}")
    return ours


def returns(function, *arguments):
    """What a function returns, which is the same both ways, in type too."""
    decorated = pj.function(function)
    with interpreting():
        ours = decorated(*arguments)
    assert not decorated.specializations
    assert repr(ours) == repr(decorated(*arguments))
    return ours


def test_every_thread_sees_its_own_position():
    def positions(out):
        x, y, z = pj.grid(3)
        t, b = pj.thread_idx, pj.block_idx
        out[z, y, x] = t.x, t.y, t.z, b.x, b.y, b.z, pj.block_dim.y, pj.grid_dim.z, pj.grid_size(1)

    (out,) = agree(positions, (2, 1, 3), (4, 3, 2), np.zeros((6, 3, 8, 9), int))
    assert list(out[5, 2, 6]) == [2, 2, 1, 1, 0, 2, 3, 3, 8]


def test_forall_runs_only_the_threads_that_it_counts():
    @pj.kernel
    def count(out, *, by=2):
        out[pj.grid(1)] = pj.sync_threads_count(True) * by + pj.grid_size(1)

    out = np.zeros(8, int)
    with interpreting():
        count.forall(6, 4)(out, by=100)
    assert list(out) == [406] * 4 + [206] * 2 + [0] * 2


def test_barriers_order_writes_to_shared_memory():
    def reduce(x, out):
        own, t = pj.shared_array(pj.block_dim.x, pj.f32), pj.thread_idx.x
        other, dynamic = pj.shared_array(pj.block_dim.x, pj.f32), pj.shared_array(0, pj.i32)
        own[t], other[t], dynamic[t] = x[pj.grid(1)], -1, t
        step = pj.block_dim.x // 2
        while step:
            pj.sync_threads()
            if t >= step:
                return
            own[t] += own[t + step]
            step //= 2
        out[pj.block_idx.x] = own[0], other[5], dynamic[7], len(dynamic)

    x = np.arange(128, dtype=np.float32)
    _, out = agree(reduce, 2, 64, x, np.zeros((2, 4), np.float32), shared_bytes=280)
    assert out.tolist() == [[x[:64].sum(), -1, 7, 70], [x[64:].sum(), -1, 7, 70]]


def test_one_call_makes_a_shared_array_for_each_dtype():
    def tile(dtype):
        return pj.shared_array(4, dtype)

    def two_tiles(out):
        floats, ints = tile(pj.f32), tile(pj.i32)
        floats[0], ints[0] = 1, 7
        out[0], out[1] = tile(pj.f32)[0], ints[0]

    assert agree(two_tiles, 1, 1, np.zeros(2))[0].tolist() == [1, 7]


def test_warp_operations_and_votes():
    def exchange(out):
        t, warp = pj.thread_idx.x, pj.warp
        row = out[t]
        row[:4] = warp.shuffle(t, 35), warp.shuffle_up(t, 3), warp.shuffle_down(t, 3), warp.lane()
        row[4:7] = warp.shuffle_xor((t, 0.5), 1)[0], warp.ballot(t % 3 == 0), warp.any(t == 33)
        row[7:10] = warp.all(t < 32), warp.match_any(t // 4), warp.match_all(t // 32)
        row[10:12] = pj.sync_threads_and(t < 39), pj.sync_threads_or(t == 39)
        if t % 2:
            row[12] = warp.ballot(t < 8, mask=0xAAAAAAAA)
            warp.sync(0xAAAAAAAA)

    (out,) = agree(exchange, 1, 40, np.zeros((40, 13), np.int64))
    assert list(out[5]) == [3, 2, 8, 5, 4, 0x49249249, 0, 1, 0xF0, 1, 0, 1, 0xAA]


def test_a_warp_operation_that_cannot_complete_is_an_error_and_leaves_no_thread():
    @pj.kernel
    def stuck():
        if pj.thread_idx.x:
            pj.warp.sync()
        pj.sync_threads()

    before = threading.active_count()
    with interpreting(), pytest.raises(pj.LaunchError, match="stuck: a warp operation waits"):
        stuck[1, 8]()
    assert threading.active_count() == before


def test_atomics_and_local_arrays():
    def tally(t, ints, floats, olds):
        atomic = pj.atomic
        own = pj.local_array((2, 2), pj.u8)
        own.fill(t * 100 % 256)
        olds[t] = atomic.add(ints, 0, own[1, 1]), atomic.compare_and_swap(ints, 1, t, t + 1)
        atomic.sub(ints, 2, t), atomic.max(ints, 3, t), atomic.xor(ints, 4, t)
        atomic.inc(ints, 5, 2), atomic.dec(ints, 6, 3), atomic.or_(ints, 7, 1 << t)
        atomic.min(floats, 0, math.nan if t == 2 else -t), atomic.add(floats, 1, 0.1)
        pj.thread_fence()
        atomic.store(floats, 2, atomic.load(floats, 2) + atomic.exchange(floats, 3, t))

    def in_order(ints, floats, olds):
        for t in range(5):
            tally(t, ints, floats, olds)

    arrays = np.zeros(8, np.uint32), np.zeros(4, np.float32), np.zeros((5, 2), int)
    ints, floats, _ = agree(in_order, 1, 1, *arrays)
    assert list(ints) == [488, 5, 2**32 - 10, 4, 4, 2, 3, 31]
    assert list(floats[[0, 2, 3]]) == [-4, 6, 4]


def test_memory_that_was_never_written_reads_as_nan():
    @pj.kernel
    def early(out):
        out[0], out[1] = pj.shared_array(4, pj.f32)[1], pj.local_array(4, pj.f64)[2]

    out = np.zeros(2)
    with interpreting():
        early[1, 1](out)
    assert np.isnan(out).all()


def test_the_differences_from_python_hold():
    def differences(n, zero, x):
        errors = n // zero, 1 / zero, math.sqrt(-1.0), math.log(zero), (-8.0) ** 0.5
        casts = pj.i64(1e30 * x), pj.u8(-x), pj.i32(math.nan * x), pj.i8(pj.i64(n + 200))
        casts += (pj.i64(math.inf),)
        return n * n + 1, 1 << n, -n & ((1 << 64) - 1), errors, casts, math.sin(x)

    wrapped, shifted, masked, errors, casts, sine = returns(differences, 1 << 40, 0, np.float32(2))
    assert (wrapped, shifted, masked) == (1, 0, 2**64 - 2**40)
    assert repr(errors) == "(0, inf, nan, -inf, nan)"
    assert casts == (2**63 - 1, 0, 0, -56, 2**63 - 1)
    assert type(sine) is np.float32


def test_a_literal_beyond_63_bits_keeps_its_value_once_it_can_change():
    def hashed(n):
        state = 0xCBF29CE484222325
        for _ in range(n):
            state = state * 31
        return state, 0xCBF29CE484222325

    assert returns(hashed, 0) == (0xCBF29CE484222325, 0xCBF29CE484222325)


def test_random_numbers_and_warp_reductions_run_too():
    def draw(out, states):
        i = pj.grid(1)
        number = pj.random.uniform(states[i], pj.f32)
        out[i] = number, pj.warp.sum(number), pj.warp.max(i)

    out, _ = agree(draw, 1, 40, np.zeros((40, 3)), pj.random.states(40, 1))
    assert len(set(out[:, 0])) == 40
    assert out[35, 1:] == pytest.approx([out[32:, 0].sum(), 39])


@pytest.mark.parametrize("x", [0.3, -2.5, np.float32(0.7), np.float16(3), np.int8(2), math.inf])
def test_functions_of_numbers_give_the_bits_of_compiled_code(x):
    def functions(x):
        python = math.exp(x), math.log(x, 2), math.gamma(x), math.atan2(x, 1), math.frexp(x)
        numpy = np.tanh(x), np.arcsin(x), np.power(x, 0.3), np.maximum(x, 1), np.clip(x, 0, 1)
        own = pj.fma(x, x, 0.1), pj.rsqrt(x), round(x * 1.0, 1), divmod(x, 2), abs(complex(x, 1))
        return python, numpy, own, math.gcd(pj.i64(x), 4), sum((x, 1, x)), math.ldexp(x, 3)

    returns(functions, x)


def test_python_numbers_are_weak_beside_bfloat16():
    def mix(x, near):
        return x * 0.1, 3 + x, x == 0.1, 0.1 < x <= 1, max(x, 0.1), np.add(x, 0.5), pj.bf16(near)

    product, _, is_equal, *_, rounded = returns(mix, pj.bf16(0.1), 1 + 2.0**-8 + 2.0**-40)
    assert (type(product), is_equal, rounded) == (pj.bf16, True, 1 + 2.0**-7)


def test_stores_of_floats_round_toward_zero():
    def store(out, n, x):
        out[0], out[1], out[2:4] = n, x, (-x, pj.i8(math.nan))
        out[4] += n
        out[5] -= x

    out, *_ = agree(store, 1, 1, np.ones(6, np.int8), 44, 127.9)
    assert list(out) == [44, 127, -127, 0, 45, -126]


@pj.function
def positive_part(x):
    if x > 0:
        return x
    return 0.1


def after_branches(c, narrow, wide):
    y = 0.1
    if c:
        y = narrow
    z = y * 3
    if c:
        y = wide
    return y, z, (1 if not c else narrow), (c and narrow), (0.1, narrow)[int(c)], min(narrow, 0.1)


def around_loops(c, narrow, wide):
    total, other = 0.1, 0.7
    for _ in range(2):
        total = total * 0.3 + narrow
    while other < 0.7:
        other += narrow
    pair = (0.1, 1)
    for _ in range(int(c)):
        pair = (wide, 2)
    return total, other, pair, sum((1, narrow))


def for_each_signature(c, narrow, wide):
    results = positive_part(-narrow), positive_part(-wide), positive_part(-1.0)
    total = np.float64(0)
    for item in (narrow, wide, 2.0):
        total += item if c else 0.1
    return results, total


@pytest.mark.parametrize("function", [after_branches, around_loops, for_each_signature])
def test_floats_take_one_type_where_paths_meet(function):
    arguments = np.float32(1.5), np.float64(2.5)
    returns(function, True, *arguments)
    assert repr(returns(function, False, *arguments)) != repr(function(False, *arguments))


class Mode(enum.IntEnum):
    OFF = 0
    ON = 1


class Pair(NamedTuple):
    a: int
    b: int

    def __add__(self, other):
        return Pair(self.a + other.a, self.b + other.b)

    @property
    def product(self):
        return self.a * self.b


@dataclasses.dataclass(frozen=True)
class Scale:
    by: int

    def __call__(self, n):
        return self.by * n

    def twice(self, n):
        return self(self(n))


def test_all_code_that_a_kernel_reaches_has_the_meaning_of_the_language():
    big = 1 << 62

    def halve(x: pj.f32, by=2) -> pj.f32:
        return x / by

    quarter = functools.partial(halve, by=4)

    def reach(pair, scale, given, mode):
        def inner(n, k=2):
            return n * k * big

        methods = (pair + pair).a, pair.product, scale(4), scale.twice(2), Scale(big)(8)
        return methods, inner(2), given(4), (lambda n: n << 64)(1), halve(1), quarter(1), mode + 1

    result = returns(reach, Pair(big, 4), Scale(big), lambda n: n * big, Mode.ON)
    assert result == ((-(1 << 63), 0, 0, 0, 0), 0, 0, 0, 0.5, 0.25, 2)


def test_functions_from_one_factory_keep_their_own_annotations():
    def taking(class_):
        def identity(x: class_):
            return x

        return identity

    narrow, wide = taking(pj.f16), taking(pj.f32)
    assert returns(lambda x: (narrow(x), wide(x)), 0.1) == (np.float16(0.1), np.float32(0.1))


def test_records_are_views_with_attributes():
    def move(bodies):
        body = bodies[pj.grid(1)]
        body.at[1] += 32766.5
        body.mass *= 2
        body["id"] = body.mass * 127.9
        bodies[2] = ((1, 2), 3, 4.5)

    dtype = np.dtype([("at", "i2", 2), ("mass", "f4"), ("id", "u1")], align=True)
    (bodies,) = agree(move, 1, 2, np.ones(3, dtype))
    assert (bodies["at"].tolist(), list(bodies["id"])) == (
        [[1, 32767]] * 2 + [[1, 2]],
        [255] * 2 + [4],
    )


def test_print_gives_the_same_text(capsys):
    def greet(x):
        i = pj.grid(1)
        print(i, x[i], (x[i] / 3, True), f"{i / 3:.2f}", sep="|")

    agree(greet, 1, 2, np.float32([0.1, 2]))
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == sorted(lines[2:])
    assert lines[0] == "0|0.1|(np.float32(0.033333335), True)|0.00"


@pytest.mark.parametrize("waits", [False, True])
def test_a_failure_names_the_thread_and_its_traceback_ends_at_the_line(waits):
    @pj.kernel
    def reach(x):
        i = pj.grid(1)
        if waits:
            pj.sync_threads()
        x[0, i] = i

    with interpreting(), pytest.raises(pj.LaunchError) as caught:
        reach[2, 4](np.zeros((1, 5)))
    first, _, line, caret, thread = str(caught.value).splitlines()
    assert first == "reach: index 5 is out of bounds for axis 1 of shape (1, 5)"
    assert (line, caret) == ("    x[0, i] = i", "    ^^^^^^^")
    assert thread == "In thread (1, 0, 0) of block (1, 0, 0)."
    *_, (frame, _) = traceback.walk_tb(caught.value.__traceback__)
    assert (frame.f_code.co_name, frame.f_locals["i"]) == ("reach", 5)


def test_assert_and_raise_are_launch_errors():
    @pj.function
    def check(n):
        assert n != 1, "one"
        if n == 2:
            raise ValueError("two")
        return 2 ** np.int8(-n)

    with interpreting():
        for n, text in (
            (1, "assertion `n != 1` failed: one"),
            (2, "ValueError: two"),
            (3, "negative"),
        ):
            with pytest.raises(pj.LaunchError, match=f"check: .*{text}"):
                check(n)


def test_what_a_compile_refuses_is_refused():
    @pj.function
    def listed(n: pj.u8):
        return {n: n}

    @pj.function
    def narrow(n: pj.u8):
        return n

    with interpreting():
        with pytest.raises(pj.CompileError, match="dict"):
            listed(1)
        assert narrow(255) == 255
        with pytest.raises(pj.LaunchError, match="annotated as uint8, but is 256"):
            narrow(256)


def test_compile_still_compiles_and_compiled_code_refuses_a_breakpoint():
    @pj.kernel
    def stops(x):
        breakpoint()

    with pytest.raises(pj.CompileError, match=r"(?s)breakpoint\(\).*PROTEUS_INTERPRET=1"):
        stops[1, 1](np.zeros(1))
    with interpreting():
        assert pj.function(lambda n: n + 1).compile(1).binary.startswith(b"\x7fELF")


def test_thread_names_mean_nothing_outside_a_kernel():
    with interpreting():
        pj.kernel(lambda: pj.sync_threads())[1, 2]()
        pj.kernel(lambda: pj.thread_fence())[1, 2]()
    with pytest.raises(pj.ProteusError, match=r"pj\.grid can be used only inside a kernel"):
        pj.grid(1)


def check_strides_and_overlaps(target):
    @pj.kernel
    def shift(pair, empty):
        to, source = pair
        for i in range(len(to)):
            to[i] = source[i] + len(empty) + 1

    x = np.zeros(9, np.float32)
    with interpreting():
        target.launch(shift, 1, 1, (x[6::-2], x[:1:-2]), x[:0])
    assert list(x) == [4, 0, 3, 0, 2, 0, 1, 0, 0]
    assert not any(specialization.launches for specialization in shift.specializations)


def test_arrays_keep_their_strides_and_overlaps(target):
    check_strides_and_overlaps(target)


@pytest.mark.own_process
def test_device_arrays_are_copied_and_nothing_is_launched(fake_driver):
    check_strides_and_overlaps(Target("gpu"))
    assert {call.call for call in fake_driver.calls("copy", "launch")} == {"copy"}

    held = pj.to_device(np.ones(1))
    apply = pj.kernel(lambda function: function())

    def double():
        held[0] *= 2

    with interpreting():
        apply[1, 1](double)
    assert held.to_host()[0] == 2


def test_tensors_are_used_in_place(target):
    torch = pytest.importorskip("torch")

    @pj.kernel
    def scale(x):
        x[pj.grid(2)] *= 3

    x = torch.ones(4, 3, dtype=torch.bfloat16, device="cuda" if target.is_gpu else "cpu")
    with interpreting():
        scale.forall((3, 2))(x.T[:, ::2])
    assert x.tolist() == [[3] * 3, [1] * 3] * 2
    assert not scale.specializations

"""Indexing, views, and arrays of every layout."""

import mmap

import numpy as np
import pytest
from plain_python import agree, failure, like_python, once, writes_like_python

import proteus_py as pj

X = np.arange(10.0) ** 2
M = np.arange(24.0).reshape(4, 6)
CUBE = np.arange(60).reshape(3, 4, 5)


def digest(row):
    total = len(row)
    for v in row:
        total = (total * 7 + v) % 100003
    return total


@like_python(X, M)
def test_negative_indices_count_from_the_end(n, x, m):
    k = n % 8 - 4
    return x[-1], x[k], m[k, -k], m[-2][k], x[np.int8(k)], x[np.uint8(n % 10)], m[(k, 1)]


@like_python(X)
def test_slices_clip_as_numpy_does(n, x):
    a, b, c = 0, 0, 0
    for stop in range(-12, 13):
        for step in range(-3, 4):
            if step:
                a = (3 * a + digest(x[2 * n - 8 : stop : step])) % 100003
                b = (3 * b + digest(x[:stop:step]) + digest(x[stop::step])) % 100003
        c += digest(x[n:stop])
    return a, b, c, digest(x[::-1][slice(1, n)]), digest(x[-(2**62) : 2**62 : 2**62])


@like_python(CUBE)
def test_views_drop_keep_and_add_axes(n, c):
    return (
        digest(c[n % 3, :, 2]),
        digest(c[..., n % 5][1]),
        digest(c[1:, ::-2][1, 0]),
        digest(c.T[n % 5, 1]),
        c[None, 1, ..., None][0, 2, 3, 0],
        *c[:, None, n:].shape,
    )


@like_python(CUBE[::2, :, ::-1])
def test_arrays_know_their_layout(n, c):
    return *c.shape, *c.strides, c.ndim, c.size, c.itemsize, c.nbytes, len(c), c.dtype.type(n / 2)


@like_python(M)
def test_rows_iterate_and_unpack(n, m):
    total = 0.0
    for row in m:
        a, b, c = row[n % 2 :: 2]
        total = total * 2 + a * b - c
    return total


@like_python(M)
def test_reshape_and_view_share_memory(n, m):
    return m.reshape(-1)[n], m.reshape((2, -1, 3))[1, n % 4, 2], m.view(np.uint32)[1, n % 12]


@writes_like_python(M, np.zeros((2, 3), np.int16))
def test_writes_go_through_views(m, small):
    row = m[1]
    row[2] = -1
    m[:, 0][::-1][0] += 100
    m[2, 1:4] = 7
    m[0, :3] = (1, 2.5, 3)
    m.T[5].fill(9)
    small[:] = (1, 2, 3)
    small[1, ...] = 4.75


@writes_like_python(np.zeros((2, 2, 2)), CUBE, M, X)
def test_tuples_are_broadcast_along_the_last_axes(square, cube, m, x):
    square[...] = ((1, 2), (3, 4))
    cube[:, :2, :3] = ((1, 2, 3), (4, 5, 6))
    cube[:, 2:, 3:] = (((7, 8),), ((9, 10),), ((11, 12),))
    m[:2] = ((5,), (6,))
    m[2:, :2] = (x[3], 8)
    x[:] = (5,)
    x[:0] = ()


@writes_like_python(X, -X)
def test_array_variables_swap(a, b):
    for k in range(5):
        a[k] = b[k + 1] + 1
        a, b = b, a
    (a if a[0] > 0 else b[::2])[1] = 0.5


@writes_like_python(M, CUBE)
def test_arrays_are_assigned_with_broadcasting(m, c):
    m[0] = m[3]
    m[1, :5] = c[2, 1]
    c[0] = m[2, 1:]
    c[1] = m[:, :1]
    c[2, :0] = c[2, :0]


@writes_like_python(X, M, CUBE)
def test_an_assignment_may_shift_an_array_over_itself(x, m, c):
    x[1:] = x[:-1]
    x[:-3] = x[3:]
    x[::-1][2:] = x[::-1][:-2]
    m[:, 0] = m[:, 1]
    m[1:, 1:] = m[:-1, :-1]
    c[:-1, :, 1:] = c[1:, :, :-1]
    c[1] = c[1]


def reverse(x):
    x[:] = x[::-1]


def too_short(x):
    x[:3] = x[5:7]


def unpack(x):
    x[0], x[1] = x


def reshape_scattered(x):
    x[::2].reshape(5, 1)[0, 0] = 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (reverse, "overlap"),
        (too_short, "differ in shape"),
        (unpack, "length 2"),
        (reshape_scattered, "contiguous"),
    ],
)
def test_what_needs_a_temporary_or_another_shape_fails(target, function, message):
    x = X.copy()
    assert message in failure(target, function, x)
    np.testing.assert_array_equal(x, X)


@pj.kernel
def add(a, b, out):
    j, i = pj.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        out[i, j] = a[i, j] + 2 * b[i, j]


LAYOUTS = {
    "fortran": lambda base: np.asfortranarray(base[:5, :7]),
    "reversed": lambda base: base[4::-1, 6::-1],
    "stepped": lambda base: base[::2, 1::3][:5, :7],
    "transposed": lambda base: base[:7, :5].T,
    "offset": lambda base: base.reshape(-1)[1:36].reshape(5, 7),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_strides_are_read_and_written(target, layout):
    bases = [np.random.default_rng(seed).random((12, 24), np.float32) for seed in (0, 1, 1)]
    a, out, expected = map(layout, bases)
    b = np.broadcast_to(np.arange(7, dtype=np.float32), (5, 7))
    expected[...] = a + 2 * b
    target.launch(add, (1, 2), (8, 4), a, b, out)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(bases[1], bases[2])


def test_one_kernel_serves_one_layout_after_another(target):
    for a in (M, np.asfortranarray(M), M[::-1], np.broadcast_to(M[:, :1], M.shape), M):
        out = np.zeros(M.shape)
        target.launch(add, 1, (8, 4), a, M, out)
        np.testing.assert_array_equal(out, a + 2 * M)


def test_a_stride_need_not_be_a_multiple_of_the_item_size(target):
    records = np.zeros(5, [("z", "c8"), ("pad", "f4")])
    records["z"] = np.arange(5) * (1 + 2j)
    agree(target, lambda n, z: z[n % 5].imag, records["z"])


@like_python(np.zeros(0), np.zeros((3, 0)))
def test_empty_arrays_have_a_shape_and_no_items(n, x, m):
    return len(x), digest(x[n:]), digest(x[::-1]), digest(m[n % 3]), m.size, *m.T.shape


def test_an_empty_launch_runs_no_thread(target):
    @pj.kernel
    def mark(x, ran):
        ran[0] = 1 + len(x)

    x, ran = np.zeros(0), np.zeros(1)
    target.forall(mark, len(x), x, ran)
    target.launch(mark, 0, 32, x, ran)
    assert ran[0] == 0


@writes_like_python(np.array(2.5), np.array(3), X)
def test_a_0d_array_is_indexed_by_nothing_or_stands_for_its_element(s, k, x):
    x[0] = s[()] + s.ndim + s.size + len(s.shape)
    x[k] = -s * x[2] + float(s) + np.floor(s) + max(s, 1)
    if s > 2 and k:
        x[1] = s
    s[()] += 1
    s[...] = s * 2
    k += 1


def test_overlapping_arguments_see_each_other(target):
    def smear(a, b):
        for i in range(len(a)):
            a[i] = b[i] + 1
            a[i] += b[i]

    kernel = once(smear)
    for cut in (
        lambda x: (x[:20], x[20:]),
        lambda x: (x[1:], x[:-1]),
        lambda x: (x, x),
        lambda x: (x, x[::-1]),
    ):
        x, expected = np.arange(40.0), np.arange(40.0)
        smear(*cut(expected))
        target.launch(kernel, 1, 1, cut(x))
        np.testing.assert_array_equal(x, expected)


def test_views_of_one_buffer_as_two_types_see_each_other(target):
    def pun(floats, ints):
        ints[0] = 1
        floats[0] = 1.0
        ints[1] = ints[0]

    x = np.zeros(2, np.float32)
    target.launch(once(pun), 1, 1, (x, x.view(np.int32)))
    assert list(x) == [1, 1]


HUGE = 2**32 + 10


@pj.kernel
def far(x, out):
    rows = x[: 2**32].reshape(2**16, 2**16)
    x[len(x) - 2] = 3
    rows[-1, 5] = 4
    out[0], out[1], out[2] = len(x), x[-2], x[2**32 - 2**16 + 5]
    out[3] = x[:: 2**31][2] + x[::-1][1]


def test_arrays_have_more_than_2_to_the_32_elements():
    pages = mmap.mmap(-1, HUGE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000)  # NORESERVE
    x, out = np.frombuffer(pages, np.uint8), np.zeros(4, int)
    x[2**32] = 10
    far[1, 1](x, out)
    assert (list(out), x[-2], x[8]) == ([HUGE, 3, 4, 13], 3, 0)
    assert far.compile(x, out, target="sm_90").binary


@pytest.mark.gpu
def test_device_arrays_have_more_than_2_to_the_32_elements():
    cupy = pytest.importorskip("cupy")
    x, out = cupy.zeros(HUGE, np.uint8), cupy.zeros(4, int)
    x[2**32] = 10
    far[1, 1](x, out)
    assert (out.tolist(), int(x[-2]), int(x[8])) == ([HUGE, 3, 4, 13], 3, 0)


def test_thread_indices_do_not_wrap_at_32_bits(target):
    @pj.kernel
    def last(out):
        i = pj.grid(1)
        if i == 2**31 + 1023:
            out[0], out[1] = pj.block_idx.x * pj.block_dim.x + pj.thread_idx.x, pj.grid_size(1)

    out = np.zeros(2, int)
    target.launch(last, 2**21 + 1, 1024, out)
    assert list(out) == [2**31 + 1023, 2**31 + 1024]


def write_directly(x, y):
    x[0] = y[0]


def write_in_a_callee_through_a_view(x, y):
    write_directly(x[::-1], y)


def write_to_either(x, y):
    (x if y[0] else y)[0] = 1


def write_after_a_swap(x, y):
    for _ in range(2):
        y[0] = 1
        x, y = y, x


def write_atomically(x, y):
    pj.atomic.add(x, 0, 1)


def write_a_slice(x, y):
    x[:] = y


WRITERS = [
    write_directly,
    write_in_a_callee_through_a_view,
    write_to_either,
    write_after_a_swap,
    write_atomically,
    write_a_slice,
]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_to_a_read_only_or_folded_array_is_refused(target, writer):
    x, y = np.zeros(3), np.ones(3)
    with pytest.raises(pj.LaunchError, match=rf"(?s)`x` is folded.*{__file__}.*\^"):
        target.launch(pj.kernel(writer, specialize=["x"]), 1, 1, x, y)
    x.flags.writeable = False
    with pytest.raises(pj.LaunchError, match=rf"(?s)`x` is read-only.*{__file__}.*\^"):
        target.launch(pj.kernel(writer), 1, 1, x, y)
    assert not x.any()


def test_a_read_only_array_can_be_read(target):
    x, y = np.zeros(1), np.frombuffer(np.float64(4).tobytes())
    target.launch(pj.kernel(write_directly), 1, 1, x, y)
    assert x[0] == 4


@pytest.mark.parametrize(
    ("y", "problem"),
    [
        (np.ones(3, ">f8"), "byte-swapped"),
        (np.zeros(25, np.uint8)[1:].view(np.float64), "misaligned"),
        (np.array(["text"]), "no type for the dtype"),
        (np.array([None]), "no type for the dtype"),
    ],
)
def test_arrays_that_cannot_be_read_are_refused_by_name(y, problem):
    with pytest.raises(pj.LaunchError, match=f"`y`.*{problem}"):
        pj.kernel(write_directly)[1, 1](np.zeros(3), y)

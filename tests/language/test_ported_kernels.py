"""Kernels in the style of numba-cuda, ported by docs/python/from-numba.md and no more."""

import cmath
import math

import numpy as np

import proteus_py as pj

RNG = np.random.default_rng
TPB = 8


def test_tiled_matrix_product(target):
    @pj.kernel
    def product(A, B, C):
        sA = pj.shared_array(shape=(TPB, TPB), dtype=pj.f32)
        sB = pj.shared_array(shape=(TPB, TPB), dtype=np.float32)
        x, y = pj.grid(2)
        tx, ty = pj.thread_idx.x, pj.thread_idx.y
        acc = pj.f32(0.0)
        for tile in range(int(math.ceil(A.shape[1] / TPB))):  # noqa: RUF046
            sA[ty, tx] = sB[ty, tx] = 0
            if y < A.shape[0] and tx + tile * TPB < A.shape[1]:
                sA[ty, tx] = A[y, tx + tile * TPB]
            if x < B.shape[1] and ty + tile * TPB < B.shape[0]:
                sB[ty, tx] = B[ty + tile * TPB][x]
            pj.sync_threads()
            for j in range(TPB):
                acc += sA[ty, j] * sB[j, tx]
            pj.sync_threads()
        if y < C.shape[0] and x < C.shape[1]:
            C[y, x] = acc

    A, B = (RNG(0).integers(0, 9, shape).astype("f4") for shape in ((13, 21), (21, 10)))
    C = np.zeros((13, 10), "f4")
    target.launch(product, (2, 2), (TPB, TPB), A, B, C)
    np.testing.assert_array_equal(C, A @ B)


def test_mandelbrot_on_a_grid_stride_loop(target):
    def escape(x, y, limit):
        c, z = complex(x, y), 0.0j
        for i in range(limit):
            z = z * z + c
            if z.real**2 + z.imag**2 >= 4:
                return i
        return 255

    @pj.kernel
    def draw(low, high, image, limit):
        height, width = image.shape
        start_x, start_y = pj.grid(2)
        for x in range(start_x, width, pj.grid_dim.x * pj.block_dim.x):
            for y in range(start_y, height, pj.grid_size(2)[1]):
                image[y, x] = escape(low + x * (high - low) / width, y / height, limit)

    image = np.zeros((20, 30), np.uint8)
    target.launch(draw, (2, 1), (4, 8), -2.0, 1.0, image, 20)
    expected = [[escape(-2.0 + x * 3.0 / 30, y / 20, 20) for x in range(30)] for y in range(20)]
    np.testing.assert_array_equal(image, expected)


def test_scan_and_bitonic_sort_in_shared_memory(target):
    @pj.kernel
    def sort_and_scan(x, sums):
        s = pj.shared_array(0, dtype=np.int32)
        t, n = pj.thread_idx.x, pj.block_dim.x
        s[t] = x[t]
        pj.sync_threads()
        k = 2
        while k <= n:
            j = k >> 1
            while j:
                other = t ^ j
                if other > t and (s[t] > s[other]) == (t & k == 0):
                    s[t], s[other] = s[other], s[t]
                pj.sync_threads()
                j >>= 1
            k <<= 1
        x[t] = s[t]
        for level in range(n.bit_length() - 1):
            before = s[t - 2**level] if t >= 2**level else 0
            pj.sync_threads()
            s[t] += before
            pj.sync_threads()
        sums[t] = s[t]

    x, sums = RNG(0).integers(-99, 99, 64, np.int32), np.zeros(64, np.int64)
    expected = np.sort(x)
    target.launch(sort_and_scan, 1, 64, x, sums, shared_bytes=x.nbytes)
    np.testing.assert_array_equal([x, sums], [expected, expected.cumsum()])


def test_sparse_product_with_a_warp_for_each_row(target):
    @pj.kernel
    def spmv(starts, columns, values, x, y):
        row, lane = divmod(pj.grid(1), pj.warp.size)
        total = 0
        for k in range(starts[row] + lane, starts[row + 1], 32):
            total += values[k] * x[columns[k]]
        for delta in (16, 8, 4, 2, 1):
            total += pj.warp.shuffle_down(total, delta, mask=0xFFFFFFFF)
        if not lane:
            y[row] = total

    dense = RNG(0).integers(0, 3, (6, 90)).astype(float)
    rows, columns = dense.nonzero()
    starts, x, y = np.searchsorted(rows, range(7)).astype("u4"), np.arange(90.0), np.zeros(6)
    target.launch(spmv, 3, 64, starts, columns.astype("i4"), dense[rows, columns], x, y)
    np.testing.assert_array_equal(y, dense @ x)


def test_a_step_of_k_means(target):
    @pj.function
    def distance(a, b):
        d = 0.0
        for p, q in zip(a, b):  # noqa: B905
            d += (p - q) ** 2
        return d

    @pj.kernel
    def assign(points, centers, labels, sums):
        i = pj.grid(1)
        if i >= points.shape[0]:
            return
        best, least = -1, np.finfo(points.dtype).max
        for c in range(centers.shape[0]):
            if (d := distance(points[i], centers[c, :])) < least:
                best, least = c, d
        labels[i] = best
        for axis in range(points.shape[1]):
            pj.atomic.add(sums, (best, axis), points[i, axis])

    points = RNG(0).integers(0, 50, (70, 3)).astype("f4")
    labels, sums = np.zeros(70, "i2"), np.zeros((4, 3))
    target.launch(assign, 3, 32, points, points[:4], labels, sums)
    np.testing.assert_array_equal(labels, ((points[:, None] - points[:4]) ** 2).sum(2).argmin(1))
    np.testing.assert_array_equal(sums, [points[labels == c].sum(0) for c in range(4)])


STEPS = np.array([(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx], np.int8)


def test_life_with_a_constant_table(target):
    @pj.kernel
    def life(old, new):
        x, y = pj.grid(2)
        h, w = old.shape
        neighbours = 0
        for dy, dx in STEPS:
            neighbours += old[(y + dy) % h, (x + dx) % w]
        new[y, x] = neighbours == 3 or (old[y, x] and neighbours == 2)

    old, new = RNG(0).random((12, 16)) < 0.4, np.zeros((12, 16), bool)
    target.forall(life, (16, 12), old, new)
    count = sum(np.roll(old, step, (0, 1)) for step in STEPS)
    np.testing.assert_array_equal(new, (count == 3) | (old & (count == 2)))


def test_median_filter_with_a_local_window(target):
    @pj.kernel
    def median(image, out):
        x, y = pj.grid(2)
        window = pj.local_array((3, 3), image.dtype)
        window[:, :] = image[y : y + 3, x : x + 3]
        values = window.ravel()
        for i in range(1, values.size):
            j, v = i, values[i]
            while j > 0 and values[j - 1] > v:
                values[j] = values[j - 1]
                j -= 1
            values[j] = v
        out[y, x] = values[4]

    image, out = RNG(0).integers(0, 256, (9, 11), np.uint8), np.zeros((7, 9), np.uint8)
    target.forall(median, (9, 7), image, out)
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
    np.testing.assert_array_equal(out, np.median(windows, (2, 3)))


def test_hashing_of_bytes(target):
    @pj.kernel
    def count_words(text, out):
        h, words = np.uint32(2166136261), 0
        for c in text[pj.grid(1)]:
            h = (h ^ c) * np.uint32(16777619)
            words += c == ord(" ")
        out[pj.grid(1)] = h, words

    lines = [b"a bc d  ", b"efghijkl"]
    out, expected = np.zeros((2, 2), np.int64), []
    target.launch(count_words, 1, 2, np.frombuffer(b"".join(lines), "u1").reshape(2, 8), out)
    for line in lines:
        h = 2166136261
        for c in line:
            h = (h ^ c) * 16777619 % 2**32
        expected.append([h, line.count(b" ")])
    assert out.tolist() == expected


def test_fourier_transform(target):
    @pj.kernel
    def dft(x, out):
        k, total = pj.grid(1), 0
        for n, v in enumerate(x):
            total += v * cmath.exp(-2j * np.pi * k * n / x.size)
        out[k] = total

    x, out = RNG(0).random(24), np.zeros(24, complex)
    target.forall(dft, 24, x, out)
    np.testing.assert_allclose(out, np.fft.fft(x), atol=1e-12)

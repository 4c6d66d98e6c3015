"""pj.atomic, in global and shared memory, with many threads on few elements."""

import re

import numpy as np
import pytest
from elementwise import FLOATS

import proteus_py as pj
from proteus_py import atomic

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
BLOCKS, THREADS, CELLS = 8, 96, 4


def contend(target, operations, start, values):
    """Thread i applies each operation to cell i % CELLS of a row, in global memory and in its
    block's shared memory. Returns the cells, and what each call gave."""

    @pj.kernel
    def apply(values, cells, block_cells, olds, block_olds):
        i, t = pj.grid(1), pj.thread_idx.x
        shared = pj.shared_array((len(operations), CELLS), cells.dtype)
        if t < CELLS:
            for row in range(len(operations)):
                shared[row, t] = block_cells[pj.block_idx.x, row, t]
        pj.sync_threads()
        for row, operation in enumerate(operations):
            olds[row, i] = operation(cells, (row, i % CELLS), values[row, i])
            block_olds[row, i] = operation(shared[row], i % CELLS - CELLS, values[row, i])
        pj.sync_threads()
        if t < CELLS:
            for row in range(len(operations)):
                block_cells[pj.block_idx.x, row, t] = shared[row, t]

    cells, block_cells = start.copy(), np.stack([start] * BLOCKS)
    olds, block_olds = np.zeros_like(values), np.zeros_like(values)
    target.launch(apply, BLOCKS, THREADS, values, cells, block_cells, olds, block_olds)
    yield cells, olds, values
    for block in range(BLOCKS):
        own = slice(block * THREADS, (block + 1) * THREADS)
        yield block_cells[block], block_olds[:, own], values[:, own]


def assert_atomic(target, meanings, start, values):
    """Each call takes its cell from the value that it returns to a new one. If the calls happened
    one at a time, every value that was entered was also left, except the first and the last."""
    for cells, olds, given in contend(target, tuple(meanings), start, values):
        for row, (operation, meaning) in enumerate(meanings.items()):
            for cell in range(CELLS):
                before = olds[row, cell::CELLS]
                after = meaning(before, given[row, cell::CELLS]).astype(start.dtype)
                entered, left = (
                    np.append(after, start[row, cell]),
                    np.append(before, cells[row, cell]),
                )
                entered, left = (
                    np.sort(v.astype(complex) if v.dtype.kind in "fV" else v)
                    for v in (entered, left)
                )
                np.testing.assert_array_equal(entered, left, repr(operation))


def add_by_swapping(array, index, value):
    old = atomic.load(array, index)
    while (found := atomic.compare_and_swap(array, index, old, old + value)) != old:
        old = found
    return old


def replace(old, value):
    return value


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operations_happen_one_at_a_time(target, dtype):
    meanings = {
        atomic.add: np.add,
        atomic.sub: np.subtract,
        atomic.min: np.minimum,
        atomic.max: np.maximum,
        atomic.and_: np.bitwise_and,
        atomic.or_: np.bitwise_or,
        atomic.xor: np.bitwise_xor,
        atomic.exchange: replace,
        add_by_swapping: np.add,
    }
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    if not info.min:
        meanings[atomic.inc] = lambda old, value: np.where(old >= value, 0, old + 1)
        meanings[atomic.dec] = lambda old, v: np.where((old == 0) | (old > v), v, old - 1)
    values = rng.integers(info.min, info.max, (len(meanings), BLOCKS * THREADS), dtype, True)
    values[9:] = 10
    start = rng.integers(info.min, info.max, (len(meanings), CELLS), dtype, True)
    assert_atomic(target, meanings, start, values)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_operations_happen_one_at_a_time(target, dtype):
    meanings = {
        atomic.min: np.fmin,
        atomic.max: np.fmax,
        atomic.add: np.add,
        atomic.sub: np.subtract,
        atomic.exchange: replace,
        add_by_swapping: np.add,
    }
    values = np.random.default_rng(0).normal(0, 4, (len(meanings), BLOCKS * THREADS)).astype(dtype)
    start = np.full((len(meanings), CELLS), 0.25, dtype)
    values[:2, ::7] = start[:2, 0] = np.nan
    with np.errstate(invalid="ignore"):
        assert_atomic(target, meanings, start, values)


def test_bools_serve_as_flags(target):
    def claim(array, index, value):
        return atomic.compare_and_swap(array, index, False, value)

    meanings = {
        atomic.and_: np.logical_and,
        atomic.or_: np.logical_or,
        atomic.xor: np.logical_xor,
        atomic.exchange: replace,
        claim: np.logical_or,
    }
    values = np.random.default_rng(0).random((len(meanings), BLOCKS * THREADS)) < 0.5
    assert_atomic(target, meanings, np.tile([True, False], (len(meanings), 2)), values)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_sums_lose_nothing(target, dtype):
    values = np.random.default_rng(0).integers(-9, 9, (2, BLOCKS * THREADS, 2)) @ [1, 1j]
    start = np.zeros((2, CELLS), dtype)
    for cells, _, given in contend(target, (atomic.add, atomic.sub), start, values.astype(dtype)):
        np.testing.assert_array_equal(cells, given.reshape(2, -1, CELLS).sum(1) * [[1], [-1]])


def test_a_launch_without_barriers_hands_out_each_ticket_once(target):
    @pj.kernel
    def take(counter, owners, total, largest):
        i = pj.grid(1)
        owners[atomic.add(counter, (), 1)] = i
        atomic.add(total, i % 2, 1.0)
        atomic.max(largest, 0, i)

    count = 400_000  # enough for every thread of the CPU's pool to join in
    counter, owners = np.zeros((), np.int32), np.full(count, -1)
    total, largest = np.zeros(2, np.float32), np.zeros(1)
    target.forall(take, count, counter, owners, total, largest)
    np.testing.assert_array_equal(np.sort(owners), np.arange(count))
    assert (counter, *total, *largest) == (count, count / 2, count / 2, count - 1)


def test_a_lock_with_fences_guards_plain_writes(target):
    @pj.kernel
    def count(lock, tally):
        if pj.thread_idx.x == 0:
            while atomic.compare_and_swap(lock, 0, 0, 1) != 0:
                pass
            pj.thread_fence()
            tally[0] += 1
            pj.thread_fence()
            atomic.store(lock, 0, 0)

    lock, tally = np.zeros(1, np.int32), np.zeros(1, np.int64)
    target.launch(count, 2000, 32, lock, tally)
    assert (lock[0], tally[0]) == (0, 2000)


def test_fields_of_records_and_strided_views_are_updated_in_place():
    @pj.kernel
    def tally(records, grid):
        atomic.add(records["count"], pj.grid(1) % 2, 1)
        atomic.max(grid[:, ::-1], (1, 0), pj.grid(1))

    records = np.zeros(2, np.dtype([("tag", "u1"), ("count", "i4")], align=True))
    grid = np.zeros((2, 3), np.int64)
    tally.forall(10)(records, grid)
    assert records.tolist() == [(0, 5), (0, 5)]
    assert grid.tolist() == [[0, 0, 0], [0, 0, 9]]


@pytest.mark.parametrize(
    ("operation", "dtype", "instruction"),
    [
        (atomic.add, np.float16, r"add\.noftz\.f16"),
        (atomic.add, np.float32, r"add\.f32"),
        (atomic.sub, np.float32, r"add\.f32"),
        (atomic.add, np.float64, r"add\.f64"),
        (atomic.add, np.int64, r"add\.u64"),
        (atomic.sub, np.int32, r"add\.[su]32"),
        (atomic.min, np.int64, r"min\.s64"),
        (atomic.max, np.uint32, r"max\.u32"),
        (atomic.inc, np.uint32, r"inc\.u32"),
        (atomic.exchange, np.float32, r"exch\.b32"),
    ],
)
def test_a_gpu_uses_one_instruction_in_the_right_address_space(operation, dtype, instruction):
    @pj.kernel
    def update(x):
        shared = pj.shared_array(32, x.dtype)
        x[1] = operation(x, 0, x[2]) + operation(shared, pj.thread_idx.x, x[2])

    ptx = update.compile(np.ones(3, dtype), target="sm_90").ptx
    found = re.findall(rf"\batom\S*\.(global|shared)\S*\.{instruction}", ptx)
    assert sorted(found) == ["global", "shared"]
    assert ".cas." not in ptx
    assert not re.search(r"atom\S*\.sys|membar|fence", ptx)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: atomic.xor(x, (0, 0), 1), "no atomic.xor for float32"),
        (lambda x: atomic.inc(x.view(np.int32), (0, 0), 1), "no atomic.inc for int32"),
        (lambda x: atomic.add(x, 0, 1), "an index for every axis"),
        (lambda x: atomic.add(x, (0, 0), 1j), "cannot become float32"),
        (lambda x: atomic.add(x, (0, 0)), "missing a required argument"),
        (lambda x: atomic.add(x[0, 0], 0, 1), "array"),
        (lambda x: atomic.add(pj.local_array(1, pj.i32), 0, 1), "local array"),
    ],
)
def test_misuse_is_refused(function, message):
    with pytest.raises(pj.CompileError, match=message):
        pj.function(function)(np.zeros((2, 2), np.float32))


def test_a_read_only_array_can_be_loaded_but_not_updated():
    x = np.arange(3)
    x.flags.writeable = False
    assert pj.function(lambda x: atomic.load(x, 2))(x) == 2
    with pytest.raises(pj.ProteusError, match="read-only"):
        pj.function(lambda x: atomic.add(x, 2, 1))(x)

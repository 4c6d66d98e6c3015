"""proteus_py.deferred: snapshots, and footprints against the elements that Python touches."""

import gc
import itertools
import os
import random
import weakref

import numpy as np
import pytest
from edge_values import define

import proteus_py as pj
from proteus_py import deferred


@pj.kernel
def call(point, body):
    body(*point)


@pj.kernel
def call_all(pooled):
    for body in pj.substitute(*pooled):
        body(pj.grid(1))


def adding(x, y, step):
    def add(i):
        x[i] += step * y[i]

    return add


def test_a_snapshot_passes_what_the_value_captured_and_keeps_its_arrays():
    x, step = np.zeros(1), 1.0

    def add(i):
        x[i] += step

    first, kept, before = deferred.Snapshot(add), x, weakref.ref(x)
    x, step = np.zeros(1), 5.0
    call[1, 1]((0,), first)
    call[1, 1]((0,), add)
    assert (kept[0], x[0]) == (1, 5) and len(call.specializations) == 1
    assert first.signature is deferred.Snapshot(add).signature
    del kept
    assert before() is first.arrays[0]
    del first
    gc.collect()
    assert before() is None


def test_a_pool_has_each_array_once():
    x, y = np.ones(4), np.ones(4)
    snapshots = tuple(deferred.Snapshot(adding(*a)) for a in [(x, y, 2.0), (y, x[:], 3.0)])
    roles = tuple(deferred.Effects(call, (0,), each).roles for each in snapshots)
    pooled = deferred.pooled(snapshots, roles)
    call_all.forall(4)(pooled)
    assert len(pooled.arrays) == 2 and (x[0], y[0]) == (3, 10)
    with pytest.raises(TypeError, match="roles"):
        deferred.pooled(snapshots, (b"", b""))
    with pytest.raises(pj.LaunchError, match="more than one launch can take"):
        deferred.pooled(snapshots * 200, roles * 200)


def test_a_layout_follows_overlaps_and_not_addresses_or_data():
    class Recording(deferred.Queue):
        def miss(self, key, body, snapshot):
            return self.put((None, deferred.Effects(call, (0,), snapshot).roles), snapshot)

        def plan(self, layout, labels, snapshots):
            layouts.append(layout)
            return labels, ()

    def layout(x, y, step=1, shift=0):
        def move(i):
            x[i] = y[i + shift] + step

        queue = Recording("test", {}, {}, "kind")
        with queue:
            queue.add(move)
        return layouts.pop()

    layouts = []
    a, b = np.zeros(20), np.zeros(20)
    apart = layout(a[:8], b[:8])
    assert apart == layout(b[:8], a[2:10], step=7) == layout(a[:8], a[8:16])
    assert layout(a[:8], a[2:10]) == layout(b[4:12], b[6:14])
    others = [layout(a[:8], a[:8]), layout(a[:8], a[2:10]), layout(a[2:10], a[:8])]
    assert len({apart, *others, layout(a[:8], b[:8], shift=1), layout(a[:8], b[:16:2])}) == 6


class Recorder:
    """Stands for an array in plain Python, and notes the bytes of each access."""

    def __init__(self, array, notes):
        self.array, self.notes = array, notes

    def __len__(self):
        return len(self.array)

    def _note(self, index, writes):
        address = self.array[int(index), ...].ctypes.data
        self.notes += [(address + byte, writes) for byte in range(0, self.array.itemsize, 4)]

    def __getitem__(self, index):
        self._note(index, False)
        return 1

    def __setitem__(self, index, value):
        self._note(index, True)


INDICES = [
    *["i"] * 6,
    *("i + n", "i - n", "2 * i", "2 * i + 1", "n * i", "-i", "-1 - i", "len(x) - 1 - i", "n", "k"),
    *("i // 2", "i % 4", "(i + n) % 8", "i ^ 1", "i & ~1", "i >> 1", "i << 1", "abs(i - 3)"),
    *("min(i + 1, 7)", "max(i - 1, 0)", "max(i, n)", "i if i > n else 0", "i + (i > 3)"),
    *(
        "2 * i + k",
        "i + 8 * k",
        "i + k",
        "i - k",
        "np.uint8(i) - np.uint8(n)",
        "np.int8(i) * 64 // 64",
    ),
    *("i + 8 * flag", "np.int32(i) + small", "np.uint8(i) + np.uint8(255)", "~i"),
]
LOOPS = ["range(1)", "range(2)", "range(n)", "range(n, 0, -1)", "range(0, 5, 2)", "range(i, i + 2)"]
RANGES = [range(8)] * 5 + [
    range(1, 7),
    range(8, 16),
    range(0, 8, 2),
    range(1, 8, 2),
    range(7, -1, -1),
]
SOURCE = """
def kernel(x, n, flag, small):
    def body(i):
        {head}
            {access}
    return body
"""


def random_loop(rng, memory):
    views = [memory] * 6 + [memory[1:], memory[::2], memory[1::2], memory[::-1], memory[16:]]
    x, points = rng.choice([*views, memory.view(np.float32)]), rng.choice(RANGES)
    index, loop = rng.choice(INDICES), f"for k in {rng.choice(LOOPS)}:"
    head = rng.choice([loop] * 3 + ["k = 0\n        while (k := k + 1) < 3:"])
    source = SOURCE.format(head=head, access=rng.choice(["x[{}] = 1", "t = x[{}]"]).format(index))
    numbers = rng.randint(1, 3), rng.random() < 0.5, np.int32(rng.randint(-1, 1))
    make, touched = define(source), {}
    for i in points:
        touched[i] = []
        with np.errstate(all="ignore"):
            make(Recorder(x, touched[i]), *numbers)(i)
    snapshot = deferred.Snapshot(make(x, *numbers))
    effects = deferred.Effects(call, (0,), snapshot)
    if effects.obstacle:
        raise IndexError
    return effects.footprint([points], snapshot), touched, f"{source}{points, numbers, x.strides}"


def test_a_footprint_hides_no_dependence_and_finds_many_loops_free_of_one():
    rng, memory, loops = random.Random(0), np.zeros(300), []
    for _ in range(int(os.environ.get("TEST_LOOP_SEEDS", "120"))):
        try:
            loops.append(random_loop(rng, memory))
        except (IndexError, OverflowError):
            pass
    counts = {None: 0, True: 0, False: 0}
    for (a, earlier, text), (b, later, other) in itertools.permutations(loops[-130:], 2):
        found = b.dependence_on(a)
        counts[found and found.is_pointwise] += 1
        for i, j in itertools.product(earlier, later) if not found or found.is_pointwise else ():
            if not found or i != j:
                meetings = itertools.product(set(earlier[i]), set(later[j]))
                assert not any(p == q and (v or w) for (p, v), (q, w) in meetings), text + other
    assert counts[None] > 1000 and counts[True] > 30 and counts[False] > 1000, counts

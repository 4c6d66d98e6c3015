"""Writes random kernels whose threads work together, and have no races.

Threads write shared memory only at their own place, between two meetings. Floats are summed in
loops and in warps, so a change in the order of any thread's operations shows in their bits.
"""

import math
import random
from dataclasses import dataclass

import numpy as np

BLOCKS = [(32,), (64,), (96,), (45,), (7,), (8, 4), (32, 2), (5, 3, 3), (16, 4)]
SIZE = 300

_START = """\
def kernel(n, data, out, sums, totals):
    t = (pj.thread_idx.z * pj.block_dim.y + pj.thread_idx.y) * pj.block_dim.x + pj.thread_idx.x
    size = pj.block_dim.x * pj.block_dim.y * pj.block_dim.z
    g = pj.block_idx.x * size + t
    cells, counts = pj.shared_array(96, pj.i64), pj.shared_array(4, pj.i64)
    own = pj.local_array(3, pj.i64)
    own[:] = t
    for k in range(t, 96, {step}):
        cells[k] = k
    if t == 0:
        counts[:] = 0
    pj.sync_threads()
    a, b, u, f = int(data[g]), t, n + pj.block_idx.x, data[g] / 7
"""
_END = ["out[g] = a, b, u, own[a % 3]", "sums[g] = f"]

_COMMON_TESTS = ["u % 2", "n > 3", "pj.block_idx.x == 1", "data[u % 9] & 1"]
_WARP_TESTS = ["t < 32", "t // 32 == 1", "pj.warp.any(a % 11 == 0)"]
_OWN_TESTS = ["a % 3", "t < u", "t == 0", "t >= 5", "a < b", "b & 1 and a > 20", "t + 2 < size"]
_OWN = [
    "a, b = (a * 7 + b + u) % 101, a",
    "b = (b + data[(a + g) % 300]) % 89",
    "f = f * 0.75 + a",
    "own[b % 3] += a",
    "pj.atomic.add(totals, a % 4, b)",
]
_COMMON = ["u = (u * 5 + 3) % 17", "u = (u + data[u]) % 13", "u = 40 // (u + 1)"]
_IN_WARP = [
    "a = pj.warp.shuffle_xor(a, {lanes})",
    "f += pj.warp.shuffle_down(f, {lanes})",
    "b += int(pj.warp.shuffle_up(pj.i32(b % 50), {lanes}))",
    "a = pj.warp.shuffle(a, pj.trailing_zeros(pj.warp.ballot(True)))",
    "b = pj.warp.shuffle(b, a)",
    "a = int(pj.popcount(pj.warp.ballot(a & 1)))",
    "f = pj.warp.sum(f) / 32",
    "b = pj.warp.max(b) - t % 3",
    "a = pj.warp.min(a) + pj.warp.all(b % 7)",
    "f = pj.warp.reduce(f, lambda x, y: x / 2 + y / 4)",
    "b = int(pj.popcount(pj.warp.match_any(a % 3)))",
]
_IN_BLOCK = [
    ["cells[t] = a", "pj.sync_threads()", "a = int(cells[(t + b) % size])", "pj.sync_threads()"],
    ["cells[t] = b", "pj.sync_threads()", "u = int(cells[0]) % 7", "pj.sync_threads()"],
    ["u = pj.sync_threads_count(a & 1) % 11"],
    ["b += pj.sync_threads_or(a == 5)"],
    ["a += pj.sync_threads_and(b != 5)"],
    [
        "pj.atomic.add(counts, b % 4, 1)",
        "pj.sync_threads()",
        "a = int(counts[a % 4])",
        "pj.sync_threads()",
    ],
]
# These make the threads part and meet elsewhere.
_APART = [
    [
        "if a & 1:",
        "    pj.sync_threads()",
        "    b += 1",
        "else:",
        "    a += 2",
        "    pj.sync_threads()",
    ],
    ["b = pj.warp.sum(b, mask=pj.warp.match_any(a % 3)) % 64"],
]
THREAD, WARP, BLOCK = range(3)  # which threads are known to be at a place together


@dataclass(frozen=True)
class Case:
    source: str
    block: tuple
    count: tuple | None  # for `forall`; None is two whole blocks

    def arguments(self):
        data = np.random.default_rng(0).integers(0, 100, SIZE)
        return 5, data, np.zeros((SIZE, 4), int), np.zeros(SIZE), np.zeros(4, int)


class _Writer:
    def __init__(self, rng, is_whole):
        self._rng, self._pick = rng, rng.choice
        self._uses_warps, self._may_part = rng.random() < 0.5, rng.random() < 0.2
        self._may_part, self._may_return = self._may_part and not is_whole, not is_whole

    def _test(self, together):
        """With who is still together where it holds."""
        options = [(_OWN_TESTS, THREAD), *[(_COMMON_TESTS, together)] * 2]
        options += [(_WARP_TESTS, WARP)] * (self._uses_warps and together >= WARP)
        tests, left = self._pick(options)
        return self._pick(tests), left

    def _loop(self, name, together):
        return self._pick([
            (f"for {name} in range(u % 3):", together, f"a = (a + {name}) % 97"),
            (f"for {name} in range(n * 8):", THREAD, f"f += data[{name} + t] * 0.1"),
            (f"for {name} in range(a % 4):", THREAD, f"b += {name}"),
            (f"for {name} in range(g, 300, 2 * size):", THREAD, f"f += data[{name}] * 0.1"),
            (f"for {name} in range(t, u * 9, 32):", THREAD, f"a = (a + data[{name}]) % 97"),
        ])  # fmt: skip

    def _statement(self, depth, together, jumps):
        kinds = ["own", "own", "leave", *["if", "if", "for", "for"] * bool(depth)]
        kinds += ["common", "block", "block", *["apart"] * self._may_part] * (together == BLOCK)
        kinds += ["warp"] * 3 * (self._uses_warps and together >= WARP)
        match self._pick(kinds):
            case "own":
                return [self._pick(_OWN)]
            case "common":
                return [self._pick(_COMMON)]
            case "warp":
                return [self._pick(_IN_WARP).format(lanes=self._pick(["1", "16", "u", "a % 8"]))]
            case "block":
                return self._pick(_IN_BLOCK)
            case "apart":
                return self._pick(_APART)
            case "leave" if jumps and self._pick([0, 1]):
                test = self._pick(_OWN_TESTS if jumps == "own" else _COMMON_TESTS)
                return [f"if {test}:", f"    {self._pick(['break', 'continue'])}"]
            case "leave" if not self._may_return:
                return [self._pick(_OWN)]
            case "leave":
                return ["if (a + b) % 13 == 0:", *(f"    {line}" for line in (*_END, "return"))]
            case "if":
                test, left = self._test(together)
                jumps = jumps if left == together or jumps == "own" else ""
                lines = [f"if {test}:", *self.body(depth - 1, left, jumps)]
                return lines + ["else:", *self.body(depth - 1, left, jumps)] * self._pick([0, 1])
        head, left, first = self._loop(f"k{depth}", together)
        return [head, f"    {first}", *self.body(depth - 1, left, "common" if left else "own")]

    def body(self, depth, together, jumps="", least=1):
        count = self._rng.randint(least, least + 2)
        return [
            f"    {each}" for _ in range(count) for each in self._statement(depth, together, jumps)
        ]


def case(seed, is_whole=False):
    """With `is_whole` each warp is full and stays so, and each barrier is one for all threads."""
    rng = random.Random(seed)
    block = rng.choice([each for each in BLOCKS if not (is_whole and math.prod(each) % 32)])
    count = rng.choice([None, None, (block[0] + block[0] // 2 + 1, *block[1:])])
    count = None if is_whole else count
    lines = [*_Writer(rng, is_whole).body(2, BLOCK, least=4), *(f"    {line}" for line in _END), ""]
    start = _START.format(step=1 if count else "size").replace(
        "range(t, 96, 1)", "range(96 * (t == 0))"
    )
    return Case(start + "\n".join(lines), block, count)

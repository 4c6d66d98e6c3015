"""Each thread of a block has its own room for loaded code's locals."""

import numpy as np

import proteus_py as pj

SOURCE = """
__attribute__((annotate("jit"))) long spread(long n) {
    volatile long cells[80000];
    for (long i = 0; i < 80000; i++) cells[i] = n;
    return cells[n];
}"""


def test_large_locals_overwrite_no_other_thread(clang):
    spread = pj.load(source=SOURCE, language="c").spread

    @pj.kernel
    def kept(out):
        t = pj.thread_idx.x
        shared = pj.shared_array(8, pj.i64)
        shared[t] = 100 + t
        pj.sync_threads()
        own = spread(t)
        pj.sync_threads()
        out[t] = shared[7 - t] + 1000 * own

    kept[1, 8](out := np.zeros(8, np.int64))
    assert list(out) == [107 - t + 1000 * t for t in range(8)]

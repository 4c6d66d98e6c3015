"""However large a folded count or table is, the code stays small."""

import numpy as np
import pytest

import proteus_py as pj

MOST_LINES = 25_000
each_target = pytest.mark.parametrize("arch", ["cpu", "sm_90"])


def size(code):
    return code.ir.count("\n")


@pj.kernel(specialize=["outer", "middle", "inner"])
def nest(outer, middle, inner, x):
    v = x[pj.grid(1)]
    for a in range(outer):
        for b in range(middle):
            for c in range(inner):
                v = v * v + (a + b + c)
    x[pj.grid(1)] = v


@pj.kernel(specialize="table")
def walk(table, x):
    v = x[pj.grid(1)]
    for row in table:
        for entry in row:
            v = v * v + entry
    x[pj.grid(1)] = v


@each_target
@pytest.mark.parametrize("counts", [(1, 1, 10**6), (100, 100, 100), (10**18, 10**6, 3)])
def test_loops_with_large_counts_stay_loops(arch, counts):
    assert size(nest.compile(*counts, np.zeros(8), count=8, target=arch)) < MOST_LINES / 5


@each_target
def test_a_walk_over_a_large_table_stays_a_loop(arch):
    table = np.random.default_rng(0).random((400, 20))
    assert size(walk.compile(table, np.zeros(8), count=8, target=arch)) < MOST_LINES


SOURCE = """
__attribute__((annotate("jit", 1, 2))) {kind} void nest(int outer, int inner, double *x) {{
    double v = *x;
    #pragma {pragma}
    for (int a = 0; a < outer; a++) {{
        #pragma {pragma}
        for (int b = 0; b < inner; b++) v = v * v + (a + b);
    }}
    *x = v;
}}"""


@pytest.mark.parametrize(
    ("arch", "pragma"), [("cpu", "clang loop unroll(full)"), ("sm_90", "unroll")]
)
def test_a_pragma_unrolls_a_folded_count_only_so_far(arch, pragma, clangxx):
    kind, shape = ("", {}) if arch == "cpu" else ("__global__", {"target": arch})
    nest = pj.load(source=SOURCE.format(kind=kind, pragma=pragma)).nest
    small, large = (
        nest.compile(*counts, np.zeros(1), **shape) for counts in [(2, 200), (30_000, 30_000)]
    )
    assert " phi double" not in small.ir and size(small) > 400
    assert size(large) < MOST_LINES

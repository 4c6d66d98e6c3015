"""What would end a C or C++ program raises in Python."""

import numpy as np
import pytest

import proteus_py as pj

SOURCE = """
#include <assert.h>
#include <stdlib.h>
typedef int pair __attribute__((vector_size(8)));
extern "C" long linked(long, long);
__attribute__((noinline, const)) static long quotient(long a, long b) { return a / b; }
static void raises() { throw 1; }
static void promises() noexcept { raises(); }
__attribute__((annotate("jit"))) long act(int how, long a, long b) {
    switch (how) {
    case 0: return quotient(a, b);
    case 1: return (unsigned long)a % b;
    case 2: return (pair{1, (int)a} / pair{1, (int)b})[1];
    case 3: return linked(a, b);
    case 4: assert(b > 0); break;
    case 5: abort();
    case 6: exit(1);
    case 7: __builtin_trap();
    case 8: promises();
    }
    return a % b;
}
"""
LINKED = pj.Source("long linked(long a, long b) { return a / b; }", language="c")
REASONS = [*["by zero"] * 4, "assertion failed: b > 0", "abort", "exit", "trap", "terminate"]


@pytest.mark.parametrize("folded", [[], ["b"]])
def test_a_fault_raises_and_the_function_still_works(clangxx, folded):
    act = pj.load(source=SOURCE, link=LINKED, specialize=folded).act
    for how, reason in enumerate(REASONS):
        with pytest.raises(pj.LaunchError, match=reason):
            act(how, 7, 0)
    with pytest.raises(pj.LaunchError, match="overflows"):
        act(0, -(2**63), -1)
    assert act(9, -(2**63), -1) == 0
    assert [act(how, 7, 2) for how in range(5)] == [3, 1, 3, 3, 1]


def test_a_fault_in_a_thread_of_a_python_kernel_raises(clangxx):
    act = pj.load(source=SOURCE, link=LINKED).act

    @pj.kernel
    def divide(x):
        x[pj.grid(1)] = act(0, 100, x[pj.grid(1)])

    with pytest.raises(pj.LaunchError, match="divide: it divided an integer by zero"):
        divide[64, 64](np.arange(-4000, 96))


def test_a_fault_in_a_function_that_python_links_raises(clang):
    @pj.extern(link=LINKED)
    def linked(a: pj.i64, b: pj.i64) -> pj.i64: ...

    @pj.kernel(specialize="b")
    def divide(b, x):
        x[0] = linked(x[0], b)

    divide[1, 1](2, x := np.array([7]))
    with pytest.raises(pj.LaunchError, match="divided an integer by zero"):
        divide[1, 1](0, x)
    assert x[0] == 3

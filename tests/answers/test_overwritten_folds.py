"""Memory is folded only for the calls that leave it alone, by whatever route they write."""

import pytest
from clang_ir import extracted_from, fold_names
from plain_builds import compare
from toolchains import require

from proteus_py import ir

# Each writes to `y`, and then reads `w` again. `n` is 4, and `m` is 2.
WRITES = {
    "up": "for (int i = 1; i < n; i++) y[i] = w[i] + w[i - 1];",
    "down": "for (int i = n - 1; i >= 0; i--) y[i] = w[0] + 1;",
    "inclusive": "for (unsigned long i = 0; i <= m; i += 2) y[i] += w[1];",
    "walked": "for (int *end = y + n; y != end;) *y++ = w[2] + 1;",
    "rows": "for (int i = 0; i < m; i++) for (int j = 0; j < m; j++) y[i * m + j] += w[j];",
    "triangle": "for (int i = 0; i < n; i++) for (int j = i; j < n; j++) y[j] += w[i];",
    "packed": "for (int i = 0, k = 0; i < n; i++) if (w[i]) y[k++] = 9;",
    "backwards": "for (int i = 0; i < n; i++) y[-i] += w[i];",
    "masked": "y[w[0] & 3] = 9;",
    "bytes": "__builtin_memset(y, 1, n * sizeof *y);",
    "callee": "fill(y + 1, m);",
    "member": "for (int i = 0; i < view.size; i++) view.data[i] += w[0];",
}
OFFSETS = range(-6, 7)
PARAMETERS = "const int *w, int n, int m, int *y, const View &view"
HEADER = """
#include <proteus/JitInterface.h>
#include <cstdio>
struct View { int *data; long size; };
extern int table[4];
"""


@pytest.mark.parametrize("level", ["-O2", "-O0"])
def test_a_call_that_writes_to_its_folded_array_runs_generic_code(tmp_path, clangxx, level):
    names = list(WRITES) if level == "-O2" else ["up", "member"]
    functions = [
        HEADER,
        "[[gnu::noinline]] static void fill(int *p, int n) { while (n-- > 0) p[n] = 7; }",
        "int global(const int *w) { proteus::jit_array(w, 4); table[1] = 5; return w[1]; }",
        "int object(const View &v, long *p) { proteus::jit_object(v); ++*p; return v.size; }",
        *(
            f"int {name}({PARAMETERS}) {{ proteus::jit_array(w, 4); {WRITES[name]}"
            "return w[0] + 10 * w[1] + 100 * w[2] + 1000 * w[3]; }"
            for name in names
        ),
    ]
    main = f"""{HEADER}
    int table[4], global(const int *), object(const View &, long *);
    typedef int Function({PARAMETERS});
    Function {", ".join(names)}, *all[] = {{{", ".join(names)}}};
    int main() {{
        for (Function *f : all)
            for (int offset = {OFFSETS.start}; offset < {OFFSETS.stop}; offset++) {{
                int memory[24] = {{}}, *w = memory + 10;
                for (int i = 0; i < 4; i++) w[i] = i + 1;
                std::printf("%d\\n", f(w, 4, 2, w + offset, {{w + offset, 4}}));
            }}
        int other[4] = {{}};
        View view = {{}};
        long count = 0;
        std::printf("%d %d\\n", global(table), global(other));
        std::printf("%d\\n", object(view, &count));
        std::printf("%d\\n", object(view, &view.size));
    }}"""
    sources = {"functions.cpp": "\n".join(functions), "main.cpp": main}
    stats = compare(tmp_path, clangxx, sources, level)
    # Four elements touch the array at seven offsets, and the next ones are adjacent to it.
    expected = dict.fromkeys(names, 7) | {"global": 1, "object": 1}
    expected |= {n: c for n, c in {"up": 6, "inclusive": 6, "callee": 5}.items() if n in names}
    assert {name: each["fallback_reasons"] for name, each in stats.items()} == {
        name: {"unsuitable": count} for name, count in expected.items()
    }
    assert all(each["compiles"] == 1 for each in stats.values())


def test_a_fortran_variable_may_be_passed_under_two_names(tmp_path):
    procedure = """subroutine sums(n, w, y)
        integer, intent(in) :: n, w(n)
        integer :: y(n), i
        !$proteus jit(n, w)
        do i = 2, n
          y(i) = w(i) + w(i - 1)
        end do
        end"""
    main = """integer :: w(4) = 1, y(4) = 0
        call sums(4, w, y)
        call sums(4, w, w)
        print *, w, y
        end"""
    sources = {"sums.f90": procedure, "main.f90": main}
    (stats,) = compare(tmp_path, require("flang-22"), sources, "-O0").values()
    assert (stats["compiles"], stats["fallback_reasons"]) == (1, {"unsuitable": 1})


@pytest.fixture(scope="module")
def marked():
    return extracted_from("""using proteus::jit_array;
    void outside();
    extern "C" int printf(const char *, ...);
    int called(const int *w) { jit_array(w, 2); outside(); return w[1]; }
    int pointed(const int *w, void (*f)()) { jit_array(w, 2); f(); return w[1]; }
    int scattered(const int *w, int *y, int **at) { jit_array(w, 2); y[**at] = 0; return w[1]; }
    int searched(const int *w, int *y) { jit_array(w, 2); while (*y) *y++ = 0; return w[1]; }
    int waited(const int *w, int *ready) {
        jit_array(w, 2);
        while (!__atomic_load_n(ready, __ATOMIC_ACQUIRE)) {}
        return w[1];
    }

    int promised(const int *__restrict w) { jit_array(w, 2); outside(); return w[1]; }
    int apart(const int *w, int *__restrict y) { jit_array(w, 2); y[*y] = 0; return w[1]; }
    int typed(const int *w, float **y) { jit_array(w, 2); y[1][*w] = 0; return w[1]; }
    int printed(const int *w) { jit_array(w, 2); printf("%d", *w); return w[1]; }
    int local(const int *w) { jit_array(w, 2); int y[9] = {}; y[*w] = 1; return y[w[1]]; }""")


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ("called pointed", "calls code that cannot be seen"),
        ("scattered searched", "writes to memory that may be the same"),
        ("waited", "synchronizes with other threads"),
    ],
)
def test_what_no_check_can_protect_is_not_folded(marked, names, reason):
    for name in names.split():
        (warning,) = marked[name].warnings
        assert reason in warning
        assert "__restrict" in warning
        assert fold_names(marked[name]) == []


@pytest.mark.parametrize("name", ["promised", "apart", "typed", "printed", "local"])
def test_what_is_provably_left_alone_needs_no_check(marked, name):
    assert (fold_names(marked[name]), marked[name].stub.may_fold) == (["w"], ir.TRUE)


def test_a_kernel_lists_the_pointers_that_its_launch_must_compare():
    found = extracted_from(
        """using proteus::jit_array;
    struct View { long size; int *data; };
    __global__ void direct(const int *w, int *y, float *z) { jit_array(w, 2); *y = *w; *z = w[1]; }
    __global__ void inside(const int *w, View v) { jit_array(w, 2); v.data[*w] = w[1]; }
    __global__ void shared(const int *w) {
        jit_array(w, 2);
        __shared__ volatile int room[4];
        room[*w] = w[1];
    }
    __global__ void chased(const int *w, int **y) { jit_array(w, 2); **y = *w; }""",
        language="cuda",
    )
    writers = {name: [fold.writers for fold in item.code.folds] for name, item in found.items()}
    assert writers == {"direct": [((1, 0),)], "inside": [((1, 8),)], "shared": [()], "chased": []}

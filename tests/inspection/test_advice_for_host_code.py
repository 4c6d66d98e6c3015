"""The advice on what to fold, for C++ and Fortran on the CPU. Each program is built again with the
lines that the advice gives."""

import re

from toolchains import proteus_cc, run

import proteus_py as pj

CPP = """
#include <proteus/JitInterface.h>
#include <cstdio>
struct Grid { int rows, columns; double spacing; };
ATTRIBUTE void smooth(double gain, int radius, int step, const double *x, double *y) {
    for (int i = 0; i < 500; i++) {
        double total = step;
        for (int k = 0; k <= 2 * radius; k++) total += x[i + k];
        y[i] = gain * total;
    }
}
__attribute__((annotate("jit"))) void wrap(Grid g, int n, double *y) {
    MEMBERS
    for (int i = 0; i < n; i++) y[i] += g.spacing * (i / g.columns);
}
template <class F> __attribute__((noinline)) void each(int n, F f) { while (n--) f(n); }
int main(int count, char **) {
    static double x[510] = {1, 2, 3}, y[500];
    int m = 6 + count, a = count;
    for (int step = 0; step < 300; step++) {
        smooth(0.5, 1 + count, step, x, y);
        wrap({3, 10 + count, 0.5}, 500, y);
        each(500, proteus::register_lambda([CAPTURES](int i) { y[i] += a + i % m; }));
    }
    std::printf("%g\\n", y[499]);
}
"""
FORTRAN = """
subroutine smooth(r, gain, step, x, y, calls)
  integer, intent(in) :: r
  integer, value :: step
  integer :: calls
  real, intent(in) :: gain, x(510)
  real, intent(out) :: y(500)
  DIRECTIVE
  do i = 1, 500
    y(i) = gain * sum(x(i:i + 2 * r)) + step
  end do
  calls = calls + 1
end
interface
  subroutine smooth(r, gain, step, x, y, calls)
    integer :: r, calls
    integer, value :: step
    real :: gain, x(510), y(500)
  end
end interface
real :: x(510) = 1, y(500)
n = 0
do j = 1, 50
  call smooth(2 + command_argument_count(), 0.5, j, x, y, n)
end do
print *, y(1), n
end
"""


def outcome(compiler, path, source, mode, **lines):
    path.write_text(re.sub("|".join(lines), lambda name: lines[name[0]], source))
    proteus_cc(compiler, "-O2", path, "-o", path.with_name("app"), cwd=path.parent)
    stats = path.with_name("stats.json")
    printed = run(path.with_name("app"), PROTEUS_STATS=stats, PROTEUS_JIT=mode).stdout
    return printed, pj.read_stats(stats)


def folded(stats):
    return {name: [*kernel.specializations[0].constants] for name, kernel in stats.kernels.items()}


def test_cpp(clangxx, tmp_path):
    lines = {"ATTRIBUTE": '__attribute__((annotate("jit", 1)))', "MEMBERS": ""}
    lines["CAPTURES"] = "=, a = proteus::jit_variable(a)"
    before, stats = outcome(clangxx, tmp_path / "app.cpp", CPP, "auto", **lines)
    seen = [(a.name, a.values, a.watched, a.folded_by) for a in stats.kernels["smooth"].arguments]
    assert seen == [("gain", 1, 256, "gain"), ("radius", 1, 256, None), ("step", 33, 256, None)]
    text = stats.explain()
    assert "Folding `gain` is likely to gain nothing" in text
    patterns = "Put `(.*)` in front", "Write `(.*?)` at the top", r"Capture it as `\[(.*)\]`"
    lines = dict(zip(lines, (re.search(each, text)[1] for each in patterns), strict=True))

    after, stats = outcome(clangxx, tmp_path / "app.cpp", CPP, "always", **lines)
    assert folded(stats) == {"smooth": ["radius"], "wrap": ["g.columns"], "each<lambda>": ["f.m"]}
    assert after == before and "Advice" not in stats.explain()


def test_fortran(flang, tmp_path):
    path = tmp_path / "app.f90"
    before, stats = outcome(flang, path, FORTRAN, "auto", DIRECTIVE="!$proteus jit(gain)")
    seen = [(a.name, a.values, a.folded_by) for a in stats.kernels["smooth"].arguments]
    assert seen == [("r", 1, None), ("gain", 1, "gain"), ("step", 33, None)]  # `calls` is written
    text = stats.explain()
    assert "Take it out of the `!$proteus jit` line" in text
    line = re.search("Add the line `(.*)` to the procedure", text)[1]

    after, stats = outcome(flang, path, FORTRAN, "always", DIRECTIVE=line)
    assert (after, folded(stats)) == (before, {"smooth": ["r"]})

"""The advice on what to fold, for C++ and Fortran on the CPU. Each program is built again with the
lines that the advice gives."""

import re

from toolchains import proteus_cc, run

import proteus_py as pj
from proteus_py.cli import main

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
        each(500, proteus::register_lambda([=, CAPTURES](int i) { y[i] += a + i % m; }));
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
    lines["CAPTURES"] = "a = proteus::jit_variable(a)"
    before, stats = outcome(clangxx, tmp_path / "app.cpp", CPP, "auto", **lines)
    seen = [(a.name, a.values, a.watched, a.folded_by) for a in stats.kernels["smooth"].arguments]
    assert seen == [("gain", 1, 256, "gain"), ("radius", 1, 256, None), ("step", 33, 256, None)]
    text = stats.explain()
    assert "Folding `gain` is likely to gain nothing" in text
    patterns = "Put `(.*)` in front", "Write `(.*?)` at the top", "Put `(m = .*?)` among"
    lines = dict(zip(lines, (re.search(each, text)[1] for each in patterns), strict=True))

    after, stats = outcome(clangxx, tmp_path / "app.cpp", CPP, "always", **lines)
    assert folded(stats) == {"smooth": ["radius"], "wrap": ["g.columns"], "each<lambda>": ["f.m"]}
    assert after == before and "Advice" not in stats.explain()


BUCKETS = """
ATTRIBUTE void bucket(int buckets, int *keys) {
    for (int i = 0; i < 5000; i++) keys[i] = (keys[i] + i) % buckets;
}
int main(int count, char **) {
    static int keys[5000];
    for (int step = 0; step < 3000; step++) bucket(6 + count, keys);
}
"""


def test_tune_says_how_to_measure_the_advice_until_it_is_followed(clangxx, tmp_path, capfd):
    for arguments, is_advised in [("", True), (", 1", False)]:
        attribute = f'__attribute__((annotate("jit"{arguments})))'
        outcome(clangxx, tmp_path / "app.cpp", BUCKETS, "off", ATTRIBUTE=attribute)
        assert main(["tune", "--trial", "--", str(tmp_path / "app")]) == 0
        assert ("follow the advice, rebuild" in capfd.readouterr().out) == is_advised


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


PARTS = """
#include <proteus/JitInterface.h>
#include <cstdio>
struct Job { char password[8]; unsigned long key; double price; int rows; };
template <class F> __attribute__((noinline)) void each(int n, F f) { while (n--) f(n); }
int main(int count, char **) {
    static long y[500];
    Job job = {"sesame", 987654321987ul + count, 12.625 * count, 6 + count};
    for (int step = 0; step < 9; step++)
        each(500, proteus::register_lambda([job, CAPTURE](int i) {
            y[i] += count + i % ROWS + job.key + job.price + job.password[i & 7];
        }));
    std::printf("%ld\\n", y[499]);
}
"""


def test_a_member_of_a_capture_gets_a_line_that_compiles_and_its_data_stays_private(
    clangxx, tmp_path
):
    path, own = tmp_path / "app.cpp", "count = proteus::jit_variable(count)"
    before, stats = outcome(clangxx, path, PARTS, "auto", CAPTURE=own, ROWS="job.rows")
    seen = {a.name: a.first for a in stats.kernels["each<lambda>"].arguments if "job" in a.name}
    assert seen == {"f.job.key": "<large>", "f.job.price": "<float>", "f.job.rows": "7"}
    text = stats.explain()
    line = re.search("Put `(.*?)` among the lambda's captures", text)[1]
    assert "In the lambda, use the new variable in place of `job.rows`." in text

    lines = {"CAPTURE": f"count, {line}", "ROWS": line.split()[0]}
    after, stats = outcome(clangxx, path, PARTS, "always", **lines)
    assert (after, folded(stats)) == (before, {"each<lambda>": ["f.job_rows"]})


UNUSED = """
subroutine add(n, extra, total)
  integer, intent(in) :: n, extra
  integer :: total
  DIRECTIVE
  total = total + n
  if (n < 0) total = total + extra
end
use iso_c_binding
integer, pointer :: nowhere
call c_f_pointer(transfer(64_c_intptr_t, c_null_ptr), nowhere)
k = 0
call add(1 + command_argument_count(), nowhere, k)
print *, k
end
"""


def test_an_argument_that_a_call_does_not_use_may_be_unreadable(flang, tmp_path):
    path = tmp_path / "app.f90"
    printed, stats = outcome(flang, path, UNUSED, "auto", DIRECTIVE="!$proteus jit(n)")
    assert int(printed) == 1 and [a.name for a in stats.kernels["add"].arguments] == ["n"]

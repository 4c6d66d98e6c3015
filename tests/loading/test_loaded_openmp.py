"""C that Python loads may start OpenMP threads."""

import sys

from toolchains import run

SOURCE = """
#include <omp.h>
__attribute__((annotate("jit", 1))) int total(int n) {
    int sum = 0, last = 0;
#pragma omp parallel reduction(+ : sum) num_threads(3)
    {
        sum += n;
#pragma omp critical(numbers)
        last += omp_get_thread_num();
    }
    return 100 * sum + last;
}
"""


def test_a_reduction_and_a_critical_section_find_their_library_and_locks(clang, openmp, tmp_path):
    """In a process of its own, since torch brings another OpenMP."""
    (source := tmp_path / "total.c").write_text(SOURCE)
    script = f"""import proteus_py as pj
total = pj.load({str(source)!r}, flags=["{openmp}"]).total
print(total(5), total(6))"""
    assert run(sys.executable, "-c", script).stdout == "1503 1803\n"

"""Folded values reach the bodies of parallel regions, unless a thread may change them."""

import re
from pathlib import Path

import pytest
from toolchains import INCLUDE, proteus_cc, run, run_program

from proteus_py.cache import entries

DIVISORS = {
    "reduces": {"7919"},
    "derives": {"7877"},
    "nests": {"7873"},
    "repeats": {"7867"},
    "weighs": {"7907", "7901"},
    "each": {"7883"},
}


def divisors(cache):
    """Of each specialization that takes a remainder."""
    stored = (entries.decode(p.read_bytes(), p.stem, entries.CODE) for p in cache.glob("*/*.pjc"))
    pattern = r"= [su]rem .*, (?:splat \(i\d+ )?(%?\w+)"
    found = {name.partition("<")[0]: set(re.findall(pattern, code.ir)) for code, name, *_ in stored}
    return {name: each for name, each in found.items() if each}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_regions_of_cpp(clangxx, openmp, level, tmp_path, cache_dir):
    words = clangxx, level, openmp, Path(__file__).with_name("programs") / "regions.cpp", "-o"
    run(*words, tmp_path / "plain", "-I", INCLUDE)
    assert proteus_cc(*words, tmp_path / "app").stderr == ""
    outcome = run_program(tmp_path / "app", OMP_NUM_THREADS=2, OMP_WAIT_POLICY="passive")
    assert (outcome.stdout, outcome.stderr) == (run(tmp_path / "plain").stdout, "")
    assert outcome.stdout.splitlines()[1].startswith("6 6 6 602 ")
    assert (outcome.stats["compiles"], outcome.stats["fallbacks"]) == (12, 0)
    assert divisors(cache_dir) == DIVISORS


FORTRAN = """
module work
contains
  subroutine reduces(modulus, n, total)
    integer(8), intent(in) :: modulus, n
    integer(8) :: total, i
    !$proteus jit(modulus)
    !$omp parallel do reduction(+:total)
    do i = 1, n
      total = total + mod(i * i, modulus)
    end do
  end subroutine
  subroutine writes(value, seen)
    integer(8) :: value, seen
    !$proteus jit(value)
    !$omp parallel num_threads(2)
    !$omp atomic
    value = value + 1
    !$omp barrier
    !$omp single
    seen = value
    !$omp end single
    !$omp end parallel
  end subroutine
end module
use work
integer(8) :: total = 0, value = 1, seen
call reduces(7919_8, 1000_8, total)
call writes(value, seen)
print *, total, seen
end
"""


def test_regions_of_fortran(flang, openmp, tmp_path, cache_dir, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("work.f90").write_text(FORTRAN)
    said = proteus_cc(flang, "-O2", openmp, "work.f90", "-o", "app").stderr
    assert re.findall(r"warning: (\S+) is not folded", said) == ["'value'"]
    outcome = run_program("./app", OMP_NUM_THREADS=2, OMP_WAIT_POLICY="passive")
    assert outcome.stdout.split() == [str(sum(i * i % 7919 for i in range(1001))), "3"]
    assert divisors(cache_dir) == {"work::reduces": {"7919"}}


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("table[i] = 1", "the function writes to it"),
        ("keep(table)", "its address is stored"),
        ("scale((view){table, 4, 1})", "its address is stored"),
        ("keep(&table)", "its address is stored"),
    ],
)
def test_a_table_that_a_region_may_change_is_not_folded(clang, openmp, statement, reason, tmp_path):
    (tmp_path / "a.c").write_text(f"""
        #include <proteus/JitInterface.h>
        typedef struct {{ int *data; long size, stride; }} view;
        void keep(void *), scale(view);
        void fill(int *restrict table, int n) {{
            proteus_jit_array(table, 4);
            #pragma omp parallel for
            for (int i = 0; i < n; i++) {statement};
        }}""")
    said = proteus_cc(clang, "-O2", openmp, "-c", "a.c", cwd=tmp_path).stderr
    assert f"'table' is not folded in fill: {reason}" in said

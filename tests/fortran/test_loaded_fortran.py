"""Python calls the marked procedures of a bundle, on NumPy arrays."""

import enum
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from toolchains import run

import proteus_py as pj


@pytest.fixture(scope="module")
def bundle(flang, programs, tmp_path_factory):
    """The source that uses a module comes first."""
    path = tmp_path_factory.mktemp("fortran") / "library.pjb"
    sources = programs / "library.f90", programs / "settings.f90"
    run(sys.executable, "-m", "proteus_py", "build", *sources, "-o", path, cwd=path.parent)
    assert list(path.parent.iterdir()) == [path]
    return path


@pytest.fixture
def library(bundle, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)  # as in conda's builds of Python
    return pj.load(bundle)


def test_a_subroutine_writes_its_arrays(library):
    x, y = np.linspace(0, 1, 9), np.ones(9)
    assert library.axpy(7, 0.3, x, y) is None
    assert y.tolist() == [*(1 + 0.3 * x[:7]), 1, 1]
    assert [each.constants for each in library.axpy.specializations] == [{"a": 0.3}]


def test_a_table_is_folded_and_an_assumed_shape_takes_any_view(library):
    weights = np.array([[0, 1, 2], [3, 7.5, 5], [6, 4, 8]], np.float32)
    x = np.arange(140, dtype=np.float32).reshape(10, 14)[::-2, ::2]
    y = np.empty((3, 5), np.float32, order="F")
    library.filter(1, weights, x, y)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3))
    np.testing.assert_array_equal(y, (windows * weights).sum((2, 3)))
    (specialization,) = library.filter.specializations
    assert "float 7.500000e+00" in specialization.ir and "@malloc" not in specialization.ir


def test_scalar_results_are_returned_and_optional_arguments_may_be_left_out(library):
    x, mask = np.arange(6), np.array([1, 1, 1, 0, 1, 1], np.int32)
    assert library.survey(x, mask, 3) == (5, 12, False, 4)
    found = library.survey(x, mask, visits=8, bounds=(2.5, 4.0, True))
    assert found._asdict() == {"survey": 0, "total": 0, "is_empty": True, "visits": 9}


def test_strings_and_complex_numbers_arrive(library):
    assert library.rotated("left", 1 + 2j, 1j) == -2 + 1j
    assert library.rotated("right", 1 + 2j, 1j) == 2 - 1j


def test_a_string_with_no_intent_is_a_copy_that_may_be_written(library):
    assert [library.numbered("a.....", n) for n in (123, 4)] == [4, 2]


def test_a_scalar_with_no_intent_is_written_through_an_array(library):
    last = np.zeros((), np.float32)
    library.old_style(2, np.array([4, 5, 6], np.float32), last)
    assert last == 5


def test_a_procedure_can_be_pickled(library):
    a, b, c = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(4, 3).T, np.empty((2, 4))
    pickle.loads(pickle.dumps(library.multiply))(a, b, c)
    np.testing.assert_array_equal(c, a @ b)


def test_a_stop_or_an_error_of_the_runtime_does_not_end_python(library, capfd):
    before = library.counted(1)
    for step, said in [(-1, "backwards"), (0, "No such file")] * 2:
        with pytest.raises(pj.LaunchError, match="a STOP or a run-time error"):
            library.counted(step)
        assert said in capfd.readouterr().err
    assert library.counted(1) == before + 101


def test_procedures_share_their_variables_and_can_print(bundle):
    script = "import sys, proteus_py as pj\nf = pj.load(sys.argv[1])\n"
    script += "print(f.counted(1), f.counted(2), f.counted(1), flush=True)\nf.report()"
    assert run(sys.executable, "-c", script, bundle).stdout == "301 403 504\norder 5\n"


def test_what_does_not_fit_is_refused_before_anything_is_written(library):
    x, y, fixed = np.ones(4), np.zeros(4), np.broadcast_to(np.zeros(4), 4)
    for arguments, message in [
        ((4, 1.0, x.astype("f"), y), r"`x` is declared as real\(8\) x\(:\).* array of float64"),
        ((4, 1.0, x.reshape(2, 2), y), "pass a 1-dimensional array"),
        ((4, 1.0, None, y), "`x` is declared as .* but is None"),
        ((4.0, 1.0, x, y), r"`n` is declared as integer\(4\)"),
        ((1 << 32, 1.0, x, y), "`n` .* int32"),
        ((enum.IntEnum("Count", {"WIDE": (1 << 32) + 4}).WIDE, 1.0, x, y), "`n` .* int32"),
        ((5, 1.0, x, y), r"`x` has the shape \(4,\), but is declared with \(5,\)"),
        ((4, 1.0, x, fixed), "`y` is read-only"),
    ]:
        with pytest.raises(pj.LaunchError, match=message):
            library.axpy(*arguments)
    assert not y.any()

    weights, image = np.ones((1, 1), np.float32), np.ones((2, 3), np.float32)
    with pytest.raises(pj.LaunchError, match=r"pass np\.asfortranarray\(y\)"):
        library.filter(0, weights, image, image.copy())
    with pytest.raises(pj.LaunchError, match="'a' has the allocatable attribute"):
        library.grow(x)


def test_a_procedure_may_start_openmp_threads(openmp):
    """In a process of its own, since torch brings another OpenMP."""
    Path("a.f90").write_text("""integer function total(n)
      integer, intent(in) :: n
      !$proteus jit(n)
      total = 0
      !$omp parallel reduction(+:total) num_threads(3)
      total = total + n
      !$omp end parallel
    end""")
    script = f"import proteus_py as pj\nprint(pj.load('a.f90', flags=['{openmp}']).total(5))"
    assert run(sys.executable, "-c", script).stdout == "15\n"


def test_a_source_is_built_again_when_what_it_includes_changes(flang):
    source = "integer function f(n)\n!$proteus jit(n)\ninclude 'body.inc'\nend"
    for factor in (2, 3):
        Path("body.inc").write_text(f"f = {factor} * n\n")
        assert pj.load(source=source, language="fortran").f(7) == 7 * factor


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", r"Mark a procedure with the comment !\$proteus jit"),
        ("!$proteus jit\ncall absent()", "(?s)absent_.*give each source that they call into"),
    ],
)
def test_a_source_that_cannot_be_loaded_says_why(flang, body, message):
    Path("a.f90").write_text(f"subroutine s()\n{body}\nend")
    with pytest.raises(pj.CompileError, match=message):
        pj.load("a.f90")

"""A call from Python neither goes outside an array nor ends the process."""

import numpy as np
import pytest

import proteus_py as pj

# Each bound with what it comes to for n = 8, k = (3, 5), a string of 4 and the settings below.
BOUNDS = {
    "n * (n + 1) / 2": 36,
    "mod(n, 3):2**(n - 4)": 15,
    "width * n": 24,
    "k(2) + sum(k)": 13,
    "twice(n) + len(text)": 20,
    "size(table) + grid%cells": 13,
}
FILL = """subroutine fill{}(n, k, text, a)
  integer, intent(in) :: n, k(n / 4)
  character(*), intent(in) :: text
  real(8), intent(out) :: a({})
  !$proteus jit
  a = 1
end subroutine
"""
SOURCE = f"""module checked
  type mesh
    integer :: cells = 7
  end type
  type(mesh) :: grid
  integer :: width = 3
  integer, allocatable :: table(:)
contains
pure integer function twice(n)
  integer, intent(in) :: n
  twice = 2 * n
end function
subroutine set(w)
  integer, intent(in) :: w
  !$proteus jit
  width = w
  table = [1, 2, 3, 4, 5, 6]
end subroutine
{"".join(FILL.format(*each) for each in enumerate(BOUNDS))}
subroutine plane(n, a, b)
  integer, value :: n
  real(8) :: a(n / 2, width)
  real(8), optional :: b(n / 2)
  !$proteus jit(n)
  a = 1
end subroutine
integer function labelled(n, text)
  integer, intent(in) :: n
  character(n + 1), intent(out) :: text
  !$proteus jit
  text = "abc"
  labelled = len_trim(text)
end function
subroutine either(first, last, x, y)
  integer, intent(in) :: first, last
  real(8) :: x(*), y(2, *)
  !$proteus jit
  x(first:last) = 0
  do i = first, last
    if (mod(i, 2) == 0) then
      call mark(x(i))
    else
      y(2, i) = 1
    end if
  end do
end subroutine
subroutine mark(x)
  real(8) :: x(*)
  x(1) = 1
end subroutine
subroutine shown(x)
  real(8) :: x(*)
  !$proteus jit
  print *, x(1:9)
end subroutine
integer function divided(a, b, how)
  use elsewhere
  integer, intent(in) :: a, b, how
  !$proteus jit(b)
  if (how == 1) divided = a / b
  if (how == 2) divided = mod(a, b)
  if (how == 3) divided = modulo(a, b)
  if (how == 4) divided = far(a, b)
end function
end module
"""
ELSEWHERE = "module elsewhere\ncontains\ninteger function far(i, j)\nfar = i / j\nend\nend"


@pytest.fixture(scope="module")
def library(flang, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checked")
    (folder / "a.f90").write_text(SOURCE)
    (folder / "b.f90").write_text(ELSEWHERE)
    loaded = pj.load(folder / "a.f90", flags=[str(folder / "b.f90")])
    loaded.set(3)
    return loaded


@pytest.mark.parametrize(("number", "size"), list(enumerate(BOUNDS.values())))
def test_any_bound_is_evaluated(library, number, size):
    fill, room, k = library[f"fill{number}"], np.zeros(50), np.int32([3, 5])
    with pytest.raises(pj.LaunchError, match=rf"`a` .* declared with \({size},\)"):
        fill(8, k, "text", room[: size - 1])
    with pytest.raises(pj.LaunchError, match="`k` has the shape"):
        fill(8, k[:1], "text", room[:size])
    assert not room.any()
    fill(8, k, "text", room[:size])
    assert room.sum() == size


def test_a_bound_follows_the_variable_of_a_module(library):
    library.plane(4, a := np.zeros((2, 3), order="F"))
    assert a.all()
    library.set(4)
    with pytest.raises(pj.LaunchError, match=r"declared with \(2, 4\)"):
        library.plane(4, a)
    library.set(3)


def test_a_string_has_its_declared_length(library):
    text = np.zeros(6, np.uint8)
    assert (library.labelled(4, text), text.tobytes()) == (3, b"abc  \0")
    with pytest.raises(pj.LaunchError, match="`text` is shorter"):
        library.labelled(6, text)
    with pytest.raises(pj.LaunchError, match="pass an array of uint8 to receive it"):
        library.labelled(4, "     ")


def test_each_access_to_an_assumed_size_is_checked(library):
    x, y = np.full(6, 9.0), np.zeros((2, 6), order="F")
    library.either(1, 4, x[:4], y[:, :3])
    for first, last, name in [(1, 5, "x"), (0, 2, "x"), (1, 3, "y")]:
        with pytest.raises(pj.LaunchError, match=f"outside `{name}`"):
            library.either(first, last, x[:4], y[:, :2])
    assert (x.tolist(), y[1].tolist()) == ([0, 1, 0, 1, 9, 9], [1, 0, 1, 0, 0, 0])
    with pytest.raises(pj.CompileError, match="declare it with its size"):
        library.shown(x)


def test_a_division_that_has_no_answer_raises(library, capfd):
    for how in (1, 2, 3):
        with pytest.raises(pj.LaunchError, match="divided an integer by zero"):
            library.divided(1, 0, how)
    with pytest.raises(pj.LaunchError, match="overflows"):
        library.divided(-(2**31), -1, 1)
    with pytest.raises(pj.LaunchError, match="run-time error"):
        library.divided(1, 0, 4)
    assert "divided an integer by zero" in capfd.readouterr().err
    assert library.divided(-(2**31), -1, 2) == 0
    assert [library.divided(-7, 2, how) for how in (1, 2, 3, 4)] == [-3, -1, 1, -3]

"""Arrays of strings, from Python."""

import numpy as np
import pytest

import proteus_py as pj

SOURCE = """module texts
contains
integer function matches(n, tags)
  integer, intent(in) :: n
  character(4), intent(in) :: tags(n)
  !$proteus jit(n)
  matches = count(tags == 'up')
end function
subroutine exclaim(words)
  character(*), intent(inout) :: words(:, :)
  !$proteus jit
  words(1, 2) = trim(words(2, 1)) // '!'
end subroutine
integer function longest(m, words)
  integer, intent(in) :: m
  character(m), intent(in) :: words(2)
  !$proteus jit
  longest = maxval(len_trim(words))
end function
integer function width(words)
  character(*), intent(in) :: words(2)
  !$proteus jit
  width = len(words) + len_trim(words(2))
end function
end module
"""


def test_strings_are_padded_with_blanks_and_come_back_without(flang):
    lib = pj.load(source=SOURCE, language="fortran")
    assert lib.matches(3, np.array([b"up", b"upon", b"x", b"up"])[::-1]) == 1
    assert lib.matches(3, np.array([b"up", b"u", b"up"])) == 2
    words = np.array([[b"a b", b"unused"], [b"hey", b""]])
    lib.exclaim(words)
    assert words.tolist() == [[b"a b", b"hey!"], [b"hey", b""]]
    assert lib.longest(6, words[0]) == 4 and lib.width(words[:, 0]) == 9
    with pytest.raises(pj.LaunchError, match="`words` does not have its declared length"):
        lib.longest(5, words[0])
    for wrong in (np.array([b"too long"]), np.zeros(4, np.uint8)):
        with pytest.raises(pj.LaunchError, match="1-dimensional array of the dtype 'S4'"):
            lib.matches(1, wrong)

! Marks the procedure that calls it, as a !$proteus directive does. The calls do nothing, and
! proteus-cc takes them out. With another compiler, build this file as a part of the program.
module proteus
  implicit none
  private
  public :: proteus_jit, proteus_jit_shape, proteus_jit_strides

contains

  ! Folds the values of scalars, and the contents of small arrays.
  pure subroutine proteus_jit(a, b, c, d, e, f)
    type(*), dimension(..), intent(in), optional :: a, b, c, d, e, f
  end subroutine

  ! Folds the extents and strides of arrays.
  pure subroutine proteus_jit_shape(a, b, c, d, e, f)
    type(*), dimension(..), intent(in), optional :: a, b, c, d, e, f
  end subroutine

  ! Folds only their strides.
  pure subroutine proteus_jit_strides(a, b, c, d, e, f)
    type(*), dimension(..), intent(in), optional :: a, b, c, d, e, f
  end subroutine
end module

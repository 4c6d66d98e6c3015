module settings
  implicit none
  integer, parameter :: dp = kind(1d0)
  integer :: order = 2, calls = 0
  real(dp) :: coefficients(0:4) = 0
  real(dp), allocatable :: levels(:)

  type :: stencil
    integer :: radius
    real(dp) :: scale
    real(dp), allocatable :: weights(:)
    integer :: uses = 0
  end type
contains
  subroutine raise_order()
    order = order + 1
  end subroutine

  pure real(dp) function halved(x)
    real(dp), intent(in) :: x
    halved = x / 2
  end function
end module

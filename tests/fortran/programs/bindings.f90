module shapes
  implicit none
  type, abstract :: anything
  end type
  type, abstract, extends(anything) :: figure
    integer :: copies = 0
  contains
    procedure(measure), deferred :: area
  end type
  abstract interface
    integer function measure(self, more)
      import
      class(figure), intent(in) :: self
      integer, value :: more
    end function
  end interface
  type, extends(figure) :: oblong
    procedure(), pointer, nopass :: on_change => null()
    integer, allocatable :: sides(:)
  contains
    procedure :: area
  end type
  interface
    module function label(n, width)
      integer, intent(in) :: n, width
      character(width) :: label
    end function
  end interface
contains
  integer function area(self, more)
    class(oblong), intent(in) :: self
    integer, value :: more
    !$proteus jit(self%copies, self%sides, more)
    area = self%copies * self%sides(1) * self%sides(2) + more
  end function
end module

submodule(shapes) labels
contains
  module procedure label
    !$proteus jit(n)
    write (label, "(i0)") n * n
  end procedure
end submodule

use shapes
class(figure), allocatable :: any
any = oblong(3, sides=[10, 20])
print *, any%area(7), label(111, 8)
end

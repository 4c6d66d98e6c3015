! Each directive here names something that changes during the call, or that cannot be read before it.
module objects
  implicit none
  integer :: events = 1
  type :: tracked
    integer :: id = 0
  contains
    final :: release
    procedure :: copy, put
    generic :: assignment(=) => copy
    generic :: write(formatted) => put
  end type
  type :: wrapped
    type(tracked) :: inside
  end type
contains
  subroutine release(self)
    type(tracked), intent(inout) :: self
    events = events + 1
  end subroutine

  subroutine copy(self, other)
    class(tracked), intent(inout) :: self
    class(tracked), intent(in) :: other
    events = events + 10
  end subroutine

  subroutine put(self, unit, style, widths, status, message)
    class(tracked), intent(in) :: self
    integer, intent(in) :: unit, widths(:)
    character(*), intent(in) :: style
    integer, intent(out) :: status
    character(*), intent(inout) :: message
    events = events + 100
    status = 0
  end subroutine
end module

module state
  use objects
  implicit none
  integer :: counter = 1, bumped = 1, unused = 1, inner = 1
  integer, target :: aliased = 1
  integer, pointer :: alias => aliased
  integer, allocatable :: list(:)
  type :: holder
    integer, allocatable :: items(:)
    integer, pointer :: far
  end type
  namelist /inputs/ counter
contains
  subroutine reads_namelist(out)
    integer :: out
    character(30) :: text
    !$proteus jit(counter) ! a namelist
    write (text, "(a, i5, a)") "&inputs counter=", counter + 50, " /"
    read (text, nml=inputs)
    out = counter
  end subroutine

  subroutine finalizes(out)
    integer :: out
    !$proteus jit(events) ! a finalizer
    call with_local()
    out = events
  end subroutine

  subroutine with_local()
    type(tracked) :: local
    local%id = 1
  end subroutine

  subroutine frees(any, out)
    class(*), allocatable :: any
    integer :: out
    !$proteus jit(events) ! a finalizer
    deallocate (any)
    out = events
  end subroutine

  subroutine assigns(a, b, out)
    type(wrapped) :: a, b
    integer :: out
    !$proteus jit(events) ! a defined assignment
    a = b
    out = events
  end subroutine

  subroutine writes_object(object, out)
    type(tracked) :: object
    integer :: out
    character(9) :: text
    !$proteus jit(events) ! own I/O procedure
    write (text, *) object
    out = events
  end subroutine

  elemental integer function scaled(x, n)
    integer, intent(in) :: x, n
    !$proteus jit(n) ! mark the procedure that applies it
    scaled = x * n
  end function

  subroutine writes_argument(n, table, out)
    integer :: n, table(:), out
    !$proteus jit(n, table) ! writes to it; writes to it
    n = n + 1
    table(1) = table(2) + n
    out = table(1) + n
  end subroutine

  subroutine passes_on(n, out)
    integer :: n, out
    external increment
    !$proteus jit(n) ! make it intent(in)
    call increment(n)
    out = n
  end subroutine

  subroutine writes_in_callee(out)
    integer :: out
    !$proteus jit(counter, unused, inner) ! writes to it; does not use it; name it there
    call count_up(out)
    out = out + counter
  end subroutine

  subroutine count_up(out)
    integer :: out
    !$proteus jit(inner)
    counter = counter + inner
    out = counter
  end subroutine

  subroutine calls_out(out)
    integer :: out
    external bump
    !$proteus jit(bumped) ! calls 'bump', which cannot be seen
    call bump()
    out = bumped
  end subroutine

  subroutine calls_back(action, out)
    integer :: out
    external action
    !$proteus jit(bumped) ! a procedure argument
    call action()
    out = bumped
  end subroutine

  subroutine through_pointer(h, out)
    type(holder), intent(in) :: h
    integer :: out
    !$proteus jit(aliased, h%far) ! target attribute; pointer attribute
    alias = alias + 1
    out = aliased + h%far
  end subroutine

  subroutine reallocates(h, out)
    type(holder) :: h
    integer :: out
    !$proteus jit(shape(list), h%items) ! writes to it; writes to it
    deallocate (list)
    allocate (list(h%items(1)))
    h%items(1) = h%items(1) + 1
    out = size(list) + h%items(1)
  end subroutine

  subroutine unreadable(n, open, word, out)
    use proteus
    integer, intent(in) :: n, open(*)
    character(*), intent(in) :: word
    integer :: out, local
    !$proteus jit(local, open, word) ! no value yet; declare it with its extents; character(*)
    !$proteus jit(misspelled, shape(n)) ! no such variable; not an array
    call proteus_jit(n + 1, open(1)) ! not a whole variable; not a whole variable
    local = n + len(word)
    out = local + open(1)
  end subroutine

  subroutine with_siblings(out)
    integer :: out, shared
    shared = 1
    call first()
    call first()
  contains
    subroutine first()
      !$proteus jit(shared) ! writes to it
      call second()
      out = shared
    end subroutine
    subroutine second()
      shared = shared + 1
    end subroutine
  end subroutine
end module

!$proteus jit ! is in no procedure

subroutine overlaid(out)
  integer :: out, a, b, same
  common /block/ a, b
  equivalence (a, same)
  !$proteus jit(a, b) ! writes to it; writes to it
  same = same + 1
  call by_another_name(2)
  out = a + b
end subroutine

subroutine by_another_name(i)
  integer :: i, both(2)
  common /block/ both
  both(i) = both(i) + 10
end subroutine

program unsafe
  use state
  !$proteus jit ! it runs only once
  integer :: n, table(2), out(15), pass
  type(wrapped) :: a, b
  class(*), allocatable :: any
  type(holder) :: h
  external bump
  n = 1
  table = 2
  allocate (list(1))
  h = holder([3], aliased)
  do pass = 1, 2
    call writes_argument(n, table, out(1))
    call passes_on(n, out(2))
    call writes_in_callee(out(3))
    call calls_out(out(4))
    call calls_back(bump, out(5))
    call through_pointer(h, out(6))
    call reallocates(h, out(7))
    call unreadable(n, table, "abc", out(8))
    call with_siblings(out(9))
    call overlaid(out(10))
    call reads_namelist(out(11))
    call finalizes(out(12))
    allocate (tracked :: any)
    call frees(any, out(13))
    call assigns(a, b, out(14))
    call writes_object(a%inside, out(15))
    print *, out, scaled(out, 3)
  end do
end program

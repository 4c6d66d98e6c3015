module library
  use settings
  implicit none
  type :: interval
    real(dp) :: low, high
    logical :: is_open
  end type
contains
  subroutine axpy(n, a, x, y)
    integer, intent(in) :: n
    real(dp), intent(in) :: a, x(n)
    real(dp), intent(inout) :: y(n)
    !$proteus jit(a)
    y = y + a * x
  end subroutine

  subroutine filter(r, w, x, y)
    integer, intent(in) :: r
    real, intent(in) :: w(-r:r, -r:r), x(:, :)
    real, intent(out) :: y(size(x, 1) - 2 * r, size(x, 2) - 2 * r)
    integer :: i, j
    !$proteus jit(w, strides(x))
    do j = 1, size(y, 2)
      do i = 1, size(y, 1)
        y(i, j) = sum(w * x(i:i + 2 * r, j:j + 2 * r))
      end do
    end do
  end subroutine

  integer function survey(x, mask, total, is_empty, visits, bounds) result(count)
    integer(8), intent(in) :: x(:)
    logical, intent(in) :: mask(:)
    integer(8), intent(out) :: total
    logical, intent(out) :: is_empty
    integer(2), intent(inout) :: visits
    type(interval), intent(in), optional :: bounds
    logical :: chosen(size(x))
    !$proteus jit(shape(x), bounds)
    chosen = mask
    if (present(bounds)) chosen = mask .and. x >= bounds%low .and. &
      merge(x < bounds%high, x <= bounds%high, bounds%is_open)
    total = sum(x, chosen)
    count = size(pack(x, chosen))
    is_empty = count == 0
    visits = visits + 1_2
  end function

  complex(dp) function rotated(direction, z, turn)
    character(*), intent(in) :: direction
    complex(dp), value :: z
    complex, intent(in) :: turn
    !$proteus jit(turn)
    rotated = z * merge(turn, conjg(turn), direction == "left")
  end function

  integer function numbered(name, n)
    character(*) :: name
    integer, intent(in) :: n
    !$proteus jit(n)
    write (name(2:), "(i0)") n
    numbered = len_trim(name)
  end function

  subroutine multiply(a, b, c)
    real(dp), intent(in) :: a(:, :), b(:, :)
    real(dp), intent(out) :: c(:, :)
    !$proteus jit(shape(a))
    c = matmul(a, b)
  end subroutine

  integer function counted(step)
    integer, intent(in) :: step
    integer, save :: total = 0
    integer :: unit
    !$proteus jit(step)
    if (step < 0) error stop "backwards"
    if (step == 0) open (newunit=unit, file="absent", status="old")
    total = total + step
    call raise_order()
    counted = 100 * order + total
  end function

  subroutine report()
    !$proteus jit
    print "(a, i2)", "order", order
  end subroutine

  subroutine grow(a)
    real, allocatable, intent(inout) :: a(:)
    !$proteus jit
    a = [a, 1.0]
  end subroutine
end module

subroutine old_style(n, x, last)
  real x(*), last
  !$proteus jit(n)
  last = x(n)
end subroutine

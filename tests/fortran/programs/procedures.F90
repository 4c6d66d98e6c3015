module procedures
  use, intrinsic :: iso_c_binding
  use settings
  implicit none
contains
  real(dp) function by_reference(i1, i2, i4, i8, r4, r8, z, flag, x)
    integer(1), intent(in) :: i1
    integer(2), intent(in) :: i2
    integer :: i4
    integer(8), intent(in) :: i8
    real, intent(in) :: r4
    real(dp), intent(in) :: r8, x
    complex(dp), intent(in) :: z
    logical, intent(in) :: flag
    !$proteus jit(i1, i2, i4, i8, & ! it goes on
    !$proteus& r4, r8, z, flag)
    by_reference = (i1 + i2 + i4 + i8) * x + r4 * r8**i4 + aimag(z * x)
    if (flag) by_reference = -by_reference
  end function

  complex(dp) function by_value(word, small, large, n, x)
    character(*), intent(in) :: word
    complex, value :: small
    complex(dp), value :: large
    integer, value :: n
    real(dp), intent(in) :: x
    !$proteus jit(small, large, n)
    n = n + len(word)
    by_value = small * x + large / n
  end function

  subroutine with_optional(x, factor, shifts)
    real(dp), intent(inout) :: x
    real(dp), intent(in), optional :: factor, shifts(:)
    !$proteus jit(factor, shifts)
    if (present(factor)) x = x * factor
    if (present(shifts)) x = x + sum(shifts)
  end subroutine

  pure real(dp) function polynomial(x)
    real(dp), intent(in) :: x
    integer :: k
    !$proteus jit(order, coefficients, levels)
    polynomial = 0
    do k = order, 0, -1
      polynomial = polynomial * x + coefficients(k)
    end do
    if (allocated(levels)) polynomial = halved(polynomial) + levels(lbound(levels, 1) + 1)
  end function

  subroutine explicit(r, w, n, x, y)
    integer, intent(in) :: r, n
    real(dp), intent(in) :: w(-r:r), x(1 - r:n + r)
    real(dp), intent(out) :: y(n)
    integer :: i
#ifdef FOLD_WEIGHTS
    !$proteus jit(w)
#else
    !$proteus jit(no_such_name)
#endif
    do i = 1, n
      y(i) = dot_product(w, x(i - r:i + r))
    end do
  end subroutine

  subroutine assumed(w, x, y)
    use proteus
    real(dp), intent(in) :: w(:), x(:, :)
    real(dp), intent(out) :: y(:)
    integer :: i, k
    call proteus_jit(w)
    call proteus_jit_shape(x)
    call proteus_jit_strides(y)
    do i = 1, size(y)
      y(i) = 0
      do k = 1, size(x, 1)
        y(i) = y(i) + w(k) * x(k, i)
      end do
    end do
  end subroutine

  subroutine bound(self, x)
    class(stencil), intent(inout) :: self
    real(dp), intent(inout) :: x
    integer :: k
    !$proteus jit(self%radius, self%weights)
    do k = 1, self%radius
      x = x * self%scale + self%weights(k)
    end do
    self%uses = self%uses + 1
  end subroutine

  real(dp) function host(n, x)
    integer, intent(in) :: n
    real(dp), intent(in) :: x
    real(dp) :: table(2), total
    integer :: twice
    twice = 2 * n
    table = [0.1_dp, 1 / 7.0_dp] * n
    total = 0
    call contained(1)
    call contained(1)
    host = total
  contains
    subroutine contained(k)
      integer, intent(in) :: k
      !$proteus jit(k, twice, table)
      total = total + table(k + 1) * x + twice
    end subroutine
  end function

  subroutine keeps_state(step, mode)
    integer, intent(in) :: step
    character(2), intent(in) :: mode
    integer, save :: total = 100
    !$proteus jit(step, mode)
    total = total + merge(step, -step, mode == "up")
    calls = calls + 1
    call raise_order()
    write (*, "(a, 3i5)") "state " // mode, total, calls, order
  end subroutine

  recursive integer function factorial(n) result(product)
    integer, intent(in) :: n
    !$proteus jit(n)
    product = 1
    if (n > 1) product = n * factorial(n - 1)
  end function

  real(c_double) function interoperable(n, x) bind(c, name="Fortran_power")
    integer(c_int), value :: n
    real(c_double), intent(in) :: x
    !$proteus jit(n, x)
    interoperable = x**n
  end function
end module

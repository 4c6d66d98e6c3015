module cases
  implicit none
  integer, parameter :: dp = kind(1d0)
  integer :: points
  real(dp), allocatable :: derivative(:, :)
contains
  subroutine filter(r, w, x, y)
    integer, intent(in) :: r
    real, intent(in) :: w(-r:r, -r:r), x(:, :)
    real, intent(out) :: y(:, :)
    integer :: i, j, k, l
    real :: total
    !$proteus jit(w, strides(x, y))
    do j = 1, size(y, 2)
      do i = 1, size(y, 1)
        total = 0
        do l = -r, r
          do k = -r, r
            if (w(k, l) /= 0) total = total + w(k, l) * x(i + r + k, j + r + l)
          end do
        end do
        y(i, j) = total
      end do
    end do
  end subroutine

  subroutine differentiate(elements, u, du)
    integer, intent(in) :: elements
    real(dp), intent(in) :: u(points, points, elements)
    real(dp), intent(out) :: du(points, points, elements)
    integer :: e, i, j
    !$proteus jit(points, shape(derivative))
    do e = 1, elements
      do j = 1, points
        do i = 1, points
          du(i, j, e) = dot_product(derivative(i, :), u(:, j, e))
        end do
      end do
    end do
  end subroutine

  subroutine axpy(n, a, x, y)
    integer, intent(in) :: n
    real(dp), intent(in) :: a, x(n)
    real(dp), intent(inout) :: y(n)
    !$proteus jit(n, a)
    y = y + a * x
  end subroutine
end module

! Prints the least seconds for a call of each case, and the bits of a checksum.
! The cases are in another file, so that no build can inline one and see its constants.
program main
  use cases
  implicit none
  real :: w(-2:2, -2:2)
  real, allocatable :: image(:, :), filtered(:, :)
  real(dp), allocatable :: u(:), du(:)
  real(dp) :: start, finish, least
  integer :: which, round, i

  points = 6
  allocate (derivative(points, points), image(516, 516), filtered(512, 512))
  allocate (u(points**2 * 4000), du(points**2 * 4000))
  call random_init(repeatable=.true., image_distinct=.false.)
  call random_number(derivative)
  call random_number(image)
  call random_number(u)
  w = 0
  w(:, 0) = [0.1, 0.2, 0.4, 0.2, 0.1]
  w(0, :) = w(:, 0)

  do which = 1, 4
    least = huge(least)
    do round = 1, 15
      call cpu_time(start)
      do i = 1, merge(200000, 4, which == 4)
        if (which == 1) call filter(2, w, image, filtered)
        if (which == 2) call differentiate(4000, u, du)
        if (which == 3) call axpy(size(u), 0.3_dp, u, du)
        if (which == 4) call axpy(4, 0.3_dp, u, du)
      end do
      call cpu_time(finish)
      least = min(least, (finish - start) / (i - 1))
    end do
    print "(es12.4, z17)", least, sum(du, mask=which > 1) + sum(real(filtered, dp))
  end do
end program

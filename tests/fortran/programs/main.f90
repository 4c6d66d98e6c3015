program main
  use procedures
  implicit none
  real(dp) :: x, line(12), grid(6, 8), y(8), work(8), step
  integer :: i, pass, n, ncalls
  type(stencil) :: filter
  common /grid/ n, ncalls, work, step

  line = [(sin(1.0_dp * i), i = 1, 12)]
  grid = reshape([(1.0_dp / i, i = 1, 48)], [6, 8])
  work = 0
  ncalls = 0
  ! The second pass repeats the constants of the first, and the third has others.
  do pass = 1, 3
    i = 1 + pass / 3
    x = 0.3_dp * pass
    call show([by_reference(3_1, 400_2, 6 + i, 5000000000_8, 0.1, 1.1_dp, (1.5_dp, 0.3_dp), i == 1, x)])
    call show(transfer(by_value("word", (0.1, 0.2), cmplx(i, 1 / 7.0_dp, dp), 3, x), y))

    if (i == 1) call with_optional(x, 1.25_dp)
    if (i == 2) call with_optional(x, shifts=line(1:2))
    call show([x])

    order = 2 + i
    coefficients = [0.5_dp, 0.25_dp, 0.0_dp, 1.75_dp, 0.1_dp]
    if (i == 2) allocate (levels(-1:1), source=line(1:3))
    call show([polynomial(x)])

    call explicit(1, [0.25_dp, 0.5_dp, 0.125_dp * i], 8, line, y)
    call show(y)
    if (i == 1) call assumed([0.5_dp, 0.375_dp, 2.5_dp], grid(1:3, :), y)
    if (i == 2) call assumed(line(1:6:2), grid(6:1:-2, ::2), y(2::2))
    call show(y)

    filter = stencil(2, x, [1.5_dp, 2.5_dp * i], pass)
    call bound(filter, x)
    call show([x, real(filter%uses, dp), host(i, x), interoperable(-13 * i, 1.1_dp)])
    call keeps_state(7, merge("up", "no", i == 1))
    print *, factorial(4 + i), calls

    n = 3 + i
    step = 1 / 7.0_dp
    call legacy(pass, grid, 6)
    call show([work, real(ncalls, dp)])
  end do
contains
  subroutine show(values)
    real(dp), intent(in) :: values(:)
    write (*, "(*(z17))") values
  end subroutine
end program

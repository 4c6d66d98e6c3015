module threads
  use omp_lib
  implicit none
  integer :: own = 0, factor = 0, phase = 0
  !$omp threadprivate(own)
contains
  subroutine share(n, x)
    integer, intent(in) :: n
    integer, intent(inout) :: x(n)
    integer :: i
    !$proteus jit(n, factor)
    !$omp do schedule(dynamic)
    do i = 1, n
      x(i) = x(i) * factor + i + min(omp_get_thread_num(), 0)
    end do
    !$omp end do nowait
  end subroutine

  subroutine total(n, x, s)
    integer, intent(in) :: n, x(n)
    integer :: s, i
    !$proteus jit(n, phase)
    !$omp do reduction(+:s)
    do i = 1, n
      s = s + x(i) * phase
    end do
  end subroutine

  integer function private_part(k)
    integer, intent(in) :: k
    !$proteus jit(k, own)
    private_part = k * own
  end function

  subroutine fork(k, parts)
    integer, intent(in) :: k
    integer, intent(out) :: parts(0:3)
    !$proteus jit(k)
    !$omp parallel num_threads(4) firstprivate(k)
    own = omp_get_thread_num() + 1
    parts(own - 1) = private_part(k)
    !$omp end parallel
  end subroutine
end module

use threads
integer :: x(100) = 1, s = 0, parts(0:3) = 0
factor = 7919
phase = 2
!$omp parallel num_threads(4)
call share(100, x)
!$omp barrier
call total(100, x, s)
!$omp end parallel
call fork(5, parts)
print *, s, parts
end

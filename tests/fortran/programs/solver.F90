module solver
  use, intrinsic :: iso_c_binding
  use settings
  implicit none
contains
  integer(c_int) function solve(n) bind(c)
    use proteus
    integer(c_int), value :: n
    interface
      integer(c_int) function tripled(n) bind(c)
        import
        integer(c_int), value :: n
      end function
    end interface
    call proteus_jit(n)
    call raise_order()
    solve = tripled(n) + ordered()
  end function

  integer function ordered()
#ifdef FOLD_ORDER
    !$proteus jit(order)
#endif
    ordered = 100 * order
  end function
end module

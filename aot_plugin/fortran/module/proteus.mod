!mod$ v1 sum:89404b8cf2fe54a6
module proteus
contains
pure subroutine proteus_jit(a,b,c,d,e,f)
type(*),intent(in),optional::a(..)
type(*),intent(in),optional::b(..)
type(*),intent(in),optional::c(..)
type(*),intent(in),optional::d(..)
type(*),intent(in),optional::e(..)
type(*),intent(in),optional::f(..)
end
pure subroutine proteus_jit_shape(a,b,c,d,e,f)
type(*),intent(in),optional::a(..)
type(*),intent(in),optional::b(..)
type(*),intent(in),optional::c(..)
type(*),intent(in),optional::d(..)
type(*),intent(in),optional::e(..)
type(*),intent(in),optional::f(..)
end
pure subroutine proteus_jit_strides(a,b,c,d,e,f)
type(*),intent(in),optional::a(..)
type(*),intent(in),optional::b(..)
type(*),intent(in),optional::c(..)
type(*),intent(in),optional::d(..)
type(*),intent(in),optional::e(..)
type(*),intent(in),optional::f(..)
end
end

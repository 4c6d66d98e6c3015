/* The procedures of the Fortran module `proteus`, by flang's names, for a file that stayed generic.
   A program that builds the module itself has its own, and the linker then leaves these out. */
void _QMproteusPproteus_jit(void) {}
void _QMproteusPproteus_jit_shape(void) {}
void _QMproteusPproteus_jit_strides(void) {}

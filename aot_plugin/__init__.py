"""The AOT step for C, C++, CUDA, HIP and Fortran: the compiler wrapper, and what it embeds."""

/* What loaded C and C++ code needs for its OpenMP regions, which a link would give a program. */
#pragma once

#include <stdbool.h>

/* A function of LLVM's OpenMP library, or one of clang's locks. Null for any other name. */
void *pj_openmp_symbol(const char *name);

bool pj_openmp_in_region(void);

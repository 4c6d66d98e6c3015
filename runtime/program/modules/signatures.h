/* Compares the types that a program calls with to those of a module's function. */
#pragma once

#include <proteus/module.h>

#include "../../support/msgpack.h"

/* The place of the function that `use` means among the `functions` of a packed BuiltModule, or -1.
   A kernel's instance may take its numbers as other types. */
ptrdiff_t pj_function_for(pj_bytes built, const proteus_use *use, pj_bytes *function,
                          char **problem);

/* A packed CType, with no name. */
proteus_type pj_type_in(pj_bytes packed);

bool pj_needs_conversion(const proteus_type *given, const proteus_type *wanted);

/* As C++ converts a number. */
void pj_convert(const proteus_type *given, const void *from, const proteus_type *wanted,
                uint64_t *to);

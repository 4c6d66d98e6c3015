/* Ties a specialized host function to the program: its symbols, and its unwinder. */
#pragma once

#include "../../devices/image.h"
#include "../../support/msgpack.h"

/* `addresses` are those of the imports with these `names`. */
bool pj_link(pj_image *image, pj_bytes object, pj_elements names, const void *const *addresses,
             pj_error *error);

/* Whether functions such as `sin` are other than the system's, which a worker would fold with. */
bool pj_calls_own_libm(pj_elements names, const void *const *addresses);

void pj_unlink(pj_image *image);

/* A symbol that code generation adds, or any other of the process. Null if there is none. */
void *pj_support_routine(const char *name);

/* Opens the library, and looks only there. */
void *pj_in_library(const char *library, const char *name);

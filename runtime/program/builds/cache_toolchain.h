/* Which toolchain a worker would use, found out without starting one. See
   proteus_py/cache/native_keys.py. */
#pragma once

#include "../../support/msgpack.h"

/* The path that the name of a Python stands for, which the caller frees; null if there is none. */
char *pj_python_path(const char *name);

/* Whether every file that a packed note has a fingerprint of is still the same. */
bool pj_toolchain_is_installed(pj_bytes note);

/* Loads a module that was built for the host. */
#pragma once

#include "../../support/msgpack.h"

typedef void pj_any_function(void);

/* Runs the constructors of a packed BuiltModule, and returns the addresses of its functions. It is
   never unloaded. */
pj_any_function *const *pj_host_code_load(pj_bytes built, char **problem);

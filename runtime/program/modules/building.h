/* A module's code, from the disk cache or a worker. Call these between pj_enter and pj_leave. */
#pragma once

#include <proteus/module.h>

#include "../builds/job.h"

/* The functions that a text defines, or one instance of a template in it, for one target. */
typedef struct {
    const proteus_module_text *text;
    const proteus_use *instance; /* or null */
    const char *target;          /* "cpu", or such as "sm_90" */
    /* Packed inputs that this module has found current, or nothing. Its instances mostly have the
       same ones, and a check reads hundreds of files' stamps. */
    pj_bytes checked;
} pj_module_order;

/* It leaves out what the build reads. False without memory. */
bool pj_order_digest(const pj_module_order *order, pj_job_digest *digest);

/* Of an instance's packed BuiltModule, whatever the types of the call that it was built for. */
bool pj_code_digest(const pj_module_order *order, pj_bytes built, pj_job_digest *digest);

/* Of a packed BuiltModule. */
pj_bytes pj_inputs_of(pj_bytes built);
bool pj_is_current(const pj_module_order *order, pj_bytes built);

/* A packed BuiltModule (proteus_py/core/module.py), which the caller frees; or nothing. */
pj_bytes pj_module_build(const pj_module_order *order, const pj_job_digest *digest, char **problem);

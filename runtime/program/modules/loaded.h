/* The builds of modules that this process has loaded. Each is made once, however many threads and
   modules ask for it. Call this between pj_enter and pj_leave. */
#pragma once

#include "building.h"
#include "gpu_code.h"
#include "host_code.h"

/* It is never freed, since another thread or a graph may be running its code. */
typedef struct {
    pj_bytes built; /* a packed BuiltModule */
    pj_any_function *const *functions;
    pj_module_kernel **kernels; /* in place of those */
} pj_loaded_module;

enum { PJ_HOST_DEVICE = -1 };

const pj_loaded_module *pj_module_load(const pj_module_order *order, int device, char **problem);

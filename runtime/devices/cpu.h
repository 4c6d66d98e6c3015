/* Runs compiled kernels and functions on the CPU. */
#pragma once

#include "../support/error.h"
#include "cpu_kernel.h"
#include "shape.h"

/* Unless `seconds` is null, it gets the time that the launch would take on an idle machine. */
bool pj_cpu_launch(pj_cpu_kernel *kernel, const void *parameters, const pj_shape *shape,
                   pj_log *log, double *seconds, pj_error *error);

/* Runs a function, on this thread. */
void pj_cpu_call(const pj_cpu_kernel *function, const void *parameters, pj_log *log);

/* A pj_resolver for what compiled kernels call: the runtime's services, OpenMP, libm and libc. */
void *pj_cpu_symbol(const char *name, void *unused);

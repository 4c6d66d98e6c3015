/* Runs compiled kernels and functions on the CPU. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "../support/error.h"
#include "shape.h"

typedef struct pj_cpu_context pj_cpu_context;

/* Runs the threads numbered from `begin` to `end`, counting along x first across the launch. */
typedef void (*pj_cpu_entry)(const void *parameters, pj_cpu_context *context, int64_t begin,
                             int64_t end);

typedef struct {
    pj_cpu_entry entry;
    bool blockwise;       /* threads of a block share memory or wait for each other */
    int64_t shared_bytes; /* static shared memory */
    int64_t stack_bytes;  /* local arrays */
    _Atomic float pace;   /* nanoseconds per thread in the latest launch; 0 before the first */
    _Atomic uint64_t brief_runs;
} pj_cpu_kernel;

/* What a launch printed, and why it failed. A record is a word holding its site in the low half
   and its length in the high half, then that many words. All zeros is an empty log. */
typedef struct {
    uint64_t *words; /* the caller frees it */
    size_t count, capacity;
    atomic_bool locked, stopped;
    const char *fault; /* why the runtime itself stopped the launch */
} pj_log;

bool pj_cpu_launch(pj_cpu_kernel *kernel, const void *parameters, const pj_shape *shape,
                   pj_log *log, pj_error *error);

/* Runs a function, on this thread. */
void pj_cpu_call(const pj_cpu_kernel *function, const void *parameters, pj_log *log);

/* A pj_resolver for what compiled kernels call: the runtime's services, libm and libc. */
void *pj_cpu_symbol(const char *name, void *unused);

/* Compiled code for the CPU, and what a run of it reports. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct pj_cpu_context pj_cpu_context;

/* Runs the launch's threads from `begin` to `end`, or its blocks if the kernel is blockwise. */
typedef void (*pj_cpu_entry)(const void *parameters, pj_cpu_context *context, int64_t begin,
                             int64_t end);

typedef struct {
    pj_cpu_entry entry;
    bool blockwise;           /* threads of a block share memory or wait for each other */
    int64_t shared_bytes;     /* static shared memory */
    int64_t stack_bytes;      /* local arrays */
    _Atomic float pace;       /* one core's nanoseconds per thread in the latest launch, or 0 */
    _Atomic float debt;       /* nanoseconds that the pool has lately lost */
    _Atomic int64_t rest_end; /* until then, short launches do without the pool */
} pj_cpu_kernel;

/* What a launch printed, and why it failed. A record is a word holding its site in the low half
   and its length in the high half, then that many words. All zeros is an empty log. */
typedef struct {
    uint64_t *words; /* the caller frees it */
    size_t count, capacity;
    atomic_bool locked, stopped;
    const char *fault; /* why the runtime itself stopped the launch */
} pj_log;

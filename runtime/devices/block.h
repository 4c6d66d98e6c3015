/* Runs one block on one thread, with a fiber for each of its threads. */
#pragma once

#include <setjmp.h>

#include "cpu_kernel.h"
#include "shape.h"

typedef struct pj_block pj_block;

/* One thread's view of a launch. Compiled code reads the first two members. */
struct pj_cpu_context {
    pj_shape shape;
    char *shared;
    pj_log *log;
    pj_block *block;
    jmp_buf escape; /* where a failure goes when there are no fibers */
};

/* `number` counts blocks along x first. Returns NULL, or what went wrong. */
const char *pj_block_run(const pj_cpu_kernel *kernel, const void *parameters,
                         pj_cpu_context *context, int64_t number);

/* The rest is called on a fiber. */

/* Ends the running thread. */
_Noreturn void pj_block_exit(pj_block *block);

/* Returns how many threads of the block passed a nonzero vote. */
uint32_t pj_block_barrier(pj_cpu_context *context, uint32_t vote);

/* Each waits for the lanes in `mask`. */
uint32_t pj_warp_shuffle(pj_cpu_context *context, uint32_t mask, uint32_t value, uint32_t source);
uint32_t pj_warp_ballot(pj_cpu_context *context, uint32_t mask, uint32_t vote);
uint32_t pj_warp_match(pj_cpu_context *context, uint32_t mask, uint64_t value);

/* Whether a grid is on the GPU all at once. Blocks that wait for one another rely on that, and a
   program sizes such a grid for the generic kernel, which may need fewer registers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No multiprocessor holds more blocks, or more threads. */
enum { PJ_MOST_RESIDENT = 64, PJ_MOST_RESIDENT_THREADS = 2048 };

/* The last answer for one function. Zero is none. */
typedef _Atomic uint64_t pj_occupancy;

/* Returns the driver's result. */
typedef int pj_occupancy_query(int *blocks, void *function, int threads, size_t shared_bytes);

/* How many blocks fit on one multiprocessor, or `otherwise` if the driver cannot say. */
static inline int pj_blocks_that_fit(pj_occupancy *last, pj_occupancy_query *ask, void *function,
                                     unsigned threads, uint32_t shared_bytes, int otherwise) {
    uint64_t question = (uint64_t)shared_bytes << 32 | threads << 8, known = *last;
    if (known >> 8 != question >> 8) {
        int blocks;
        if (ask(&blocks, function, threads, shared_bytes) != 0 || blocks < 1) blocks = otherwise;
        *last = known = question | blocks;
    }
    return known & 0xFF;
}
